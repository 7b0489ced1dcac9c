package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

// Agent is a name under which runs report, and what was registered with it.
type Agent struct {
	Workspace    string          `json:"workspace"`
	ID           string          `json:"id"`
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	Metadata     json.RawMessage `json:"metadata,omitempty"`
	RegisteredAt time.Time       `json:"registered_at"`
	// ExpectSeconds is the interval between reports of runs that give none, or zero.
	ExpectSeconds int      `json:"expect_seconds,omitempty"`
	Schedule      Schedule `json:"schedule,omitzero"`
	// DeadlineBy and ScheduleBy say who set those two. They are empty for one
	// that is not set, and for one of format 1 until it is first contested.
	DeadlineBy Setter `json:"deadline_by,omitempty"`
	ScheduleBy Setter `json:"schedule_by,omitempty"`
	// Repositories are those whose coding sessions report as this agent: one, or two if it got its remote later.
	Repositories []string `json:"repositories,omitempty"`
}

func (a Agent) ref() ref { return ref{a.Workspace, a.ID} }

// auditSubject names the agent, and one of its runs unless runID is empty.
func (a Agent) auditSubject(runID string) string {
	if runID == "" {
		return a.Name
	}
	return fmt.Sprintf("%s (run %s)", a.Name, runID)
}

// Registration creates an agent or brings it up to date.
type Registration struct {
	Name string
	// Description and Metadata are left as they are if nil.
	Description *string
	Metadata    *json.RawMessage
	Expectation
}

// Register returns the agent of a name, and whether it had to be created. It
// starts no run, and leaves what an admin has set unless an admin registers.
func (s *Service) Register(ctx context.Context, by access.Principal, r Registration) (agent Agent, created bool, err error) {
	name := strings.TrimSpace(r.Name)
	err = fault.First(checkProfile(name, valueOf(r.Description), valueOf(r.Metadata)), checkExpect(r.ExpectSeconds, 1))
	if err != nil {
		return Agent{}, false, err
	}
	agent, created, err = s.register(ctx, by, name, func(a *Agent) {
		if r.Description != nil {
			a.Description = redact.Text(*r.Description)
		}
		if r.Metadata != nil {
			a.Metadata = cleanMetadata(*r.Metadata)
		}
		r.applyTo(a, setterOf(by))
	})
	if err != nil {
		return Agent{}, false, fmt.Errorf("register agent: %w", err)
	}
	return agent, created, nil
}

func checkProfile(name, description string, metadata json.RawMessage) error {
	if name == "" {
		return fault.Invalid("name", "Agent name is required")
	}
	return fault.First(fault.MaxChars("name", name, MaxName), fault.MaxBytes("description", description, MaxText), checkMetadata(metadata))
}

func (s *Service) register(ctx context.Context, by access.Principal, name string, change func(*Agent)) (agent Agent, created bool, err error) {
	err = table.Retry(ctx, func() error {
		holder, nameItem, err := table.Load[named](ctx, s.table, nameKey(by.Workspace, name))
		if err != nil {
			return err
		}
		if created = false; nameItem.Exists() {
			// The agent may have been deleted just now, which the write will find,
			// or a backup may have caught its name alone.
			if agent, err = s.editProfile(ctx, by, ref{by.Workspace, holder.AgentID}, change); !errors.Is(err, errNoAgent) {
				return err
			}
		}
		if checkout, ok := vocab.ParseCheckout(name); ok {
			agent, created, err = s.claimAgent(ctx, by, checkout, nameItem)
			if err == nil {
				agent, err = s.editProfile(ctx, by, agent.ref(), change)
			}
			return err
		}
		created = true
		agent = s.newAgent(by.Workspace, name)
		change(&agent)
		schedule, err := agent.reschedule(s.now())
		if err != nil {
			return err
		}
		return s.table.Write(ctx, append(agent.create(nameItem, summary{}, s.now()), schedule)...)
	})
	return agent, created, err
}

func (s *Service) newAgent(workspace, name string) Agent {
	return Agent{Workspace: workspace, ID: uuid.NewString(), Name: name, RegisteredAt: s.now()}
}

