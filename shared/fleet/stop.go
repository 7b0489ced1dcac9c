package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// maxReason keeps a stop request small enough to live in its run.
const maxReason = 2000

// StopRequest asks a run to stop. Runs that were asked together share its ID.
type StopRequest struct {
	ID string `json:"id"`
	// By is the name of the principal that asked. ByID is its id, unless the
	// request replaced another's, which is not theirs to take back.
	By   string `json:"by"`
	ByID string `json:"by_id,omitempty"`
	// Verified is unset in a request from format 1, which has only an Alias.
	Verified bool `json:"verified,omitempty"`
	// Alias is what the requester called itself. Nothing vouches for it.
	Alias      string     `json:"alias,omitempty"`
	Reason     string     `json:"reason"`
	Status     StopStatus `json:"status"`
	CreatedAt  time.Time  `json:"created"`
	ResolvedAt time.Time  `json:"resolved,omitzero"`
	// Budget is set if a budget made the request, or one that it replaced.
	Budget bool `json:"budget,omitempty"`
	// Clock is the last reading of the run's own clock before the stop, by which a prompt is timed.
	Clock clockReading `json:"clock,omitzero"`
	// Interrupted is the state that "stopping" replaced, until the run says another.
	Interrupted State `json:"interrupted,omitempty"`
	// Forced is set if a refused tool call, and not the agent, acknowledged it.
	Forced bool `json:"forced,omitempty"`
	// Unconfirmed is set from then until the run itself, or a person, says that it has ended.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Dismissed is set once a person has dismissed the stopped run.
	Dismissed bool `json:"dismissed,omitempty"`
	// Finished is set if the run did not stop, and went on to its own end.
	Finished bool `json:"finished,omitempty"`
}

// Requester names who asked, as well as that is known.
func (s StopRequest) Requester() string { return cmp.Or(s.By, s.Alias) }

// Pending reports whether the request awaits an answer.
func (s StopRequest) Pending() bool { return s.Status == StopPending }

// InForce reports whether the run's tool calls are refused, as they are from
// the request until it is cancelled.
func (s StopRequest) InForce() bool { return s.Status != "" && s.Status != StopCancelled }

// Stop says which runs are to stop, and why.
type Stop struct {
	AgentID string
	// RunID is empty to reach every live run.
	RunID  string
	Reason string
	// Alias is kept as the request's Alias.
	Alias string
	// Heading begins the run's status message. It is "Stop requested by" the principal, unless given.
	Heading string
	// Budget says that a budget makes the stop. No prompt lifts such a stop.
	Budget bool
}

// Stoppable reports whether a new stop that names the run would reach it.
func (r Run) Stoppable() bool { return r.MayBeExecuting() && !r.Stop.Pending() }

// StopOutstanding reports whether the run is stopped and, for all that Perch
// knows, still trying to work. A refused call ends a run without its own word,
// so that counts only once the run has been quiet for joinFor. While a stop is
// outstanding, its run's session and credential cannot move on to another run.
func (r Run) StopOutstanding(now time.Time) bool {
	if !r.Stop.InForce() || r.Stop.Dismissed {
		return false
	}
	return r.Live() || (r.Stop.Unconfirmed && r.stillTakesCalls(now))
}

