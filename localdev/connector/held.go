package connector

import (
	"context"
	"maps"
	"sync"
	"time"

	asking "perch/shared/ask"
	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/mcp"
)

// Perch decides which calls are held, and keeps their approvals. The connector
// makes a held call of a local server only when Perch has just allowed that very call.

// heldError says that a local call is waiting for a person.
type heldError struct {
	gateway.Hold
	reason string
}

func (e heldError) Error() string { return e.reason }

// admitCall returns the params with which a call of a server's tool may be made, and what allows it.
func (c caller) admitCall(ctx context.Context, s *server, tool string, params mcp.Object) (mcp.Object, gateway.Admission, error) {
	request := gateway.LocalRequest{LocalTool: gateway.LocalTool{Server: s.name, Tool: tool}, ReadOnly: s.marksReadOnly(tool), CanHold: true}
	admission, err := c.admission(ctx, request)
	if err != nil || !admission.NeedsApproval {
		return params, admission, refusalOf(admission, err)
	}
	if note, goesOn := c.unfinished.take(c.callKey(s, params, params.Text("requestState"))); goesOn {
		return gateway.ContinuedParams(params), gateway.Admission{Allowed: true, Once: true, Note: note}, nil
	}

	// A package starts only now. No approval is to be spent on a server that does not.
	if _, err := s.list(ctx); err != nil {
		return nil, admission, err
	}
	c.tellOrigin(ctx)
	request.ReadOnly = s.marksReadOnly(tool)
	request.Held = &gateway.HeldLocalCall{Arguments: params["arguments"], Program: s.program, Structured: s.closesOutput(tool)}
	admission, err = c.admission(ctx, request)
	if err == nil && admission.Hold != nil && admission.Hold.Approved {
		admission, err = c.admission(ctx, request)
	}
	if admission.Hold != nil {
		c.used(ctx) // its question has begun the run, which must end with the session
	}
	if admission.Once {
		params = gateway.ApprovedParams(params)
	}
	return params, admission, refusalOf(admission, err)
}

// forwardHeld forwards a call, and does so again if Perch says that it was approved too late in its request to be made.
func (c caller) forwardHeld(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	result, err := c.perch.forward(ctx, m, c.on)
	if hold, _ := gateway.HoldIn(result); hold.Approved {
		return c.perch.forward(ctx, m, c.on)
	}
	return result, err
}

func (c caller) callKey(s *server, params mcp.Object, state string) string {
	approved := gateway.ApprovedParams(params)
	return text.Hash(c.on.agent, c.on.id, s.name, s.program, approved.Text("name"), string(approved["arguments"]), state)
}

// unfinishedCalls are the approved calls that their servers have answered by
// asking for input. The client's next request for each goes on under the same approval.
type unfinishedCalls struct {
	mu sync.Mutex
	// calls is by callKey.
	calls map[string]unfinishedCall
}

type unfinishedCall struct {
	until time.Time
	// note, unless empty, is the approver's.
	note string
}

func (u *unfinishedCalls) keep(key, note string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(u.calls, func(_ string, call unfinishedCall) bool { return call.until.Before(now) })
	u.calls[key] = unfinishedCall{until: now.Add(asking.ApprovalLasts), note: note}
}

// take reports, at most once, that a call is unfinished, and returns its approver's note.
func (u *unfinishedCalls) take(key string) (note string, taken bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	call := u.calls[key]
	delete(u.calls, key)
	return call.note, time.Now().Before(call.until)
}
