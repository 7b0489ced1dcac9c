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

	route route
}

// route is how a request came to its run.
type route struct {
	// tracked is set if a header or a session gave the run, and so will for its calls.
	tracked bool
	// gateway is set for a call that Perch authorized, and fallback if that named
	// nothing and went to the agent that is named as its caller is.
	gateway, fallback bool
	// admitted, unless zero, is when RunOfCall read the run.
	admitted time.Time
}

// bare is the target without how it was reached.
func (t Target) bare() Target {
	t.route = route{}
	return t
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
	t := Target{
		AgentID:   named.AgentID,
		AgentName: cmp.Or(strings.TrimSpace(named.AgentName), strings.TrimSpace(s.Agent)),
		RunID:     cmp.Or(named.RunID, s.Run),
		Session:   s.Session,
	}
	if s.Run != "" {
		t.route.tracked = t.RunID == s.Run
	} else {
		t.route.tracked = s.Agent != ""
	}
	return t
}

// Signal reads, consistently, the stop signal of the run that a tool call from
// t would belong to. It writes nothing, and takes one table call if t names the
// agent and a run that exists.
func (s *Service) Signal(ctx context.Context, by access.Principal, t Target) (Receipt, error) {
	found, err := s.locateCall(ctx, by, t)
	if !found.run.item.Exists() {
		return Receipt{AgentID: found.agent.ID}, err
	}
	receipt := Receipt{AgentID: found.agent.ID, RunID: found.run.ID, StopRequested: found.run.Stop.Pending()}
	return receipt.withSignalOf(found.run.Run, by, s.now()), nil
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
