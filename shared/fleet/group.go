package fleet

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet/rollup"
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

// ErrorGroup is all the errors of a workspace that share a fingerprint.
type ErrorGroup struct {
	Fingerprint string `json:"fingerprint"`
	// Title is the start of the latest message, and Severity is its severity.
	Title     string    `json:"title"`
	Severity  Severity  `json:"severity"`
	Count     int       `json:"count"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	// ResolvedAt is zero while the group is open. Reopened is set if it came back.
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	Reopened   bool      `json:"reopened,omitempty"`
	// Agents are those most recently hit; MoreAgents is set if others were too.
	Agents     []GroupAgent `json:"agents"`
	MoreAgents bool         `json:"more_agents,omitempty"`
	// Trend counts the errors of each hour.
	Trend rollup.Hours `json:"trend"`
}

// GroupAgent is an agent that an error hit.
type GroupAgent struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Resolved reports whether someone has closed the group since its last error.
func (g ErrorGroup) Resolved() bool { return !g.ResolvedAt.IsZero() }

func (g *ErrorGroup) add(e Event) {
	g.Fingerprint, g.FirstSeen = e.Fingerprint, earlier(g.FirstSeen, e.At)
	g.Count++
	g.Trend = g.Trend.Plus(rollup.One(e.At))
	if !e.At.Before(g.LastSeen) {
		g.Title, g.Severity, g.LastSeen = text.Bytes(e.Message, titleBytes), e.Severity, e.At
	}
	if g.Resolved() && !e.At.Before(g.ResolvedAt) {
		g.ResolvedAt, g.Reopened = time.Time{}, true
	}
	g.forget(e.AgentID)
	if g.Agents = slices.Insert(g.Agents, 0, GroupAgent{e.AgentID, e.AgentName}); len(g.Agents) > groupAgents {
		g.Agents, g.MoreAgents = g.Agents[:groupAgents], true
	}
}

// remove takes out an error of an agent that is being deleted.
func (g *ErrorGroup) remove(e Event) {
	g.Count--
	g.Trend = g.Trend.Less(e.At)
	g.forget(e.AgentID)
}

func (g *ErrorGroup) forget(agentID string) {
	g.Agents = slices.DeleteFunc(g.Agents, func(a GroupAgent) bool { return a.ID == agentID })
}

func (g ErrorGroup) put(item table.Item, workspace string) table.Op {
	if g.Count <= 0 {
		return table.Delete(item)
	}
	item.A = table.Key{PK: groupsPK(workspace, g.Resolved()), SK: table.Stamp(g.LastSeen) + g.Fingerprint}
	return table.Put(item.With(g))
}

// regroup applies each error among events to its group, and returns the writes.
func (s *Service) regroup(ctx context.Context, workspace string, events []Event, apply func(*ErrorGroup, Event)) ([]table.Op, error) {
	var keys []table.Key
	for _, e := range events {
		if key := groupKey(workspace, e.Fingerprint); e.Kind == KindError && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	ops := make([]table.Op, len(items))
	for i, item := range items {
		group, err := table.Decode[ErrorGroup](item)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			if e.Kind == KindError && groupKey(workspace, e.Fingerprint) == item.Key {
				apply(&group, e)
			}
		}
		ops[i] = group.put(item, workspace)
	}
	return ops, nil
}

// GroupFilter narrows a list of error groups.
type GroupFilter struct {
	// Resolved lists the resolved groups in place of the open ones.
	Resolved bool
	// Text keeps the groups whose title contains it, in any letter case. One
	// page looks through at most 5,000 groups, and its Next goes on from there.
	Text string
}

// ErrorGroups lists groups, the latest to recur first.
func (s *Service) ErrorGroups(ctx context.Context, workspace string, f GroupFilter, r paging.Request) (paging.Of[ErrorGroup], error) {
	q := table.Query{Index: table.ByA, PK: groupsPK(workspace, f.Resolved), Reverse: true}
	if f.Text != "" {
		q.Limit = paging.Whole
	}
	items, position := paging.Items(ctx, s.table, r, q)
	text, looked, stoppedAt := strings.ToLower(f.Text), 0, ""
	bounded := func(yield func(table.Item, error) bool) {
		for it, err := range items {
			if !yield(it, err) {
				return
			}
			if looked++; looked == searchedGroups+r.Offset {
				stoppedAt = position(it)
				return
			}
		}
	}
	found, err := paging.Take(r, bounded, position, func(it table.Item) (ErrorGroup, bool, error) {
		group, err := table.Decode[ErrorGroup](it)
		return group, strings.Contains(strings.ToLower(group.Title), text), err
	})
	if stoppedAt != "" {
		found.Next = paging.Cursor(stoppedAt)
	}
	return found, err
}

// ErrorGroup returns one group.
func (s *Service) ErrorGroup(ctx context.Context, workspace, fingerprint string) (ErrorGroup, error) {
	group, _, err := s.loadGroup(ctx, workspace, fingerprint)
	return group, err
}

func (s *Service) loadGroup(ctx context.Context, workspace, fingerprint string) (ErrorGroup, table.Item, error) {
	missing := fault.NotFound("Error group not found")
	if _, err := hex.DecodeString(fingerprint); err != nil || len(fingerprint) != 16 {
		return ErrorGroup{}, table.Item{}, missing
	}
	group, item, err := table.Load[ErrorGroup](ctx, s.table, groupKey(workspace, fingerprint))
	if err == nil && !item.Exists() {
		err = missing
	}
	return group, item, err
}

// Occurrences lists a group's errors, newest first.
func (s *Service) Occurrences(ctx context.Context, workspace, fingerprint string, r paging.Request) (paging.Of[Event], error) {
	_, item, err := s.loadGroup(ctx, workspace, fingerprint)
	if err != nil {
		return paging.Of[Event]{}, err
	}
	return paging.Read[Event](ctx, s.table, r, table.Query{Index: table.ByC, PK: item.PK, Reverse: true})
}

// Resolve closes a group until its error comes back, or opens it again.
func (s *Service) Resolve(ctx context.Context, by access.Principal, fingerprint string, resolved bool) (group ErrorGroup, err error) {
	err = table.Retry(ctx, func() (err error) {
		var item table.Item
		if group, item, err = s.loadGroup(ctx, by.Workspace, fingerprint); err != nil {
			return err
		}
		action := "reopened error group"
		group.ResolvedAt, group.Reopened = time.Time{}, false
		if resolved {
			action = "resolved error group"
			group.ResolvedAt = s.now()
		}
		pulse, err := s.recount(ctx, ref{by.Workspace, fingerprint}, summary{}, summary{})
		if err != nil {
			return err
		}
		return s.table.Write(ctx, group.put(item, by.Workspace), pulse, by.Audit(s.now(), action, group.Title))
	})
	if err != nil {
		return ErrorGroup{}, fmt.Errorf("resolve error group: %w", err)
	}
	return group, nil
}
