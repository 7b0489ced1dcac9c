package gateway

import (
	"context"
	"errors"
	"strconv"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway/policy"
	"perch/shared/store/table"
)

// admit returns the run that a call belongs to, or refuses the call because that
// run is stopped or because judge does. The stop is read consistently, and if it
// cannot be read the call does not go ahead. A refusal is recorded, but a call
// that is held is not: it is made again until it runs or is refused.
func (s *Service) admit(ctx context.Context, caller Caller, entry callEntry, judge func(fleet.CallRun) error) (fleet.CallRun, error) {
	run, err := s.Fleet.RunOfCall(ctx, caller.Principal, caller.Sender, caller.Named)
	if err != nil {
		return fleet.CallRun{}, err
	}
	refusal := run.Refusal
	if refusal == nil {
		refusal = judge(run)
	}
	_, refused := fault.As(refusal)
	_, held := errors.AsType[*HeldError](refusal)
	if refused && !held && entry.label != "" {
		entry.failed, entry.stopped, entry.output = true, run.Stopped, refusal.Error()
		_, entry.waiting = errors.AsType[requestedError](refusal)
		s.record(ctx, caller.Principal, run.Target, entry)
	}
	return run, refusal
}

// judge returns nil if a request may be sent now. It leaves in req what is then to be sent.
func (s *Service) judge(ctx context.Context, by access.Principal, run fleet.CallRun, to Offer, req *relayRequest) error {
	if isDenial(req.waited) { // which stands even if the policy no longer asks
		return refusalAfter(req.label, *req.waited)
	}
	if req.decision.Verdict == policy.Ask {
		return s.judgeHeld(ctx, by, run, to, req)
	}
	if req.Method == mcpgo.MethodToolsCall {
		s.withdrawOutdated(ctx, by, run, req.label, "")
	}
	if req.decision.Cause == policy.ByCatalog && to.public.Request != nil {
		return s.requestServer(ctx, by, run, *to.public.Request, req.decision.Err())
	}
	return req.decision.Err()
}

func (s *Service) judgeHeld(ctx context.Context, by access.Principal, run fleet.CallRun, to Offer, req *relayRequest) error {
	call, err := s.heldCallTo(ctx, to, *req)
	if err != nil {
		return err
	}
	s.withdrawOutdated(ctx, by, run, call.label, call.scope(by))
	noted, goesOn, err := s.takeUnfinished(ctx, by, run, call, req.Params.Text("requestState"))
	if err != nil {
		return err
	}
	if goesOn {
		req.Params, req.approved, req.noted = ContinuedParams(req.Params), &call, noted
		return nil
	}
	cleared, err := s.approvalFor(ctx, by, run, call)
	if err == nil && cleared.once {
		req.Params, req.approved, req.noted = ApprovedParams(req.Params), &call, cleared.noted
	}
	return err
}

// heldCallTo describes a request to one of the workspace's servers or the catalog's.
func (s *Service) heldCallTo(ctx context.Context, to Offer, req relayRequest) (heldCall, error) {
	endpoint, err := s.endpointOf(ctx, to.record)
	if err != nil {
		return heldCall{}, err
	}
	call := heldCall{
		decision: req.decision, source: FromGateway, label: req.label, arguments: exactArguments(req.Params["arguments"]),
		destination: table.Hash(endpoint.URL, to.CreatedAt.Format(time.RFC3339Nano), strconv.Itoa(to.EndpointVersion)),
		isReadOnly:  req.isReadOnly, closedOutput: to.public == nil && to.ClosesOutput(req.Params.Text("name")), waited: req.waited,
	}
	if to.public != nil {
		call.source = FromCatalog
	}
	return call, nil
}
