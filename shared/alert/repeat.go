package alert

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// window remembers, for one error of one agent, when each rule last sent it.
// It spans runs, so that people hear once a window of a job that fails every minute.
type window struct {
	byRule  map[string]lastSent
	item    table.Item
	changed bool
}

type lastSent struct {
	At      time.Time `json:"at"`
	AlertID string    `json:"alert"`
	Repeats int       `json:"repeats,omitempty"`
	// Fingerprint, in a window of format 1, is the one that its error has now.
	Fingerprint string `json:"fingerprint,omitempty"`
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
		last.Fingerprint = cmp.Or(last.Fingerprint, w.byRule[r.ID].Fingerprint)
		w.byRule[r.ID], w.changed = last, true
	}
}

func (w *window) put(now time.Time) table.Op {
	w.item.Expires = now.Add(2 * maxWait)
	return table.Put(w.item.With(w.byRule))
}

// withFix adds to an alert the known fix of a change's error, if it has either.
// The message makes room for it, so that an alert stays within maxMessageBytes.
func (l *incidentList) withFix(ctx context.Context, a channel.Alert, c fleet.Change) (channel.Alert, error) {
	fix, read := l.fixes[c.Fingerprint]
	if !read && c.Fingerprint != "" {
		var err error
		fix, err = l.fleet.KnownFix(ctx, l.workspace, c.Fingerprint)
		if err != nil {
			return a, err
		}
		l.fixes[c.Fingerprint] = fix
	}
	if fix != "" {
		a.KnownFix = text.Bytes(fix, maxMessageBytes*3/4) // redaction may have lengthened it
		a.Message = text.Bytes(a.Message, maxMessageBytes-len(a.KnownFix))
	}
	return a, nil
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
	a, err := l.withFix(ctx, l.alert(event, c.Message, c.At), c)
	if err != nil {
		return err
	}
	a.Severity = string(c.Severity)
	subject, err := l.subjectOf(ctx, r, c)
	if err != nil {
		return err
	}
	w, err := l.window(ctx, subject)
	if err != nil {
		return err
	}
	shut := w.shutUntil(r, c.At)
	if event == OnWarning || (c.Health != fleet.Failed && c.Health != fleet.Looping) {
		a.Repeats = w.byRule[r.ID].Repeats
		if !shut.IsZero() {
			l.count(r, w)
		} else if !r.Muted(l.now()) {
			w.note(r, lastSent{At: c.At, AlertID: l.queue(r, delivery.Delivery{Alert: a})})
		}
		return nil
	}

	// No run's alert stands for another's. A program gets the first failure of
	// each at once. For people it waits for the end of the window, to be grouped.
	in := l.find(r.ID, failed)
	first := !slices.Contains(l.Alerted, r.ID) && (in == nil || !in.announced())
	notBefore := c.At
	if !shut.IsZero() && (!first || r.Kind().ForPeople) {
		l.count(r, w)
		if in != nil && (in.announced() || in.holding()) {
			return nil
		}
		// If the run is still failed then, a recovery must not be the last word on it.
		notBefore = shut
	}
	if in == nil {
		in = l.raise(r, failed, subject, a, notBefore)
	}
	a.Since = in.Since
	in.Subject, in.Held, in.NotBefore = subject, a, notBefore
	l.changed = true
	return nil
}

func (l *incidentList) count(r Rule, w *window) {
	last := w.byRule[r.ID]
	last.Repeats++
	w.note(r, last)
	op := l.Deliveries.SetRepeats(l.workspace, r.ID, last.AlertID, last.Repeats)
	l.ops = slices.DeleteFunc(l.ops, func(earlier table.Op) bool { return earlier.Item.Key == op.Item.Key })
	l.ops = append(l.ops, op)
}

// releaseError sends a held error, which begins a new window.
func (l *incidentList) releaseError(ctx context.Context, r Rule, in *incident, at time.Time) error {
	w, err := l.window(ctx, in.Subject)
	if err != nil {
		return err
	}
	in.Held.Repeats = w.byRule[r.ID].Repeats
	w.note(r, lastSent{At: at, AlertID: l.fire(r, in)})
	return nil
}
