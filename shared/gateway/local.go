package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
)

// LocalTool is a tool that perch connect runs on the user's machine.
type LocalTool struct {
	Server string `json:"server,omitempty" doc:"A stdio server's name. Without one, the tool is the connector's own, and only a stop refuses it."`
	Tool   string `json:"tool,omitempty" doc:"Its own name. Without one, the server's resources and prompts are meant."`
}

func (t LocalTool) label() string {
	switch {
	case t.Server == "":
		return t.Tool
	case t.Tool == "":
		return t.Server
	}
	return mcp.Prefixed(t.Server, t.Tool)
}

func (t LocalTool) check() error {
	if t == (LocalTool{}) {
		return fault.Invalid("tool", "tool is required")
	}
	return fault.MaxChars("server", t.Server, policy.MaxPatternChars)
}

// LocalRequest asks whether a local call may go ahead. Few calls are held, so
// the first request for one goes without its arguments.
type LocalRequest struct {
	LocalTool
	ReadOnly bool           `json:"read_only,omitempty" doc:"Its server marks the tool so."`
	CanHold  bool           `json:"can_hold,omitempty" doc:"If the reply has needs_approval, the sender will ask again with held."`
	Held     *HeldLocalCall `json:"held,omitempty" doc:"Asks a person, waits up to 10 s for the answer, and spends an approval that was given before."`
}

// HeldLocalCall is what an approval of a local call is bound to.
type HeldLocalCall struct {
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	Program    string          `json:"program" doc:"A digest of the command that starts the server."`
	Structured bool            `json:"structured,omitempty" doc:"The tool's output schema has no room for an approver's note, which is then also a message to the run."`
}

// Admission says whether a local call may go ahead.
type Admission struct {
	Allowed       bool   `json:"allowed"`
	Reason        string `json:"reason,omitempty"`
	Stopped       bool   `json:"stopped,omitempty" doc:"It is a stop that refuses the call"`
	NeedsApproval bool   `json:"needs_approval,omitempty" doc:"Only the lack of an approval refuses the call."`
	Hold          *Hold  `json:"hold,omitempty" doc:"A person has been asked. Send the same request again."`
	Once          bool   `json:"once,omitempty" doc:"An approval of these exact arguments allows the call, and is now spent."`
	Note          string `json:"note,omitempty" doc:"From the approver, to go with the call's result."`
}

// AdmitLocal authorizes a call that Perch will not itself relay, by the same policy,
// approvals and stop as one that it does. A refusal is recorded here.
func (s *Service) AdmitLocal(ctx context.Context, caller Caller, req LocalRequest) (Admission, error) {
	if err := req.check(); err != nil {
		return Admission{}, err
	}
	admission, err := s.admitLocal(ctx, caller, req, nil)
	// A request that has waited spends nothing, as its sender may have given up meanwhile.
	closed, err := s.awaitAnswer(ctx, caller.Principal, err, func(context.Context) bool { return false })
	if closed != nil {
		admission, err = s.admitLocal(ctx, caller, req, closed)
	}
	if held, isHeld := errors.AsType[*HeldError](err); isHeld {
		return Admission{Reason: held.Error(), NeedsApproval: true, Hold: &held.Hold}, nil
	}
	if fault.Is(err, fault.KindForbidden) || fault.Is(err, fault.KindConflict) {
		return Admission{Reason: err.Error(), Stopped: admission.Stopped}, nil
	}
	return admission, err
}

func (s *Service) admitLocal(ctx context.Context, caller Caller, req LocalRequest, waited *ask.Question) (admission Admission, err error) {
	decision, err := s.decideLocal(ctx, caller.Principal, req)
	if err != nil {
		return Admission{}, err
	}
	entry := callEntry{label: req.label(), parent: caller.Parent}
	if req.Held != nil {
		entry.input = req.Held.Arguments
	}
	run, err := s.admit(ctx, caller, entry, func(run fleet.CallRun) (err error) {
		admission, err = s.judgeLocal(ctx, caller.Principal, run, req, decision, waited)
		return err
	})
	admission.Stopped = run.Refusal != nil
	return admission, err
}

func (s *Service) judgeLocal(ctx context.Context, by access.Principal, run fleet.CallRun, req LocalRequest, decision policy.Decision, waited *ask.Question) (Admission, error) {
	switch {
	case isDenial(waited):
		return Admission{}, refusalAfter(req.label(), *waited)
	case decision.Verdict != policy.Ask:
		if decision.Server != "" && decision.Tool != "" {
			s.withdrawOutdated(ctx, by, run, req.label(), "")
		}
		return Admission{Allowed: decision.Err() == nil}, decision.Err()
	case req.Held == nil && req.CanHold:
		return Admission{Reason: decision.Err().Error(), NeedsApproval: true}, nil
	case req.Held == nil:
		return Admission{}, fault.Forbidden("%s This perch connect cannot ask for one; upgrade perch on this machine.", decision.Err())
	}
	call := heldCall{
		decision: decision, source: FromStdio, label: req.label(),
		destination: req.Held.Program, arguments: exactArguments(req.Held.Arguments), closedOutput: req.Held.Structured, waited: waited,
	}
	s.withdrawOutdated(ctx, by, run, call.label, call.scope(by))
	cleared, err := s.approvalFor(ctx, by, run, call)
	return Admission{Allowed: err == nil, Once: cleared.once, Note: approversNote(cleared.noted)}, err
}

// decideLocal decides on a tool of the connector, of a stdio server, or of a package from the catalog.
func (s *Service) decideLocal(ctx context.Context, caller access.Principal, req LocalRequest) (policy.Decision, error) {
	if req.Server == "" {
		return policy.Decision{Tool: req.Tool, Verdict: policy.Allowed}, nil
	}
	if !s.isCatalogName(req.Server) {
		grant, err := s.Grant(ctx, caller)
		return grant.Decide(policy.Target{Server: req.Server, Tool: req.Tool, ReadOnly: req.ReadOnly}), err
	}
	listing, err := s.catalog.Find(ctx, caller.Workspace, req.Server)
	if err != nil {
		return policy.Decision{}, err
	}
	view, err := s.ViewOf(ctx, caller)
	target := view.resolve(listing.asPackage()).target(req.Tool)
	target.ReadOnly = req.ReadOnly
	return view.grant.Decide(target), err
}

// LocalCall is a call that was admitted and has run.
type LocalCall struct {
	LocalTool
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	DurationMS int64           `json:"duration_ms,omitempty" minimum:"0" maximum:"86400000"`
	Output     string          `json:"output,omitempty" doc:"The result's text. Only a redacted summary is kept."`
	Error      string          `json:"error,omitempty" doc:"Why it failed, if it did."`
}

// RecordLocal puts a local call on the caller's run.
func (s *Service) RecordLocal(ctx context.Context, caller Caller, call LocalCall) (runID string, err error) {
	if err := call.check(); err != nil {
		return "", err
	}
	entry := callEntry{label: call.label(), parent: caller.Parent, input: call.Arguments, output: call.Output, took: time.Duration(call.DurationMS) * time.Millisecond}
	if call.Error != "" {
		entry.failed, entry.output = true, call.Error
	}
	run, err := s.Fleet.PlaceCall(ctx, caller.Principal, caller.Sender, caller.Named)
	if err != nil {
		return "", err
	}
	receipt, err := s.Fleet.Report(ctx, caller.Principal, entry.report(run))
	return receipt.RunID, err
}
