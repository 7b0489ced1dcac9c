package alert

import (
	"context"
	"fmt"
	"maps"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// window remembers, for one error of one agent, when each rule last sent it.
// It spans runs, so that a job which fails every minute is one alert.
type window struct {
	byRule  map[string]lastSent
	item    table.Item
	changed bool
}

type lastSent struct {
	At      time.Time `json:"at"`
	AlertID string    `json:"alert"`
	RunID   string    `json:"run"`
	Repeats int       `json:"repeats,omitempty"`
}

func (l *incidentList) window(ctx context.Context, fingerprint string) (*window, error) {
	if l.windows[fingerprint] == nil {
		byRule, item, err := table.Load[map[string]lastSent](ctx, l.table, windowKey(l.workspace, l.AgentID, fingerprint))
		if err != nil {
			return nil, fmt.Errorf("read repeats: %w", err)
		}
		w := &window{byRule: map[string]lastSent{}, item: item}
		maps.Copy(w.byRule, byRule)
		l.windows[fingerprint] = w
	}
	return l.windows[fingerprint], nil
}

// shutUntil is when the rule may send the error again, or zero if it may at t.
func (w *window) shutUntil(r Rule, t time.Time) time.Time {
	if end := w.byRule[r.ID].At.Add(r.minutes()); r.SilenceMinutes > 0 && t.Before(end) {
		return end
	}
	return time.Time{}
}

func (w *window) note(r Rule, last lastSent) {
	if r.SilenceMinutes > 0 {
		w.byRule[r.ID], w.changed = last, true
	}
}

func (w *window) put(now time.Time) table.Op {
	w.item.Expires = now.Add(2 * maxWait)
	return table.Put(w.item.With(w.byRule))
}

// raiseError sends an error or counts it as a repeat. One that leaves the run
// failed is an incident; a warning, or news of an error long past, is not.
func (l *incidentList) raiseError(ctx context.Context, r Rule, c fleet.Change) error {
	event := OnErrored
	if c.Severity == fleet.SeverityWarning {
		event = OnWarning
	} else if c.Kind == fleet.ChangeStatus {
		event = Condition("agent_" + c.State)
	}
	a := l.alert(event, c.Message, c.At)
	a.Severity = string(c.Severity)
	// An error that has grown worse is not a repeat.
	subject := c.Fingerprint + " " + a.Severity
	w, err := l.window(ctx, subject)
	if err != nil {
		return err
	}
	last, shut := w.byRule[r.ID], w.shutUntil(r, c.At)
	if !shut.IsZero() {
		l.count(r, w)
	}
	if event == OnWarning || (c.Health != fleet.Failed && c.Health != fleet.Looping) {
		a.Repeats = last.Repeats
		if shut.IsZero() && !r.Muted(l.now()) {
			w.note(r, lastSent{At: c.At, AlertID: l.queue(r, delivery.Delivery{Alert: a}), RunID: l.RunID})
		}
		return nil
	}
	in := l.find(r.ID, failed)
	switch {
	case in == nil:
		in = l.raise(r, failed, subject, a, c.At)
	case !shut.IsZero() && (in.announced() || in.holding()):
		return nil
	}
	// A repeat is still held: if the last alert was a recovery and the run stays
	// failed, the end of the window must put that right.
	a.Since = in.Since
	in.Subject, in.Held, in.NotBefore, in.Counted, l.changed = subject, a, c.At, !shut.IsZero(), true
	if in.Counted {
		in.NotBefore = shut
	}
	return nil
}

func (l *incidentList) count(r Rule, w *window) {
	last := w.byRule[r.ID]
	last.Repeats++
	w.note(r, last)
	l.ops = append(l.ops, l.Deliveries.SetRepeats(l.workspace, r.ID, last.AlertID, last.Repeats))
}

// releaseError sends a held error, unless another run's alert says the same.
func (l *incidentList) releaseError(ctx context.Context, r Rule, in *incident, at time.Time) error {
	w, err := l.window(ctx, in.Subject)
	if err != nil {
		return err
	}
	last := w.byRule[r.ID]
	if in.Counted && last.RunID != l.RunID {
		other, _, err := table.Load[runIncidents](ctx, l.table, runKey(l.workspace, l.AgentID, last.RunID))
		if err != nil {
			return fmt.Errorf("read incidents: %w", err)
		}
		if open := other.find(r.ID, failed); open != nil && open.announced() {
			in.Held = channel.Alert{}
			return nil
		}
	}
	if shut := w.shutUntil(r, at); !shut.IsZero() {
		in.NotBefore, in.Counted = shut, true
		return nil
	}
	in.Held.Repeats = last.Repeats
	w.note(r, lastSent{At: at, AlertID: l.fire(r, in), RunID: l.RunID})
	return nil
}