// create stores a new agent. It is in the list at once, and counted by the job.
func (a Agent) create(nameItem table.Item, sum summary, now time.Time) []table.Op {
	sum.AgentID, sum.Name, sum.RegisteredAt, sum.Health = a.ID, a.Name, a.RegisteredAt, cmp.Or(sum.Health, Done)
	return append(a.indexOps(),
		table.Put(nameItem.With(named{a.ID})),
		table.Put(table.Item{Key: a.ref().key(profileSK)}.With(a)),
		sum.put(table.Item{Key: a.ref().key(summarySK)}, a.Workspace),
		a.announce(Change{Kind: ChangeRegistered}, now),
	)
}

// Expect changes when an agent's reports are expected, live runs included.
func (s *Service) Expect(ctx context.Context, by access.Principal, agentID string, x Expectation) (agent Agent, err error) {
	at, err := agentRef(by.Workspace, agentID)
	if err = fault.First(err, checkExpect(x.ExpectSeconds, 0)); err != nil {
		return Agent{}, err
	}
	err = table.Retry(ctx, func() (err error) {
		agent, err = s.editProfile(ctx, by, at, func(a *Agent) { x.applyTo(a, SetByAdmin) })
		return err
	})
	return agent, err
}

// editProfile stores a change, if it makes a difference.
func (s *Service) editProfile(ctx context.Context, by access.Principal, at ref, change func(*Agent)) (Agent, error) {
	was, item, err := s.loadAgent(ctx, at)
	if err != nil {
		return Agent{}, err
	}
	agent, err := s.withSetters(ctx, was)
	if err != nil {
		return Agent{}, err
	}
	change(&agent)
	if reflect.DeepEqual(agent, was) {
		return agent, nil
	}
	now := s.now()
	ops := []table.Op{table.Put(item.With(agent)), agent.announce(Change{Kind: ChangeRegistered}, now)}
	if agent.Schedule != was.Schedule || agent.ExpectSeconds != was.ExpectSeconds {
		audit, err := by.AuditEdit(now, changedExpectation, agent.Name, was.Settings(), agent.Settings())
		if err != nil {
			return Agent{}, err
		}
		ops = append(ops, audit)
	}
	if agent.Schedule != was.Schedule {
		watch, _, err := table.Load[scheduleWatch](ctx, s.table, at.key(scheduleSK))
		if err != nil {
			return Agent{}, err
		}
		schedule, err := agent.reschedule(now)
		if err != nil {
			return Agent{}, err
		}
		ops = append(ops, schedule)
		if !watch.Missed.IsZero() {
			ops = append(ops, agent.announce(Change{Kind: ChangeHeard, Preview: Preview{Text: "The schedule was changed"}}, now))
		}
	}
	if err := s.table.Write(ctx, ops...); err != nil {
		return Agent{}, err
	}
	if agent.ExpectSeconds == was.ExpectSeconds && (agent.DeadlineBy == was.DeadlineBy || agent.DeadlineBy != SetByAdmin) {
		return agent, nil
	}
	follows := func(run Run) bool { return run.Live() && (run.ExpectSeconds == 0 || agent.outranks(run.ExpectSeconds)) }
	return agent, s.updateOpenRuns(ctx, agent, follows, func(e *edit) {
		e.run.ExpectSeconds = 0
		e.run.setDeadline(agent)
		e.visitBy(e.now)
	})
}

func (s *Service) loadAgent(ctx context.Context, at ref) (Agent, table.Item, error) {
	agent, item, err := table.Load[Agent](ctx, s.table, at.key(profileSK))
	if err == nil && !item.Exists() {
		err = errNoAgent
	}
	return agent, item, err
}

// Profile returns what was registered for an agent, without reading its runs.
func (s *Service) Profile(ctx context.Context, workspace, agentID string) (Agent, error) {
	at, err := agentRef(workspace, agentID)
	if err != nil {
		return Agent{}, err
	}
	agent, _, err := s.loadAgent(ctx, at)
	return agent, err
}