// RequestStop asks runs to stop. Once it returns, Signal shows the stop.
func (s *Service) RequestStop(ctx context.Context, by access.Principal, stop Stop) (StopRequest, error) {
	err := fault.First(fault.MaxChars("reason", stop.Reason, maxReason), fault.MaxChars("requested_by", stop.Alias, MaxName))
	if err != nil {
		return StopRequest{}, err
	}
	request := StopRequest{
		ID: uuid.NewString(), Status: StopPending, CreatedAt: s.now(),
		By: by.Name, ByID: by.ID, Verified: true, Alias: stop.Alias, Budget: stop.Budget,
		Reason: cmp.Or(redact.Text(strings.TrimSpace(stop.Reason)), "Stop requested"),
	}
	message := cmp.Or(stop.Heading, "Stop requested by "+by.Name) + ": " + request.Reason
	agent, runs, err := s.addressed(ctx, by.Workspace, stop.AgentID, stop.RunID)
	if err != nil {
		return StopRequest{}, err
	}
	stoppable := func(run Run) bool {
		if stop.Budget && run.Stop.InForce() && !run.Stop.Budget {
			return true // a prompt could otherwise lift the stop that stands in for the budget's
		}
		return run.Stoppable() && (run.Live() || stop.RunID != "")
	}
	reached, err := s.updateRuns(ctx, agent.Agent, runs, stoppable, func(e *edit) {
		e.putStop(request)
		e.setState(Stopping, message, by.Name, e.arrival())
	}, by.Audit(request.CreatedAt, "requested a stop of", agent.auditSubject(stop.RunID)))
	switch {
	case err != nil:
		return StopRequest{}, fmt.Errorf("request stop: %w", err)
	case len(reached) > 0:
		return request, nil
	case slices.ContainsFunc(runs, func(run Run) bool { return run.Stop.Pending() }):
		return StopRequest{}, fault.Conflict("Agent already has a pending stop request")
	case stop.RunID != "":
		agent.State = runs[0].State
	}
	return StopRequest{}, fault.Conflict("Agent is in '%s' state and cannot be stopped", agent.State)
}

// CancelStop lifts the stop of one run, or of all that have not stopped of
// their own accord. It returns the state that the run went back to.
func (s *Service) CancelStop(ctx context.Context, by access.Principal, agentID, runID string) (State, error) {
	agent, runs, err := s.addressed(ctx, by.Workspace, agentID, runID)
	if err != nil {
		return "", err
	}
	liftable := func(run Run) bool {
		return run.Stop.InForce() && run.StopLiftableBy(by) && (runID != "" || run.Live() || run.Stop.Forced)
	}
	if runID != "" && runs[0].Stop.InForce() && !runs[0].StopLiftableBy(by) {
		return "", runs[0].errNotYours()
	}
	lifted, err := s.updateRuns(ctx, agent.Agent, runs, liftable, func(e *edit) {
		e.liftStop()
		e.setState(e.run.State, "Stop request cancelled", by.Name, e.arrival())
	}, by.Audit(s.now(), "cancelled the stop of", agent.auditSubject(runID)))
	if err != nil {
		return "", fmt.Errorf("cancel stop: %w", err)
	}
	if len(lifted) == 0 {
		return "", fault.NotFound("No pending stop request found")
	}
	return lifted[0].State, nil
}

// LatestStop returns the run with the newest stop request: the one named or, with
// no run id, one of the agent's open runs and its latest hundred.
func (s *Service) LatestStop(ctx context.Context, workspace, agentID, runID string) (RunView, error) {
	agent, runs, err := s.addressed(ctx, workspace, agentID, runID)
	if err != nil {
		return RunView{}, err
	}
	if runID == "" {
		recent, err := s.Runs(ctx, workspace, agentID, paging.Request{Limit: paging.MaxLimit})
		if err != nil {
			return RunView{}, err
		}
		for _, run := range recent.Rows {
			runs = append(runs, run.Run)
		}
	}
	var latest Run
	for _, run := range runs {
		// A request to several runs is pending while any of them has not answered.
		if stop := run.Stop; stop.CreatedAt.After(latest.Stop.CreatedAt) || (stop.Pending() && stop.CreatedAt.Equal(latest.Stop.CreatedAt)) {
			latest = run
		}
	}
	if latest.Stop.ID == "" {
		return RunView{}, fault.NotFound("No stop request found")
	}
	return latest.view(agent.Agent, s.now()), nil
}

