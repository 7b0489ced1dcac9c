package rest

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/fleet/errorgroup"
	"perch/shared/knowledge/fixes"
)

type errorGroupRoutes struct {
	fleet *fleet.Service
	fixes *fixes.Service
}

// ErrorGroupRoutes list and resolve error groups, and keep their known fixes.
func ErrorGroupRoutes(agents *fleet.Service, known *fixes.Service) []Route {
	e := errorGroupRoutes{fleet: agents, fixes: known}
	return []Route{
		route(Spec{Pattern: "GET /errors/groups", Need: access.Read, Summary: "List error groups, the latest to recur first"}, e.list),
		route(Spec{Pattern: "PATCH /errors/groups/{fingerprint}", Need: access.Act, Summary: "Resolve or reopen an error group, or say what fixed it"}, e.resolve),
	}
}

// ErrorGroup is the errors that differ only in what varies between repeats.
type ErrorGroup struct {
	Fingerprint string             `json:"fingerprint"`
	Title       string             `json:"title" doc:"The start of the latest message"`
	Severity    fleet.Severity     `json:"severity"`
	Count       int                `json:"count" doc:"Zero if only the fix is still kept"`
	FirstSeenAt time.Time          `json:"first_seen_at,omitzero"`
	LastSeenAt  time.Time          `json:"last_seen_at,omitzero"`
	Resolved    bool               `json:"resolved"`
	Agents      []errorgroup.Agent `json:"agents" doc:"The 20 most recently hit"`
	Fix         string             `json:"fix,omitempty" doc:"What fixed it"`
	FixedBy     string             `json:"fixed_by,omitempty" doc:"Who last wrote the fix"`
	FixedAt     time.Time          `json:"fixed_at,omitzero"`
}

func errorGroupOf(g errorgroup.Known) ErrorGroup {
	agents := make([]errorgroup.Agent, len(g.Agents))
	for i, hit := range g.Agents {
		agents[i] = hit.Agent
	}
	group := ErrorGroup{
		Fingerprint: g.Fingerprint, Title: g.Title, Severity: g.Severity, Count: g.Count,
		FirstSeenAt: g.FirstSeen, LastSeenAt: g.LastSeen, Resolved: g.Resolved(), Agents: agents,
	}
	if g.Fix.Text != "" {
		group.Fix, group.FixedBy, group.FixedAt = g.Fix.Text, g.Fix.By, g.Fix.At
	}
	return group
}

func (e errorGroupRoutes) list(ctx context.Context, c access.Principal, in *struct {
	Paging
	Resolved bool   `query:"resolved" doc:"List the resolved groups in place of the open ones"`
	Fixed    bool   `query:"fixed" doc:"List the groups that have a fix, open or not, the latest to get one first"`
	Text     string `query:"q" doc:"Filter by part of the title"`
}) (*list[ErrorGroup], error) {
	groups, err := e.fleet.ErrorGroups(ctx, c.Workspace, errorgroup.Filter{Resolved: in.Resolved, Fixed: in.Fixed, Text: in.Text}, in.page())
	return listOf(&in.Paging, groups, errorGroupOf), err
}

// Resolution is the body that changes a group. It needs one of its fields.
type Resolution struct {
	Resolved *bool   `json:"resolved,omitempty"`
	Fix      *string `json:"fix,omitempty" doc:"What fixed it, which later reports of the error get as known_fix. An empty one is removed"`
}

func (e errorGroupRoutes) resolve(ctx context.Context, c access.Principal, in *struct {
	Fingerprint string `path:"fingerprint"`
	Body        Resolution
}) (*reply[ErrorGroup], error) {
	group, err := e.fixes.Resolve(ctx, c, in.Fingerprint, fleet.Resolution(in.Body))
	return answer(errorGroupOf(group), err)
}
