package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Target says whose report or call this is.
type Target struct {
	// The agent is AgentID, else the one that Session last registered, else the
	// one called AgentName, which a report registers if need be.
	AgentID   string
	AgentName string
	// The run is RunID, else the one that Session was given for this agent, else
	// the sender's most recently active live run of the agent, else a new one.
	RunID   string
	Session string
}

func (t Target) validate() error {
	return fault.First(fault.MaxChars("run_id", t.RunID, MaxName), fault.MaxChars("name", t.AgentName, MaxName))
}

// Sender is what a request says of its sender, apart from its arguments.
type Sender struct {
	// Agent and Run come from the headers X-Perch-Agent and X-Perch-Run, and
	// Session from Mcp-Session-Id. Any may be empty.
	Agent, Run, Session string
	// SentAt comes from X-Perch-Sent-At, and may be zero.
	SentAt time.Time
}

// Target decides whose report or call a request is: its arguments outrank its headers.
func (s Sender) Target(named Target) Target {
	return Target{
		AgentID:   named.AgentID,
		AgentName: cmp.Or(strings.TrimSpace(named.AgentName), strings.TrimSpace(s.Agent)),
		RunID:     cmp.Or(named.RunID, s.Run),
		Session:   s.Session,
	}
}

// OrPrincipal gives a gateway call that names no agent to one named as its caller is.
func (t Target) OrPrincipal(by access.Principal) Target {
	t.AgentName = cmp.Or(t.AgentName, by.Via.Label, by.Name)
	return t
}

// RunOfCall returns the run that a gateway call belongs to, and that run's latest stop request.
func (s *Service) RunOfCall(ctx context.Context, by access.Principal, t Target) (Target, StopRequest, error) {
	t = t.OrPrincipal(by)
	found, err := s.locateCall(ctx, by, t)
	if fault.Is(err, fault.KindNotFound) { // the session's agent was deleted
		t.Session = ""
		found, err = s.locateCall(ctx, by, t)
	}
	if err != nil || !found.run.item.Exists() {
		return t, StopRequest{}, err
	}
	if !found.run.takesReportsFrom(by) {
		return t, StopRequest{}, found.run.errOthersRun()
	}
	return Target{AgentID: found.agent.ID, RunID: found.run.ID}, found.run.Stop, nil
}

// Signal reads, consistently, the stop signal of the run that a tool call from
// t would belong to. It writes nothing.
func (s *Service) Signal(ctx context.Context, by access.Principal, t Target) (Receipt, error) {
	found, err := s.locateCall(ctx, by, t)
	receipt := Receipt{AgentID: found.agent.ID, Stop: found.run.Stop, StopRequested: found.run.Stop.Pending()}
	if found.run.item.Exists() {
		receipt.RunID = found.run.ID
	}
	return receipt, err
}

// locateCall finds nothing, and no error, for an agent that is yet to be registered.
func (s *Service) locateCall(ctx context.Context, by access.Principal, t Target) (found located, err error) {
	t.AgentName = strings.TrimSpace(t.AgentName)
	if err := t.validate(); err != nil {
		return located{}, err
	}
	err = table.Retry(ctx, func() (err error) {
		found, err = s.locate(ctx, by, &Report{Target: t, Kind: KindToolCall}, nil)
		return err
	})
	if err != nil && !errors.Is(err, errUnregistered) {
		return located{}, fmt.Errorf("read stop signal: %w", err)
	}
	return found, nil
}
