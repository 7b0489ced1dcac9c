package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// spendReserve is the time that spending an approval may take before its call begins.
const spendReserve = 250 * time.Millisecond

// heldCall is a tool call whose verdict is policy.Ask.
type heldCall struct {
	decision policy.Decision
	source   Source
	label    string
	// destination changes whenever the server's name comes to mean another address or program.
	destination string
	// arguments are those that the server would be sent.
	arguments json.RawMessage
	// closedOutput is set if the tool's results reach the client with structured content that has no room for a note.
	closedOutput bool
	// isReadOnly, unless nil, asks the server whether the tool is marked so. If it is, the call is not held.
	isReadOnly func(context.Context) (bool, error)
	// waited, unless nil, is the question that this request has already waited for. It opens no other.
	waited *ask.Question
}

// exactArguments is what an approval is bound to: the arguments as they are
// written, less the spaces between their parts, which no server is sent.
func exactArguments(arguments json.RawMessage) json.RawMessage {
	if len(arguments) == 0 || string(arguments) == "null" {
		return json.RawMessage("{}")
	}
	return mcp.Encode(arguments)
}

// scope is all that an approval is bound to but the run and the arguments.
func (c heldCall) scope(by access.Principal) string {
	return table.Hash(string(c.source), c.decision.Server, c.destination, c.decision.Tool, string(c.decision.Approvers), by.ID, by.Via.KeyID)
}

var sourceNotes = map[Source]string{FromCatalog: ", a public server from the catalog", FromStdio: ", a server on the agent's own machine"}

func (c heldCall) request(by access.Principal, run fleet.CallRun) ask.Request {
	r := ask.Request{
		Kind: ask.KindCall, Run: run.Target, Audience: ask.OwnerOrAdmins, Subject: c.label, Payload: c.arguments, Key: c.scope(by),
		Text: fmt.Sprintf("Call %s on %s%s?", c.decision.Tool, c.decision.Server, sourceNotes[c.source]),
	}
	if c.decision.Approvers == policy.Admins {
		r.Audience = ask.Admins
	}
	if !run.Shared { // which has no end, and is not one agent's
		r.Scope = r.Key
	}
	return r
}

// clearance is how a held call came to be allowed. It is zero if the call needed no approval of its own.
type clearance struct {
	// once is set if the call has used up an approval.
	once bool
	// noted is the approval, if it has a note for the agent.
	noted *ask.Question
}

// approvalFor returns nil if a held call may be made now. Otherwise it asks a
// person, unless that has been done, and returns a *HeldError or the refusal.
func (s *Service) approvalFor(ctx context.Context, by access.Principal, run fleet.CallRun, call heldCall) (clearance, error) {
	request := call.request(by, run)
	q, asked, err := s.Ask.Earlier(ctx, by, request, run.Ref())
	if err != nil {
		return clearance{}, err
	}
	if asked && q.Status == ask.Answered {
		cleared, err := s.useAnswer(ctx, by, call, q)
		if !errors.Is(err, ask.ErrNotSpendable) {
			return cleared, err
		}
		asked, call.waited = false, &q // another call has used it, but it may be for the rest of the run
	}

	standing, err := s.approvedForRun(ctx, by.Workspace, run, request.Scope)
	covered := standing.By != ""
	if covered && asked {
		err = s.withdrawCovered(ctx, by, call, q)
	}
	switch {
	case err != nil:
		return clearance{}, err
	case covered:
		return s.useStanding(ctx, by, call, standing), nil
	case asked:
		return clearance{}, s.heldError(call, q)
	case call.waited != nil:
		return clearance{}, refusalAfter(call.label, *call.waited)
	}

	if call.isReadOnly != nil {
		if readOnly, err := call.isReadOnly(ctx); err != nil || readOnly {
			return clearance{}, err
		}
	}
	q, err = s.Ask.Open(ctx, by, request)
	if err != nil {
		return clearance{}, err
	}
	return clearance{}, s.heldError(call, q)
}

func (s *Service) approvedForRun(ctx context.Context, workspace string, run fleet.CallRun, scope string) (ask.Standing, error) {
	if scope == "" || run.Ref() == (fleet.RunRef{}) {
		return ask.Standing{}, nil
	}
	return s.Ask.ApprovedForRun(ctx, workspace, run.Ref(), scope)
}

// useStanding gives the note of an approval for the run to the first call that it covers, whatever that call's arguments.
func (s *Service) useStanding(ctx context.Context, by access.Principal, call heldCall, standing ask.Standing) clearance {
	if standing.NotedIn == "" {
		return clearance{}
	}
	q, err := s.notedApproval(ctx, by, standing.NotedIn)
	if err != nil || !q.Spendable() {
		return clearance{} // the call is approved all the same
	}
	cleared, _ := s.spend(ctx, by, call, q.ID, q) // another call may just have taken the note
	return cleared
}

