package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// CallRun is the run that a gateway call belongs to, and whether a stop refuses the call.
type CallRun struct {
	// Target is where the call is to be recorded.
	Target Target
	// Refusal is nil if the call may go ahead.
	Refusal error
	// Stopped says that it is Target's own stop that refuses the call.
	Stopped bool
	// Shared is set for the run that takes all of a credential's calls that belong to no other.
	Shared bool
	// Term is that of the run's Asking. AwaitedApprovals has the ids of its open questions that are approved or denied.
	Term             string
	AwaitedApprovals []string
}

// Ref names the run. It may be zero if the run has yet to begin.
func (c CallRun) Ref() RunRef {
	if c.Target.AgentID == "" || c.Target.RunID == "" {
		return RunRef{}
	}
	return RunRef{AgentID: c.Target.AgentID, RunID: c.Target.RunID}
}

// RunOfCall decides, for every path, which run a call belongs to and whether a
// stop refuses it. named is what the call's arguments give. It reads
// consistently, so it refuses any call that begins after a stop has returned.
func (s *Service) RunOfCall(ctx context.Context, by access.Principal, from Sender, named Target) (CallRun, error) {
	known, err := s.loadSession(ctx, by.Workspace, from.Session)
	if err != nil {
		return CallRun{}, err
	}
	call, err := s.runOfCall(ctx, by, from, known, named)
	if fault.Is(err, fault.KindNotFound) && named.AgentID == "" { // the session's agent was deleted
		call, err = s.runOfCall(ctx, by, from, session{}, named)
	}
	call.Target.route.gateway = true
	return call, err
}

// PlaceCall returns where to record a call that RunOfCall allowed in an earlier request.
func (s *Service) PlaceCall(ctx context.Context, by access.Principal, from Sender, named Target) (Target, error) {
	if t := from.Target(named); t.AgentName != "" {
		t.route.gateway = true
		return t, nil
	}
	call, err := s.RunOfCall(ctx, by, from, named)
	return call.Target, err
}

// CheckSender refuses a sender whose header or session gives a run with an
// outstanding stop. It is for what changes Perch itself, and goes on no run.
func (s *Service) CheckSender(ctx context.Context, by access.Principal, from Sender) error {
	known, err := s.loadSession(ctx, by.Workspace, from.Session)
	if err != nil {
		return err
	}
	given, err := s.otherRuns(ctx, by, from, known, Target{}, located{})
	for _, other := range given {
		if other.run.StopOutstanding(s.now()) {
			return other.run.errStopped()
		}
	}
	return err
}

func (s *Service) runOfCall(ctx context.Context, by access.Principal, from Sender, known session, named Target) (CallRun, error) {
	t := known.complete(from.Target(named))
	t.Session = "" // it has been read, and a call does not move it
	if t.AgentID == "" && t.AgentName == "" && t.RunID == "" {
		return s.runOfUnnamedCall(ctx, by)
	}
	t.AgentName = cmp.Or(t.AgentName, callerName(by))
	found, err := s.locateCall(ctx, by, t)
	if err != nil {
		return CallRun{}, err
	}
	byHeadersAlone := named == (Target{}) && len(known.Runs) == 0 && from.Agent != ""
	if found.run.Stop.InForce() || byHeadersAlone {
		return s.giveCall(found, by, t)
	}
	others, err := s.otherRuns(ctx, by, from, known, named, found)
	if err != nil {
		return CallRun{}, err
	}
	for _, other := range others {
		if other.run.Stop.InForce() && other.run.takesReportsFrom(by) {
			return s.giveCall(other, by, Target{})
		}
	}
	return s.giveCall(found, by, t)
}

// otherRuns reads the runs, beside the one that was found, whose stop binds a
// call: that of its header, that of its session, and any that it may mean by a
// run id with no agent. Usually they are all the one that was found.
func (s *Service) otherRuns(ctx context.Context, by access.Principal, from Sender, known session, named Target, found located) ([]located, error) {
	given := known.complete(Target{})
	targets := []Target{given}
	var bareIDs []string
	switch {
	case from.Run == "":
	case from.Agent != "":
		targets = append(targets, Target{AgentName: strings.TrimSpace(from.Agent), RunID: from.Run})
	case from.Run != given.RunID:
		bareIDs = append(bareIDs, from.Run)
	}
	if named.AgentID == "" && named.RunID != "" && named.RunID != from.Run && named.RunID != given.RunID {
		bareIDs = append(bareIDs, named.RunID)
	}
	for _, id := range bareIDs {
		stopped, err := s.stoppedRunsWithID(ctx, by, id)
		if err != nil {
			return nil, err
		}
		targets = append(targets, stopped...)
	}

	var others []located
	for _, t := range targets {
		if t.RunID == "" || found.is(t) {
			continue
		}
		other, err := s.locateCall(ctx, by, t)
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return nil, err
		}
		others = append(others, other)
	}
	return others, nil
}

