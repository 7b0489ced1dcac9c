// Package errorgroup groups a workspace's errors by fingerprint. The fleet
// stores the errors themselves, and writes their groups with them.
package errorgroup

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet/rollup"
	"perch/shared/fleet/vocab"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

const (
	// groupAgents is how many of the agents that an error hit are named.
	groupAgents = 20
	// titleBytes keeps a usual group inside one write unit.
	titleBytes = 300
	// searchedGroups bounds a search of groups, newest first.
	searchedGroups = 5000
)

// Group is all the errors of a workspace that share a fingerprint.
type Group struct {
	Fingerprint string `json:"fingerprint"`
	// Title is the start of the latest message, and Severity is its severity.
	Title     string         `json:"title"`
	Severity  vocab.Severity `json:"severity"`
	Count     int            `json:"count"`
	FirstSeen time.Time      `json:"first_seen"`
	LastSeen  time.Time      `json:"last_seen"`
	// ResolvedAt is zero while the group is open. Reopened is set if it came back.
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	Reopened   bool      `json:"reopened,omitempty"`
	// Agents are those most recently hit; MoreAgents is set if others were too.
	Agents     []Agent `json:"agents"`
	MoreAgents bool    `json:"more_agents,omitempty"`
	// Trend counts the errors of each hour.
	Trend rollup.Hours `json:"trend"`
}

// Agent is an agent that an error hit.
type Agent struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Resolved reports whether someone has closed the group since its last error.
func (g Group) Resolved() bool { return !g.ResolvedAt.IsZero() }

// Error is one occurrence.
type Error struct {
	Fingerprint, Message string
	Severity             vocab.Severity
	At                   time.Time
	Agent                Agent
}

// Add counts an error, which reopens a resolved group.
func (g *Group) Add(e Error) {
	g.Fingerprint = e.Fingerprint
	if g.FirstSeen.IsZero() || e.At.Before(g.FirstSeen) {
		g.FirstSeen = e.At
	}
	g.Count++
	g.Trend = g.Trend.Plus(rollup.One(e.At))
	if !e.At.Before(g.LastSeen) {
		g.Title, g.Severity, g.LastSeen = text.Bytes(e.Message, titleBytes), e.Severity, e.At
	}
	if g.Resolved() && !e.At.Before(g.ResolvedAt) {
		g.ResolvedAt, g.Reopened = time.Time{}, true
	}
	g.forget(e.Agent.ID)
	g.Agents = slices.Insert(g.Agents, 0, e.Agent)
	if len(g.Agents) > groupAgents {
		g.Agents, g.MoreAgents = g.Agents[:groupAgents], true
	}
}

// Remove takes out an error of an agent that is being deleted.
func (g *Group) Remove(e Error) {
	g.Count--
	g.Trend = g.Trend.Less(e.At)
	g.forget(e.Agent.ID)
}

func (g *Group) forget(agentID string) {
	g.Agents = slices.DeleteFunc(g.Agents, func(a Agent) bool { return a.ID == agentID })
}

// Put stores the group, or deletes it if it has no error left.
func (g Group) Put(item table.Item, workspace string) table.Op {
	if g.Count <= 0 {
		return table.Delete(item)
	}
	item.A = table.Key{PK: ListPK(workspace, g.Resolved()), SK: table.Stamp(g.LastSeen) + g.Fingerprint}
	return table.Put(item.With(g))
}

// Update applies each error to its group, and returns the writes.
func Update(ctx context.Context, t table.Table, workspace string, errs []Error, apply func(*Group, Error)) ([]table.Op, error) {
	var keys []table.Key
	for _, e := range errs {
		if key := Key(workspace, e.Fingerprint); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := t.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	ops := make([]table.Op, len(items))
	for i, item := range items {
		group, err := table.Decode[Group](item)
		if err != nil {
			return nil, err
		}
		for _, e := range errs {
			if Key(workspace, e.Fingerprint) == item.Key {
				apply(&group, e)
			}
		}
		ops[i] = group.Put(item, workspace)
	}
	return ops, nil
}

// Filter narrows a list of error groups.
type Filter struct {
	// Resolved lists the resolved groups in place of the open ones.
	Resolved bool
	// Text keeps the groups whose title contains it, in any letter case. One
	// page looks through at most 5,000 groups, and its Next goes on from there.
	Text string
}

// List lists groups, the latest to recur first.
func List(ctx context.Context, t table.Table, workspace string, f Filter, r paging.Request) (paging.Of[Group], error) {
	q := table.Query{Index: table.ByA, PK: ListPK(workspace, f.Resolved), Reverse: true}
	if f.Text != "" {
		q.Limit = paging.Whole
	}
	items, position := paging.Items(ctx, t, r, q)
	text, looked, stoppedAt := strings.ToLower(f.Text), 0, ""
	bounded := func(yield func(table.Item, error) bool) {
		for it, err := range items {
			if !yield(it, err) {
				return
			}
			looked++
			if looked == searchedGroups+r.Offset {
				stoppedAt = position(it)
				return
			}
		}
	}
	found, err := paging.Take(r, bounded, position, func(it table.Item) (Group, bool, error) {
		group, err := table.Decode[Group](it)
		return group, strings.Contains(strings.ToLower(group.Title), text), err
	})
	if stoppedAt != "" {
		found.Next = paging.Cursor(stoppedAt)
	}
	return found, err
}

// Load returns one group, and its item.
func Load(ctx context.Context, t table.Table, workspace, fingerprint string) (Group, table.Item, error) {
	missing := fault.NotFound("Error group not found")
	if _, err := hex.DecodeString(fingerprint); err != nil || len(fingerprint) != 16 {
		return Group{}, table.Item{}, missing
	}
	group, item, err := table.Load[Group](ctx, t, Key(workspace, fingerprint))
	if err == nil && !item.Exists() {
		err = missing
	}
	return group, item, err
}

// Key is where a group is stored. Its partition of index C lists the group's errors.
func Key(workspace, fingerprint string) table.Key {
	return table.Key{PK: workspace + "#G#" + fingerprint, SK: "GROUP"}
}

// ListPK is the partition of index A that lists the open or the resolved groups, by their latest error.
func ListPK(workspace string, resolved bool) string {
	return workspace + "#G#resolved=" + strconv.FormatBool(resolved)
}
