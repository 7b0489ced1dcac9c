package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// attentionLasts is how long a run may go unheard and still need attention,
// unless it is its agent's latest.
const attentionLasts = 24 * time.Hour

// Dismissal says that a person has seen a run's trouble. It lapses when that
// trouble ends or another begins.
type Dismissal struct {
	Of Attention `json:"of"`
	By string    `json:"by"`
	At time.Time `json:"at"`
}

// trouble is what would call for a person in a run of that health.
func (r Run) trouble(health Health) Attention {
	switch {
	case health == Failed, health == Looping, health == Silent:
		return Attention(health)
	case r.Live() && r.Stop.Status == StopExpired:
		return StopIgnored
	case health == Waiting && r.WaitReason != WaitTurn:
		return Attention(Waiting)
	}
	return ""
}

// attention decides whether a run of that health needs a person, and why.
func (r Run) attention(health Health) Attention {
	trouble := r.trouble(health)
	if trouble == r.Dismissal.Of || r.Superseded || r.Internal.AgedOut {
		return ""
	}
	return trouble
}

// agesAt is when the run stops needing attention, if another has been heard since.
func (r Run) agesAt() time.Time {
	if r.Abandoned {
		return r.LastSeen
	}
	return r.unheardFor(attentionLasts)
}

// aged reports whether only being its agent's latest run can keep the run in need of attention.
func (r Run) aged(now time.Time) bool {
	return r.attention(r.Health(now)) != "" && !now.Before(r.agesAt())
}

// Dismiss takes a run off the list of what needs attention, and closes its
// incidents. A stopped run stays stopped, and no longer holds up its key's
// other calls. With no run id it does that for the agent's missed schedule.
func (s *Service) Dismiss(ctx context.Context, by access.Principal, agentID, runID string) error {
	agent, err := s.Profile(ctx, by.Workspace, agentID)
	if err != nil {
		return err
	}
	if runID == "" {
		return s.dismissMissed(ctx, by, agent)
	}
	err = s.update(ctx, agent, runID, func(e *edit) error {
		if !e.run.DismissableBy(by) {
			return e.run.errNotYours()
		}
		if e.run.attention(e.run.Health(e.now)) == "" && !e.run.StopOutstanding(e.now) {
			return errUnchanged
		}
		e.run.Stop.Dismissed = e.run.Stop.InForce()
		e.dismiss(by.Name)
		event := e.record(Event{Kind: KindStatus, State: e.run.State, Message: "Dismissed", Author: by.Name}, e.arrival())
		e.announce(Change{Kind: ChangeDismissed, Author: by.Name, EventID: event.ID, Preview: dismissedBy(by)})
		e.ops = append(e.ops, by.Audit(e.now, "dismissed", agent.auditSubject(runID)))
		return nil
	})
	if err != nil {
		return fmt.Errorf("dismiss run: %w", err)
	}
	return nil
}

func dismissedBy(by access.Principal) Preview { return Preview{Text: "Dismissed by " + by.Name} }

func (e *edit) dismiss(by string) {
	if trouble := e.run.trouble(e.run.Health(e.now)); trouble != "" {
		e.run.Dismissal = Dismissal{Of: trouble, By: by, At: e.now}
	}
}

// lapseDismissal forgets a dismissal whose trouble is over.
func (e *edit) lapseDismissal() {
	if e.run.trouble(e.run.Health(e.now)) != e.run.Dismissal.Of {
		e.run.Dismissal = Dismissal{}
	}
}

func (s *Service) dismissMissed(ctx context.Context, by access.Principal, agent Agent) error {
	return table.Retry(ctx, func() error {
		watch, item, err := table.Load[scheduleWatch](ctx, s.table, agent.ref().key(scheduleSK))
		if err != nil {
			return err
		}
		if watch.Missed.IsZero() {
			return fault.Invalid("run_id", "run_id is required: this agent has missed no scheduled run")
		}
		watch.Missed = time.Time{}
		dismissed := Change{Kind: ChangeDismissed, Author: by.Name, Preview: dismissedBy(by)}
		return s.table.Write(ctx, watch.put(item, item.Due.At), agent.announce(dismissed, s.now()),
			by.Audit(s.now(), "dismissed the missed schedule of", agent.Name))
	})
}

// MissedSchedules lists up to limit agents whose scheduled run has not come.
func (s *Service) MissedSchedules(ctx context.Context, workspace string, limit int) ([]AgentView, error) {
	found, err := s.table.Query(ctx, table.Query{Index: table.ByB, PK: missedPK(workspace), Reverse: true, Limit: limit})
	if err != nil {
		return nil, fmt.Errorf("list missed schedules: %w", err)
	}
	var missed []AgentView
	for _, it := range found.Items {
		state, err := s.readAgent(ctx, refOf(it.Key))
		if errors.Is(err, errNoAgent) {
			continue
		} else if err != nil {
			return nil, err
		}
		if view := state.view(s.now()); !view.MissedRun.IsZero() {
			missed = append(missed, view)
		}
	}
	return missed, nil
}
