package gateway

import (
	"context"
	"encoding/json"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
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

// Admission says whether a local call may go ahead.
type Admission struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason,omitempty"`
	Stopped bool   `json:"stopped,omitempty" doc:"It is a stop that refuses the call"`
}

// AdmitLocal authorizes a call that Perch will not itself relay, by the same policy
// and stop as one that it does. A refusal is recorded here.
func (s *Service) AdmitLocal(ctx context.Context, caller Caller, tool LocalTool) (Admission, error) {
	if err := tool.check(); err != nil {
		return Admission{}, err
	}
	decision, err := s.decideLocal(ctx, caller.Principal, tool)
	if err != nil {
		return Admission{}, err
	}
	run, err := s.admit(ctx, caller, callEntry{label: tool.label(), parent: caller.Parent}, decision)
	if fault.Is(err, fault.KindForbidden) || fault.Is(err, fault.KindConflict) {
		return Admission{Reason: err.Error(), Stopped: run.Refusal != nil}, nil
	}
	return Admission{Allowed: err == nil}, err
}

// decideLocal decides on a tool of the connector, of a stdio server, or of a package from the catalog.
func (s *Service) decideLocal(ctx context.Context, caller access.Principal, tool LocalTool) (policy.Decision, error) {
	if tool.Server == "" {
		return policy.Decision{Tool: tool.Tool, Verdict: policy.Allowed}, nil
	}
	if !s.isCatalogName(tool.Server) {
		grant, err := s.Grant(ctx, caller)
		return grant.Decide(policy.Target{Server: tool.Server, Tool: tool.Tool}), err
	}
	listing, err := s.catalog.Find(ctx, caller.Workspace, tool.Server)
	if err != nil {
		return policy.Decision{}, err
	}
	view, err := s.ViewOf(ctx, caller)
	return view.grant.Decide(view.resolve(listing.asPackage()).target(tool.Tool)), err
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