// stoppedRunsWithID names the runs of any agent that have an id, were begun by the caller's credential, and have had a stop.
func (s *Service) stoppedRunsWithID(ctx context.Context, by access.Principal, runID string) ([]Target, error) {
	var targets []Target
	for it, err := range table.All(ctx, s.table, table.Query{PK: stoppedPK(by.Workspace, runID)}) {
		if err != nil {
			return nil, err
		}
		stopped, err := table.Decode[stoppedRun](it)
		if err != nil {
			return nil, err
		}
		if stopped.Credential == "" || stopped.Credential == credentialOf(by) {
			targets = append(targets, Target{AgentID: it.SK, RunID: runID})
		}
	}
	return targets, nil
}

// stoppedRun lets a stopped run be found by its id alone. Its sort key is the agent's id.
type stoppedRun struct {
	Credential string `json:"credential,omitempty"`
}

// runOfUnnamedCall places a call that names neither agent nor run.
func (s *Service) runOfUnnamedCall(ctx context.Context, by access.Principal) (CallRun, error) {
	runs, err := s.runsOfCredential(ctx, by)
	if err != nil {
		return CallRun{}, err
	}
	found, t := runs.fallback, Target{AgentName: callerName(by), route: route{fallback: true}}
	switch {
	case len(runs.live) == 1:
		found = runs.live[0]
	case !found.run.item.Exists():
		found, err = s.locateCall(ctx, by, t)
		if err != nil {
			return CallRun{}, err
		}
		if found.run.Stop.InForce() && !found.run.StopOutstanding(s.now()) {
			found, t.RunID = located{}, NewRunID() // a run that has ended or was dismissed holds up no other call
		}
	}
	call, err := s.giveCall(found, by, t)
	call.Shared = len(runs.live) != 1
	switch {
	case err != nil:
		return CallRun{}, err
	case call.Stopped:
		call.Refusal = found.errHoldsUp()
	case runs.holding.run.item.Exists():
		call.Refusal = runs.holding.errHoldsUp()
	}
	return call, nil
}

// callerName is the agent of a call that belongs to no other.
func callerName(by access.Principal) string { return cmp.Or(by.Via.Label, by.Name) }

// is reports whether a target that has a run id names the run that was found.
func (l located) is(t Target) bool {
	sameAgent := t.AgentID == l.agent.ID || (t.AgentID == "" && slices.Contains(l.agent.nameKeys(), nameKey(l.agent.Workspace, t.AgentName)))
	return l.agent.ID != "" && sameAgent && t.RunID == l.run.ID
}

// giveCall gives a call to the run that was found or, if that has yet to begin, to t.
func (s *Service) giveCall(l located, by access.Principal, t Target) (CallRun, error) {
	if !l.run.item.Exists() {
		return CallRun{Target: t}, nil
	}
	if !l.run.takesReportsFrom(by) {
		return CallRun{}, l.run.errOthersRun()
	}
	s.keepAdmitted(l)
	t.route.admitted = s.now()
	call := CallRun{Target: Target{AgentID: l.agent.ID, RunID: l.run.ID, route: t.route}, Term: l.run.Asking.Term}
	for _, q := range l.run.Asking.Open {
		if q.Reason == WaitPermission {
			call.AwaitedApprovals = append(call.AwaitedApprovals, q.ID)
		}
	}
	if l.run.Stop.InForce() {
		call.Refusal, call.Stopped = l.run.errStopped(), true
	}
	return call, nil
}

func (r Run) errStopped() error {
	return fault.Forbidden("This run was stopped by %s: %s. The call was not made, and further calls will be refused. "+
		"Stop working now, and say where you left off", r.Stop.Requester(), r.Stop.Reason)
}

func (l located) errHoldsUp() error {
	run := fmt.Sprintf("the run '%s' of %s", l.run.ID, l.agent.Name)
	return fault.Forbidden("The call was not made. It names no run, and %s, which uses the same key, was stopped by %s: %s. "+
		"If you are that run: Stop working now, and say where you left off. "+
		"If you are another, name your run: pass agent_id and run_id to call_mcp_tool, or send the headers X-Perch-Agent and X-Perch-Run. "+
		"Calls that name no run are refused until the stopped run ends, or a person dismisses it or cancels the stop",
		run, l.run.Stop.Requester(), l.run.Stop.Reason)
}
