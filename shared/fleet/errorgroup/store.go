package errorgroup

import (
	"context"
	"encoding/hex"
	"iter"
	"maps"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Store is the groups of one workspace.
type Store struct {
	Table     table.Table
	Workspace string
	// Decode reads an error from the item that the fleet stored it in.
	Decode func(table.Item) (Error, error)
}

// OpsPerError is the most writes that adding or removing one error takes.
const OpsPerError = 2

// Stored is a group with the item that it was read from, which does not exist
// if the group has had no error.
type Stored struct {
	Group
	Item table.Item
	// newAlias, unless zero, is the missing item of an Alias that has just been set.
	newAlias table.Item
}

// record is what a fingerprint's key holds: a group, or an alias of one.
type record struct {
	Group
	alias
}

type alias struct {
	// SameAs is the fingerprint of the group that takes this fingerprint's errors.
	SameAs string `json:"same_as,omitempty"`
}

var errMissing = fault.NotFound("Error group not found")

func wellFormed(fingerprint string) bool {
	_, err := hex.DecodeString(fingerprint)
	return err == nil && len(fingerprint) == 16
}

// Find returns the group of each fingerprint, which is empty if there is none.
// Two fingerprints of one group share its pointer.
func (s Store) Find(ctx context.Context, fingerprints []string) (map[string]*Stored, error) {
	var keys []table.Key
	fingerprints = slices.Compact(slices.Sorted(slices.Values(fingerprints)))
	for _, fingerprint := range fingerprints {
		keys = append(keys, Key(s.Workspace, fingerprint))
	}
	groups := map[string]*Stored{}
	if len(keys) == 0 {
		return groups, nil
	}
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	aliases := map[string]string{}
	for i, item := range items {
		r, err := table.Decode[record](item)
		if err != nil {
			return nil, err
		}
		r.Fingerprint = fingerprints[i]
		groups[r.Fingerprint] = &Stored{Group: r.Group, Item: item}
		if r.SameAs != "" {
			aliases[r.Fingerprint] = r.SameAs
		}
	}
	for from, to := range aliases {
		group, err := s.follow(ctx, groups, to)
		if err != nil {
			return nil, err
		}
		if group.Item.Exists() {
			groups[from] = group
		}
	}
	return groups, nil
}

// follow returns a group of format 1, and adds it to groups if it exists.
func (s Store) follow(ctx context.Context, groups map[string]*Stored, fingerprint string) (*Stored, error) {
	if known := groups[fingerprint]; known != nil {
		return known, nil
	}
	group, item, err := table.Load[Group](ctx, s.Table, Key(s.Workspace, fingerprint))
	stored := &Stored{Group: group, Item: item}
	if item.Exists() {
		groups[fingerprint] = stored
	}
	return stored, err
}

// Put returns the writes that store a group, or delete it if it has no error left.
func (s Store) Put(g Stored) []table.Op {
	if g.Count <= 0 {
		return s.Delete(g)
	}
	g.Item.A = table.Key{PK: ListPK(s.Workspace, g.Resolved()), SK: table.Stamp(g.LastSeen) + g.Fingerprint}
	ops := []table.Op{table.Put(g.Item.With(g.Group))}
	if g.newAlias.PK != "" {
		ops = append(ops, table.Put(g.newAlias.With(alias{SameAs: g.Fingerprint})))
	}
	return ops
}

// Delete returns the writes that delete a group and its alias.
func (s Store) Delete(g Stored) []table.Op {
	ops := []table.Op{table.Delete(g.Item)}
	if g.Alias != "" {
		ops = append(ops, table.Remove(Key(s.Workspace, g.Alias)))
	}
	return ops
}

// Add returns the writes that count errors in their groups.
func (s Store) Add(ctx context.Context, errs []Error) (ops []table.Op, err error) {
	groups, err := s.Find(ctx, fingerprintsOf(errs))
	if err != nil {
		return nil, err
	}
	changed := map[string]*Stored{}
	for _, e := range errs {
		if groups[e.Fingerprint].Count == 0 {
			inherited, err := s.inherit(ctx, groups, e)
			if err != nil {
				return nil, err
			}
			ops = append(ops, inherited...)
		}
		group := groups[e.Fingerprint]
		group.add(e)
		changed[group.Fingerprint] = group
	}
	return append(ops, s.putAll(changed)...), nil
}

// Remove returns the writes that take errors of a deleted agent out of their
// groups. Forget must follow the last of them.
func (s Store) Remove(ctx context.Context, errs []Error) ([]table.Op, error) {
	groups, err := s.Find(ctx, fingerprintsOf(errs))
	if err != nil {
		return nil, err
	}
	changed := map[string]*Stored{}
	for _, e := range errs {
		group := groups[e.Fingerprint]
		if group.Count == 0 {
			continue
		}
		changed[group.Fingerprint] = group
		if last := group.remove(e); last {
			if err := s.forget(ctx, &group.Group, e.Agent.ID); err != nil {
				return nil, err
			}
		}
	}
	return s.putAll(changed), nil
}

// Forget leaves nothing of a deleted agent in a group.
func (s Store) Forget(ctx context.Context, fingerprint, agentID string) error {
	return table.Retry(ctx, func() error {
		group, item, err := table.Load[Group](ctx, s.Table, Key(s.Workspace, fingerprint))
		if err != nil || !group.Names(agentID) {
			return err
		}
		if err := s.forget(ctx, &group, agentID); err != nil {
			return err
		}
		return s.Table.Write(ctx, s.Put(Stored{Group: group, Item: item})...)
	})
}

// forget takes an agent out of a group, and titles that by another's latest error.
func (s Store) forget(ctx context.Context, g *Group, agentID string) error {
	g.forget(agentID)
	if g.Count <= 0 {
		return nil
	}
	for e, err := range s.history(ctx, *g) {
		if err != nil {
			return err
		}
		if e.Agent.ID != agentID && (g.Names(e.Agent.ID) || g.MoreAgents) {
			g.show(e)
			return nil
		}
	}
	g.Title = notKept
	return nil
}

// Occurrences returns the queries that together select a group's errors, newest first.
func (s Store) Occurrences(g Group) []table.Query {
	queries := []table.Query{{Index: table.ByC, PK: Key(s.Workspace, g.Fingerprint).PK, Reverse: true}}
	if g.Alias != "" {
		queries = append(queries, table.Query{Index: table.ByC, PK: Key(s.Workspace, g.Alias).PK, Reverse: true})
	}
	return queries
}

// historyPage is how many of a group's errors are read at a time.
const historyPage = 100

// history yields a group's errors, newest first.
func (s Store) history(ctx context.Context, g Group) iter.Seq2[Error, error] {
	queries := s.Occurrences(g)
	for i := range queries {
		queries[i].Limit = historyPage
	}
	return func(yield func(Error, error) bool) {
		for it, err := range table.Merge(ctx, s.Table, queries, func(it table.Item) string { return it.C.SK }) {
			if err != nil {
				yield(Error{}, err)
				return
			}
			if !yield(s.Decode(it)) {
				return
			}
		}
	}
}

func (s Store) putAll(groups map[string]*Stored) (ops []table.Op) {
	for _, fingerprint := range slices.Sorted(maps.Keys(groups)) {
		ops = append(ops, s.Put(*groups[fingerprint])...)
	}
	return ops
}

func fingerprintsOf(errs []Error) []string {
	fingerprints := make([]string, len(errs))
	for i, e := range errs {
		fingerprints[i] = e.Fingerprint
	}
	return fingerprints
}
