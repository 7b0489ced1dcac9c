package rest

import (
	"cmp"
	"context"
	"strings"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

// StopOrder is the body that asks for a stop.
type StopOrder struct {
	Reason      string `json:"reason,omitempty"`
	RequestedBy string `json:"requested_by,omitempty" doc:"operator by default"`
	RunID       string `json:"run_id,omitempty" doc:"Without it, every live run is asked"`
}

func (f fleetRoutes) requestStop(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	Body *StopOrder
}) (*reply[v1.StopRequested], error) {
	order := cmp.Or(in.Body, &StopOrder{})
	// MCPolly's clients name themselves, and read that name back in the status message.
	alias := cmp.Or(strings.TrimSpace(order.RequestedBy), "operator")
	stop, err := f.fleet.RequestStop(ctx, c, fleet.Stop{
		AgentID: in.ID, RunID: order.RunID, Reason: order.Reason, Alias: alias, Heading: "Stop requested by " + alias,
	})
	return answer(v1.StopRequested{StopRequestID: stop.ID, Status: stop.Status}, err)
}

type stopQuery struct {
	OfAgent
	RunID string `query:"run_id" doc:"Without it, any run of the agent"`
}

// StopRequest is a stop request and what became of it.
type StopRequest struct {
	ID          string           `json:"id"`
	RequestedBy string           `json:"requested_by" doc:"What the requester called itself"`
	Author      string           `json:"author" doc:"The key or rule that made the request; empty if that was not recorded"`
	Reason      string           `json:"reason"`
	Status      fleet.StopStatus `json:"status" enum:"pending,acknowledged,cancelled,expired"`
	Finished    bool             `json:"finished_anyway,omitempty" doc:"The run did not stop, and went on to its own end"`
	Budget      bool             `json:"budget,omitempty" doc:"A budget made the stop, so no prompt lifts it"`
	HeldKey     string           `json:"held_key,omitempty" doc:"The label of the key or client whose gateway calls the stop holds up, unless they name another run"`
	CreatedAt   v1.Timestamp     `json:"created_at"`
	ResolvedAt  *string          `json:"resolved_at"`
}

func (f fleetRoutes) latestStop(ctx context.Context, c access.Principal, in *stopQuery) (*reply[StopRequest], error) {
	run, err := f.fleet.LatestStop(ctx, c.Workspace, in.ID, in.RunID)
	s := run.Stop
	return answer(StopRequest{
		ID: s.ID, RequestedBy: cmp.Or(s.Alias, s.By), Author: s.By, Reason: s.Reason, Status: s.Status, Finished: s.Finished,
		Budget: s.Budget, HeldKey: run.HeldKey,
		CreatedAt: v1.TimestampOf(s.CreatedAt), ResolvedAt: v1.OptionalTimestamp(s.ResolvedAt),
	}, err)
}

// StopCancelled answers a cancellation.
type StopCancelled struct {
	Status     fleet.StopStatus `json:"status" enum:"cancelled"`
	RevertedTo fleet.State      `json:"reverted_to"`
}

func (f fleetRoutes) cancelStop(ctx context.Context, c access.Principal, in *stopQuery) (*reply[StopCancelled], error) {
	state, err := f.fleet.CancelStop(ctx, c, in.ID, in.RunID)
	return answer(StopCancelled{fleet.StopCancelled, state}, err)
}

func (f fleetRoutes) stopSignal(ctx context.Context, c access.Principal, in *struct {
	AgentID string `query:"agent_id"`
	Name    string `query:"agent" doc:"The agent's name, in place of agent_id"`
	RunID   string `query:"run_id"`
	Peek    bool   `query:"peek_messages" doc:"Also give the messages that wait, without delivering them"`
	RunHeaders
}) (*reply[v1.Signal], error) {
	read := f.fleet.Signal
	if in.Peek {
		read = f.fleet.PeekMessages
	}
	receipt, err := read(ctx, c, in.sender().Target(fleet.Target{AgentID: in.AgentID, AgentName: in.Name, RunID: in.RunID}))
	return answer(translate.Signal(receipt), err)
}
