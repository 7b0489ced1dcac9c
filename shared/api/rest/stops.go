package rest

import (
	"cmp"
	"context"

	"perch/shared/access"
	"perch/shared/api/v1"
	"perch/shared/fleet"
)

// StopOrder is the body that asks for a stop.
type StopOrder struct {
	Reason      string `json:"reason,omitempty"`
	RequestedBy string `json:"requested_by,omitempty" doc:"operator by default"`
	RunID       string `json:"run_id,omitempty" doc:"Without it, every live run is asked"`
}

func (f fleetRoutes) requestStop(ctx context.Context, c access.Caller, in *struct {
	OfAgent
	Body *StopOrder
}) (*reply[v1.StopRequested], error) {
	order := cmp.Or(in.Body, &StopOrder{})
	stop, err := f.fleet.RequestStop(ctx, c.Workspace, fleet.Stop{AgentID: in.ID, RunID: order.RunID, By: order.RequestedBy, Reason: order.Reason})
	return answer(v1.StopRequested{StopRequestID: stop.ID, Status: stop.Status}, err)
}

type stopQuery struct {
	OfAgent
	RunID string `query:"run_id" doc:"Without it, any run of the agent"`
}

// StopRequest is a stop request and what became of it.
type StopRequest struct {
	ID          string           `json:"id"`
	RequestedBy string           `json:"requested_by"`
	Reason      string           `json:"reason"`
	Status      fleet.StopStatus `json:"status" enum:"pending,acknowledged,cancelled,expired"`
	CreatedAt   v1.Timestamp     `json:"created_at"`
	ResolvedAt  *string          `json:"resolved_at"`
}

func (f fleetRoutes) latestStop(ctx context.Context, c access.Caller, in *stopQuery) (*reply[StopRequest], error) {
	s, err := f.fleet.LatestStop(ctx, c.Workspace, in.ID, in.RunID)
	return answer(StopRequest{s.ID, s.By, s.Reason, s.Status, v1.TimestampOf(s.CreatedAt), v1.OptionalTimestamp(s.ResolvedAt)}, err)
}

// StopCancelled answers a cancellation.
type StopCancelled struct {
	Status     fleet.StopStatus `json:"status" enum:"cancelled"`
	RevertedTo fleet.State      `json:"reverted_to"`
}

func (f fleetRoutes) cancelStop(ctx context.Context, c access.Caller, in *stopQuery) (*reply[StopCancelled], error) {
	state, err := f.fleet.CancelStop(ctx, c.Workspace, in.ID, in.RunID)
	return answer(StopCancelled{fleet.StopCancelled, state}, err)
}

func (f fleetRoutes) stopSignal(ctx context.Context, c access.Caller, in *struct {
	AgentID string `query:"agent_id"`
	Agent   string `query:"agent" doc:"The agent's name, in place of agent_id"`
	RunID   string `query:"run_id"`
}) (*reply[v1.Signal], error) {
	receipt, err := f.fleet.Signal(ctx, c.Workspace, fleet.Target{AgentID: in.AgentID, AgentName: in.Agent, RunID: in.RunID})
	return answer(v1.SignalOf(receipt), err)
}
