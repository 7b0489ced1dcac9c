package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/gateway/account"

	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// sessionOwner keeps apart the sessions of each account, person and unowned key, as a
// server may keep in one what its caller did. With the start of an id it is a prefix of their names.
func sessionOwner(workspace, id string) string { return workspace + "#" + id }

// relayRequest is a request on its way to a server.
type relayRequest struct {
	upstream.Request
	// label is its name on the caller's run. Without one it is not recorded.
	label string
	input json.RawMessage
	// decision is the policy's. A refusal is recorded like any other outcome.
	decision policy.Decision
	// unsendable, unless nil, is the lack of an account that keeps it from being sent.
	unsendable error
	// isReadOnly and waited are those of heldCall.
	isReadOnly func(context.Context) (bool, error)
	waited     *ask.Question
	// approved is set once the request has used an approval of its exact arguments.
	approved *heldCall
	// noted is that approval, if it has a note to go with the result.
	noted *ask.Question
	// findTool, unless nil, gets the tool's definition from the server, if the request turns out to need it.
	findTool func(context.Context) (mcp.Object, error)
}

// relay is the one way from a caller to a server, which has their account loaded: admit, send, record.
func (s *Service) relay(ctx context.Context, caller Caller, to Offer, req relayRequest) (mcp.Object, error) {
	entry := callEntry{label: req.label, parent: caller.Parent, input: req.input}
	openToAll := to.public != nil && !to.account.Exists() // most of the catalog never asks for an account
	if to.accountKind() == account.Personal && !openToAll {
		entry.privateTo = caller.Owner.ID
	}
	run, err := s.admit(ctx, caller, entry, func(run fleet.CallRun) error { return s.judge(ctx, caller.Principal, run, to, &req) })
	if err != nil {
		return nil, err
	}
	if caller.Via.Kind == access.ViaSignIn && req.Method == mcpgo.MethodToolsCall { // an agent's calls are on its run alone
		if err := s.Table.Write(ctx, caller.Audit(s.Now(), "called tool", req.label)); err != nil {
			return nil, err
		}
	}

	began := time.Now()
	sent, err := s.send(ctx, caller.Principal, to, req)
	if failed, ok := mcp.AsError(err); ok && failed.Code == mcpgo.HEADER_MISMATCH && req.findTool != nil {
		// The server ran nothing. It wants arguments repeated in headers, and only the tool's schema says which.
		req.Tool, _ = req.findTool(ctx) // without it, the server's own error stands
		if req.Tool != nil {
			sent, err = s.send(ctx, caller.Principal, to, req)
		}
	}
	entry.took = time.Since(began)
	if req.label == "" {
		return sent.result, err
	}

	entry.failed, entry.output = err != nil || sent.result.Flag("isError"), OutcomeText(sent.result, err)
	entry.scrub = sent.endpoint.Scrub
	// The call has run, whether or not its caller is still there.
	after, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	closedOutput := req.approved != nil && req.approved.closedOutput
	if req.approved != nil {
		s.keepUnfinished(after, caller.Principal, run, *req.approved, req.noted, sent.result, err)
	}
	if req.noted != nil && ctx.Err() != nil && !closedOutput { // whose note is a message already
		s.passNote(after, *req.noted)
	}
	s.record(after, caller.Principal, run.Target, entry)
	if to.public == nil && sent.counts {
		outcome := contactAt(s.Now().UTC(), sent.failure)
		outcome.EndpointVersion = to.EndpointVersion
		s.meter.count(after, usageKey(caller.Workspace, to.Name), outcome, entry.took, entry.failed)
	}
	if to.public != nil {
		sent.result, err = Distrust(to.public.Route, sent.result, err, s.catalog.maxChars)
	}
	note := approversNote(req.noted)
	return WithNote(sent.result, note, closedOutput), FailureWithNote(err, note)
}

// sending is what came of a request.
type sending struct {
	result   mcp.Object
	endpoint upstream.Endpoint
	// counts is set if it belongs in the server's figures. failure is then what it says of the server's health.
	counts  bool
	failure error
}

// send returns the error for the caller: the server's own *mcp.Error, or a fault.
func (s *Service) send(ctx context.Context, caller access.Principal, to Offer, req relayRequest) (sent sending, err error) {
	if req.unsendable != nil {
		return sent, s.askToConnect(ctx, caller, to, req.unsendable)
	}
	sent.endpoint, err = s.endpointOf(ctx, to.record)
	if err != nil {
		return sent, err
	}
	limit := s.CallTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)-recordReserve)
	}
	calling, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, failure, err := s.do(calling, caller, to, sent.endpoint, req.Request)
	if err != nil {
		return sent, err
	}

	_, answered := mcp.AsError(failure)
	unanswerable := CheckAnswerable(to.Name, req.Params, result)
	switch {
	case unanswerable != nil && to.public == nil: // a public server may ask no client
		sent.counts = true
		return sent, unanswerable
	case failure == nil || answered:
		sent.result, sent.counts = WithoutMarks(result), true
		return sent, failure
	case needsAccount(failure):
		return sent, s.askToConnect(ctx, caller, to, failure)
	case errors.Is(failure, upstream.ErrTimeout):
		failure = fmt.Errorf("%w: the limit is %g s. The call may still have run, and Perch has not repeated it", failure, s.CallTimeout.Seconds())
	case errors.Is(failure, upstream.ErrHungUp):
		failure = fmt.Errorf("%w. The call may have run, and Perch has not repeated it", failure)
	}
	sent.counts = !errors.Is(failure, context.Canceled)
	// Everyone sees a server's health, so what it answers to one person's token is no part of that.
	down := errors.Is(failure, upstream.ErrUnreachable) || errors.Is(failure, upstream.ErrTimeout) || errors.Is(failure, upstream.ErrHungUp)
	if down || to.accountKind() != account.Personal {
		sent.failure = failure
	}
	return sent, unanswered(to.Name, failure)
}

// Attribute turns a server's JSON-RPC error into a fault that names the server,
// for a caller that did not address the server itself. Other errors are unchanged.
func Attribute(server string, err error) error {
	if answer, ok := mcp.AsError(err); ok {
		return fault.Unavailable("Server %s %s%s", server, answer, answer.LinksAsText())
	}
	return err
}

// unanswered tells a caller why a server gave no answer. It is never an
// Unauthenticated fault: a client takes a 401 to be about its own key.
func unanswered(server string, err error) error {
	if errors.Is(err, context.Canceled) {
		return fault.Unavailable("The call to server %s was cancelled", server)
	}
	return fault.Unavailable("%s", contactAt(time.Time{}, err).explain(server))
}