// SetStatus reports a status on an agent's behalf, and says so in its message.
func (s *Service) SetStatus(ctx context.Context, by access.Principal, r Report) (Receipt, error) {
	message := "Status manually set to " + string(r.State)
	if note := strings.TrimSpace(r.Message); note != "" {
		message += ": " + note
	}
	r.Kind, r.Message = KindStatus, message
	r.author = by.Name
	return s.Report(ctx, by, r)
}

// setState records a state that Perch set. Unlike a report it is no sign of life.
func (e *edit) setState(state State, message, author string, at time.Time) {
	event := e.record(Event{Kind: KindStatus, State: state, Message: message, Author: author}, at)
	if state != Stopping || e.run.Live() { // a run that has ended may never answer
		e.run.State, e.run.Message = state, event.preview()
	}
	if e.untold() {
		e.announce(Change{Kind: ChangeStatus, Preview: event.preview(), EventID: event.ID, Author: author})
	}
}

// putStop gives the run a stop, which is no easier to lift than one that it replaces.
func (e *edit) putStop(request StopRequest) {
	run := &e.run
	e.endTerm()
	request.Interrupted = run.said()
	if !run.Internal.LatestSent.IsZero() {
		request.Clock = clockReading{At: run.Internal.Latest, Sent: run.Internal.LatestSent}
	}
	if was := run.Stop; was.InForce() {
		request.Budget = request.Budget || was.Budget
		if request.ByID != was.ByID {
			request.ByID = ""
		}
		if !run.MayBeExecuting() { // it has answered, and will not again
			request.Status, request.ResolvedAt = was.Status, was.ResolvedAt
			request.Forced, request.Unconfirmed, request.Finished = was.Forced, was.Unconfirmed, was.Finished
		}
	}
	run.Stop = request
	byID := table.Item{Key: e.agent.ref().stoppedKey(run.ID)}
	e.ops = append(e.ops, table.Overwrite(byID.With(stoppedRun{Credential: run.Internal.Credential.ID})))
}

func (e *edit) liftStop() {
	run := &e.run
	switch {
	case run.State == Stopping:
		run.State = run.said()
	case run.State == Stopped && run.Stop.Forced:
		// Perch ended this run, and so can let it go on.
		run.State = Running
		e.hear()
	}
	if run.State == Stopping {
		run.State = Running
	}
	run.Stop.Status, run.Stop.ResolvedAt, run.Stop.Interrupted = StopCancelled, e.now, ""
	run.Stop.Clock = clockReading{}
}

// obeyStop ends a run whose tool call was refused.
func (e *edit) obeyStop() {
	run := &e.run
	run.LastSeen = later(run.LastSeen, e.now)
	if !run.Live() {
		return
	}
	if run.failing() {
		run.Internal.FailedAt = run.failedAt()
	}
	run.Stop.Status, run.Stop.ResolvedAt, run.Stop.Forced = StopAcknowledged, e.now, true
	run.Stop.Unconfirmed = true
	e.end(*run, e.now, "")
	e.setState(Stopped, "Stopped: its tool calls are refused", "", e.arrival())
}

// expireStop gives up waiting for an answer. The stop stays in force.
func (e *edit) expireStop() {
	stop := &e.run.Stop
	if !stop.Pending() || e.now.Before(stop.CreatedAt.Add(e.config.StopTimeout)) {
		return
	}
	stop.Status, stop.ResolvedAt = StopExpired, e.now
	if !e.run.Live() {
		return // it was only presumed to be executing
	}
	if stop.Budget && e.run.WaitReason == WaitTurn {
		stop.Status = StopAcknowledged // a budget stops idle sessions too, which have nothing to answer
		return
	}
	e.run.Dismissal = Dismissal{}
	text := fmt.Sprintf("The stop that %s requested has had no answer for %s", stop.Requester(), e.config.StopTimeout)
	e.announce(Change{Kind: ChangeStopIgnored, Preview: Preview{Text: text}})
}
