// Package errorgroup groups a workspace's errors by fingerprint, and keeps their known
// fixes. The fleet stores the errors themselves, and writes their groups with them.
package errorgroup

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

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

	// The titles of a group that has no text to show.
	noMessage = "Failed without a message"
	notKept   = "The text of this error is no longer kept"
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
	// Agents are those most recently hit, and the title is the first one's.
	// MoreAgents is set if others were hit too.
	Agents     []Hit `json:"agents"`
	MoreAgents bool  `json:"more_agents,omitempty"`
	// Trend counts the errors of each hour.
	Trend rollup.Hours `json:"trend"`
	// Alias, in a group of format 1, is the fingerprint that its error has now.
	Alias string `json:"alias,omitempty"`
	// FixUnder is that fingerprint if it cannot be an alias, because another group has it.
	FixUnder string `json:"fix_under,omitempty"`
}

// Hit is an agent in a group.
type Hit struct {
	Agent
	// Count is how many of the group's errors are the agent's. It is zero if that
	// is not known: in format 1, and for an agent that may have dropped off the list.
	Count int `json:"n,omitempty"`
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

// Names reports whether the group lists an agent.
func (g Group) Names(agentID string) bool { return g.placeOf(agentID) >= 0 }

func (g Group) placeOf(agentID string) int {
	return slices.IndexFunc(g.Agents, func(h Hit) bool { return h.ID == agentID })
}

// add counts an error, which reopens a resolved group.
func (g *Group) add(e Error) {
	if g.FirstSeen.IsZero() || e.At.Before(g.FirstSeen) {
		g.FirstSeen = e.At
	}
	g.Count++
	g.Trend = g.Trend.Plus(rollup.One(e.At))
	if g.Resolved() && !e.At.Before(g.ResolvedAt) {
		g.ResolvedAt, g.Reopened = time.Time{}, true
	}
	isFirst := !g.Names(e.Agent.ID) && !g.MoreAgents
	if !e.At.Before(g.LastSeen) {
		g.show(e)
	} else if !g.Names(e.Agent.ID) {
		g.list(e.Agent, min(1, len(g.Agents)))
	}
	if hit := &g.Agents[g.placeOf(e.Agent.ID)]; isFirst || hit.Count > 0 {
		hit.Count++
	}
}

// show makes an error the group's latest.
func (g *Group) show(e Error) {
	g.Title, g.Severity, g.LastSeen = titleOf(e), e.Severity, e.At
	g.list(e.Agent, 0)
}

func titleOf(e Error) string {
	if strings.TrimSpace(e.Message) == "" {
		return noMessage
	}
	return text.Bytes(e.Message, titleBytes)
}

// list puts an agent at a place among the group's.
func (g *Group) list(agent Agent, place int) {
	hit := Hit{Agent: agent}
	if i := g.placeOf(agent.ID); i >= 0 {
		hit = g.Agents[i]
		g.Agents = slices.Delete(g.Agents, i, i+1)
	}
	g.Agents = slices.Insert(g.Agents, place, hit)
	if len(g.Agents) > groupAgents {
		g.Agents, g.MoreAgents = g.Agents[:groupAgents], true
	}
}

// remove takes out an error of a deleted agent, and reports whether it is known
// to be that agent's last. An error that was still in the outbox at the deletion
// was never counted, so this takes out no more than the agent put in.
func (g *Group) remove(e Error) (last bool) {
	i, others := g.placeOf(e.Agent.ID), len(g.Agents)
	if i >= 0 {
		others--
	}
	if (i < 0 && !g.MoreAgents) || g.Count <= others {
		return false
	}
	g.Count--
	g.Trend = g.Trend.Less(e.At)
	if i < 0 || g.Agents[i].Count == 0 {
		return false
	}
	g.Agents[i].Count--
	return g.Agents[i].Count == 0
}

// forget takes out an agent that the group names, with those of its errors that are no longer kept.
func (g *Group) forget(agentID string) {
	i := g.placeOf(agentID)
	left := g.Agents[i].Count
	g.Agents = slices.Delete(g.Agents, i, i+1)
	g.Count = max(g.Count-left, len(g.Agents))
	if len(g.Agents) == 0 && !g.MoreAgents {
		g.Count = 0
	}
}

// Filter narrows a list of error groups.
type Filter struct {
	// Resolved lists the resolved groups in place of the open ones.
	Resolved bool
	// Fixed lists the groups that have a fix, whether open, resolved or no longer kept.
	Fixed bool
	// Text keeps the groups whose title contains it, in any letter case. One
	// page looks through at most 5,000 groups, and its Next goes on from there.
	Text string
}

// List lists groups with their fixes, the latest to recur first.
func (s Store) List(ctx context.Context, f Filter, r paging.Request) (paging.Of[Known], error) {
	if f.Fixed {
		return s.listFixed(ctx, f.Text, r)
	}
	groups, err := search(ctx, s.Table, ListPK(s.Workspace, f.Resolved), f.Text, r, func(g Group) string { return g.Title })
	if err != nil {
		return paging.Of[Known]{}, err
	}
	return s.withFixes(ctx, groups)
}

// search lists the records of a partition of index A whose textOf contains a text, the last first.
func search[T any](ctx context.Context, t table.Table, pk, text string, r paging.Request, textOf func(T) string) (paging.Of[T], error) {
	q := table.Query{Index: table.ByA, PK: pk, Reverse: true}
	if text != "" {
		q.Limit = paging.Whole
	}
	items, position := paging.Items(ctx, t, r, q)
	wanted, looked, stoppedAt := strings.ToLower(text), 0, ""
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
	found, err := paging.Take(r, bounded, position, func(it table.Item) (T, bool, error) {
		record, err := table.Decode[T](it)
		return record, strings.Contains(strings.ToLower(textOf(record)), wanted), err
	})
	if stoppedAt != "" {
		found.Next = paging.Cursor(stoppedAt)
	}
	return found, err
}

// Key is where a group is stored. Its partition of index C lists the group's errors.
func Key(workspace, fingerprint string) table.Key {
	return table.Key{PK: workspace + "#G#" + fingerprint, SK: "GROUP"}
}

// ListPK is the partition of index A that lists the open or the resolved groups, by their latest error.
func ListPK(workspace string, resolved bool) string {
	return workspace + "#G#resolved=" + strconv.FormatBool(resolved)
}
