package rest

import (
	"cmp"
	"context"
	"strconv"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

type runRoutes struct {
	fleet  *fleet.Service
	access *access.Service
}

// RunRoutes list and count runs, and dismiss them.
func RunRoutes(agents *fleet.Service, people *access.Service) []Route {
	f := runRoutes{fleet: agents, access: people}
	return []Route{
		route(Spec{Pattern: "GET /runs", Need: access.Read, Summary: "List the runs of all agents, newest first"}, f.workspaceRuns),
		route(Spec{Pattern: "GET /agents/{id}/runs", Need: access.Read, Summary: "List an agent's runs, newest first"}, f.agentRuns),
		route(Spec{Pattern: "GET /counts", Need: access.Read, Summary: "Count agents and runs by health, as the overview does"}, f.counts),
		route(Spec{Pattern: "POST /agents/{id}/dismiss", Need: access.Act, Summary: "Take a run, or a missed schedule, off the list of what needs attention"}, f.dismiss),
	}
}

func (f runRoutes) workspaceRuns(ctx context.Context, c access.Principal, in *struct {
	Paging
	Attention string         `query:"attention" doc:"true for the runs that need attention, false for the others"`
	Health    []fleet.Health `query:"health" doc:"Filter by health: a comma-separated list"`
	Owner     string         `query:"owner" doc:"Filter by the owner's e-mail address"`
}) (*list[v1.Run], error) {
	filter := fleet.RunFilter{Healths: in.Health}
	if in.Attention != "" {
		wanted, err := strconv.ParseBool(in.Attention)
		if err != nil {
			return nil, fault.Invalid("attention", "attention must be true or false")
		}
		filter.Attention = &wanted
	}
	if in.Owner != "" {
		owner, err := f.access.OwnerByEmail(ctx, c.Workspace, in.Owner)
		if fault.Is(err, fault.KindNotFound) {
			return listOf(&in.Paging, paging.Of[fleet.RunView]{}, translate.Run), nil
		} else if err != nil {
			return nil, err
		}
		filter.OwnerID = owner.ID
	}
	runs, err := f.fleet.WorkspaceRuns(ctx, c.Workspace, filter, in.page())
	return listOf(&in.Paging, runs, translate.Run), err
}

func (f runRoutes) agentRuns(ctx context.Context, c access.Principal, in *agentList) (*list[v1.Run], error) {
	runs, err := f.fleet.Runs(ctx, c.Workspace, in.ID, in.page())
	return listOf(&in.Paging, runs, translate.Run), err
}

func (f runRoutes) counts(ctx context.Context, c access.Principal, _ *struct{}) (*reply[v1.Counts], error) {
	counts, err := f.fleet.Counts(ctx, c.Workspace)
	return answer(v1.Counts{
		NeedAttention: counts.NeedAttention(), Agents: counts.Agents, LiveRuns: counts.LiveRuns,
		AttentionRuns: counts.Attention, MissedSchedules: counts.MissedSchedules,
	}, err)
}

// Dismissal is the body that dismisses a run.
type Dismissal struct {
	RunID string `json:"run_id,omitempty" doc:"Without it, the agent's missed schedule"`
}

func (f runRoutes) dismiss(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	Body *Dismissal
}) (*nothing, error) {
	return nil, f.fleet.Dismiss(ctx, c, in.ID, cmp.Or(in.Body, &Dismissal{}).RunID)
}