// withdrawCovered takes back a call's question, which an approval for its run has made needless.
func (s *Service) withdrawCovered(ctx context.Context, by access.Principal, call heldCall, q ask.Question) error {
	_, err := s.Ask.Withdraw(ctx, by, q.ID, "its tool was approved for the rest of the run")
	if fault.Is(err, fault.KindConflict) { // someone has just answered it, and perhaps with no
		return s.heldError(call, q)
	}
	return err
}

// useAnswer spends an approval, or collects a denial.
func (s *Service) useAnswer(ctx context.Context, by access.Principal, call heldCall, q ask.Question) (clearance, error) {
	if !q.Approved {
		denial, err := s.Ask.Wait(ctx, by, q.ID, 0)
		if err != nil {
			return clearance{}, err
		}
		return clearance{}, refusalAfter(call.label, denial)
	}
	if call.source != FromStdio && !s.hasWholeLimit(ctx) { // perch connect keeps the time of its own calls
		return clearance{}, s.heldError(call, q)
	}
	var noted *ask.Question
	if q.Note != "" {
		var err error
		if noted, err = s.notedApproval(ctx, by, q.ID); err != nil {
			return clearance{}, err
		}
	}
	return s.spend(ctx, by, call, q.ID, noted)
}

// spend uses up an approval for a call. noted is that of clearance.
func (s *Service) spend(ctx context.Context, by access.Principal, call heldCall, id string, noted *ask.Question) (clearance, error) {
	if err := s.Ask.Spend(ctx, by, id); err != nil {
		return clearance{}, err
	}
	// Some clients show their model only a result's structured content.
	if noted != nil && call.closedOutput {
		s.passNote(ctx, *noted)
	}
	return clearance{once: true, noted: noted}, nil
}

// hasWholeLimit reports whether a call that began now would have all of its time.
func (s *Service) hasWholeLimit(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return !bounded || time.Until(deadline) >= spendReserve+s.CallTimeout+recordReserve
}

// isDenial reports whether a question, which may be nil, was answered with no.
func isDenial(q *ask.Question) bool { return q != nil && q.Status == ask.Answered && !q.Approved }

// refusalAfter tells an agent why its call was not made, though its question is closed.
func refusalAfter(label string, q ask.Question) error {
	switch {
	case isDenial(&q):
		return fault.Forbidden("%s denied this call of %s, and it was not made. Do not repeat it, or do the same another way.%s", q.AnsweredBy, label, noteOf(q))
	case q.Status == ask.Expired:
		return fault.Forbidden("Nobody approved this call of %s in time, so it was not made. Take that as a no, and tell your user.", label)
	case q.Status == ask.Withdrawn:
		return fault.Forbidden("This call of %s was not made: its request for approval was withdrawn, because %s.", label, q.Reason)
	}
	return fault.Conflict("This call of %s was not made, as its approval no longer covers it: an identical call has used it, "+
		"or the server, the policy or the run has changed. Calling again asks for a new approval.", label)
}

func noteOf(q ask.Question) string {
	if q.Note == "" {
		return ""
	}
	return " Their note: " + q.Note
}

// awaitAnswer waits if err holds a call for a question that is open, and returns that
// question if it has closed meanwhile. Otherwise it returns the error for the caller.
// The call must then be decided again from its start: anything may have changed.
func (s *Service) awaitAnswer(ctx context.Context, by access.Principal, err error, maySpend func(context.Context) bool) (*ask.Question, error) {
	held, isHeld := errors.AsType[*HeldError](err)
	if !isHeld || held.Approved {
		return nil, err
	}
	q, err := s.Ask.Wait(ctx, by, held.ID, s.HoldWait)
	switch {
	case err != nil:
		return nil, err
	case q.Status == ask.Pending, q.Spendable() && !maySpend(ctx):
		return nil, s.heldError(held.call, q)
	}
	return &q, nil
}

// withdrawOutdated takes back what a caller's run has asked about a tool under
// another policy or address. scope is empty if the tool is no longer held.
func (s *Service) withdrawOutdated(ctx context.Context, by access.Principal, run fleet.CallRun, label, scope string) {
	if len(run.AwaitedApprovals) == 0 {
		return
	}
	if err := s.Ask.WithdrawOutdated(ctx, by, run.AwaitedApprovals, label, scope); err != nil {
		s.Log.WarnContext(ctx, "withdraw outdated requests for approval", "tool", label, "err", err)
	}
}
