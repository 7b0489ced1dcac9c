package errorgroup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"perch/shared/fleet/vocab"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// MaxFixBytes bounds a fix, which rides on replies and alerts.
const MaxFixBytes = 8 << 10

// Fix is what someone said fixed an error. It is an item of its own, so that
// it costs the group's writes nothing, and outlives the group.
type Fix struct {
	// Fingerprint is the one that reports of the error have.
	Fingerprint string `json:"fingerprint"`
	// Text is empty once the fix has been removed.
	Text string `json:"text,omitempty"`
	// Error is the title that the group had.
	Error string    `json:"error,omitempty"`
	By    string    `json:"by,omitempty"`
	At    time.Time `json:"at"`
}

// StoredFix is a fix with the item that it was read from, which may not exist.
type StoredFix struct {
	Fix
	Item table.Item
}

// FixKey is where the fix for a fingerprint is stored.
func FixKey(workspace, fingerprint string) table.Key {
	return table.Key{PK: Key(workspace, fingerprint).PK, SK: "FIX"}
}

// fixesPK is the partition of index A that lists fixes, by when they were written.
func fixesPK(workspace string) string { return workspace + "#G#fixes" }

// fixFingerprint is the fingerprint under which the group's fix is stored.
func (g Group) fixFingerprint() string { return cmp.Or(g.FixUnder, g.Alias, g.Fingerprint) }

// Fixes returns the fix of each fingerprint, which has no text if there is none.
func (s Store) Fixes(ctx context.Context, fingerprints ...string) (map[string]StoredFix, error) {
	fingerprints = slices.Compact(slices.Sorted(slices.Values(fingerprints)))
	if len(fingerprints) == 0 {
		return nil, nil
	}
	keys := make([]table.Key, len(fingerprints))
	for i, fingerprint := range fingerprints {
		keys[i] = FixKey(s.Workspace, fingerprint)
	}
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	fixes := map[string]StoredFix{}
	for i, item := range items {
		fix, err := table.Decode[Fix](item)
		if err != nil {
			return nil, err
		}
		fix.Fingerprint = fingerprints[i]
		fixes[fix.Fingerprint] = StoredFix{Fix: fix, Item: item}
	}
	return fixes, nil
}

// PutFix returns the write that stores a fix, or that it was removed.
func (s Store) PutFix(fix StoredFix) table.Op {
	fix.Item.A = table.Key{}
	if fix.Text != "" {
		fix.Item.A = table.Key{PK: fixesPK(s.Workspace), SK: table.Stamp(fix.At) + fix.Fingerprint}
	}
	return table.Put(fix.Item.With(fix.Fix))
}

// Known is a group with its fix. If only the fix is left, the group has no errors and is resolved.
type Known struct {
	Group
	Fix Fix
}

// Gone reports whether none of the group's errors is kept any more.
func (k Known) Gone() bool { return k.Count == 0 }

// With joins a group, which may be empty, and its fix.
func (g Group) With(fix Fix) Known {
	if g.Count == 0 {
		g = Group{Fingerprint: fix.Fingerprint, Title: fix.Error, Severity: vocab.SeverityError, ResolvedAt: fix.At}
	}
	return Known{Group: g, Fix: fix}
}

// LoadWithFix returns a fingerprint's group and its fix. One of them may not exist.
func (s Store) LoadWithFix(ctx context.Context, fingerprint string) (Stored, StoredFix, error) {
	if !wellFormed(fingerprint) {
		return Stored{}, StoredFix{}, errMissing
	}
	groups, err := s.Find(ctx, []string{fingerprint})
	if err != nil {
		return Stored{}, StoredFix{}, err
	}
	group := *groups[fingerprint]
	if err := s.linkEarly(ctx, &group); err != nil {
		return Stored{}, StoredFix{}, err
	}
	fixes, err := s.Fixes(ctx, group.fixFingerprint())
	fix := fixes[group.fixFingerprint()]
	if err == nil && group.Count == 0 && fix.Text == "" {
		err = errMissing
	}
	return group, fix, err
}

// withFixes joins each group and its fix.
func (s Store) withFixes(ctx context.Context, groups paging.Of[Group]) (paging.Of[Known], error) {
	fingerprints := make([]string, len(groups.Rows))
	for i, g := range groups.Rows {
		fingerprints[i] = g.fixFingerprint()
	}
	fixes, err := s.Fixes(ctx, fingerprints...)
	return paging.Map(groups, func(g Group) Known { return g.With(fixes[g.fixFingerprint()].Fix) }), err
}

// listFixed lists the groups that have a fix, the latest to get one first.
// text, unless empty, keeps those whose error or fix contains it.
func (s Store) listFixed(ctx context.Context, text string, r paging.Request) (paging.Of[Known], error) {
	fixes, err := search(ctx, s.Table, fixesPK(s.Workspace), text, r, func(f Fix) string { return f.Error + "\n" + f.Text })
	if err != nil {
		return paging.Of[Known]{}, err
	}
	fingerprints := make([]string, len(fixes.Rows))
	for i, fix := range fixes.Rows {
		fingerprints[i] = fix.Fingerprint
	}
	groups, err := s.Find(ctx, fingerprints)
	if err != nil {
		return paging.Of[Known]{}, err
	}
	return paging.Map(fixes, func(fix Fix) Known { return groups[fix.Fingerprint].With(fix) }), nil
}
