package alert

import (
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// trouble is what an incident is about.
type trouble string

const (
	silent      trouble = "silent"
	failed      trouble = "failed"
	waiting     trouble = "waiting"
	asking      trouble = "asking"
	looping     trouble = "looping"
	stopIgnored trouble = "stop_ignored"
	overBudget  trouble = "over_budget"
)

// isWait reports whether the trouble ends when a person does what its alert asks.
func (t trouble) isWait() bool { return t == waiting || t == asking }

const (
	// maxFirings is how many of a failed run's alerts its recovery answers by name.
	maxFirings = 100
	laneChars  = 8
	// An incidentList with nothing open is kept for its stamp, and for the budgets that have fired.
	keepIdle, keepSpent = 24 * time.Hour, 90 * 24 * time.Hour
)

// incident is one rule's account of one run's trouble, until that ends.
type incident struct {
	RuleID  string    `json:"rule"`
	Trouble trouble   `json:"trouble"`
	Since   time.Time `json:"since"`
	// Subject is the reason for a wait, a budget, or the fingerprint of the latest error.
	Subject string `json:"subject,omitempty"`

	// Held is the alert that goes out at NotBefore, or when the rule's mute ends,
	// unless the trouble is over by then.
	Held      channel.Alert `json:"held,omitzero"`
	NotBefore time.Time     `json:"not_before,omitzero"`
	// StopReason, in format 1, means that the run has yet to be asked to stop.
	StopReason string `json:"stop,omitempty"`
	// Spared means that the run went over budget while the rule stopped no runs.
	Spared bool `json:"spared,omitempty"`
	// Dismissed means that a person has closed the incident. It is kept while the
	// trouble lasts, so that it is not raised again.
	Dismissed bool `json:"dismissed,omitempty"`

	// HeldQuestions are the ids of the open questions that Held tells of, and
	// SentQuestions those that an alert has told of.
	HeldQuestions []string `json:"held_questions,omitempty"`
	SentQuestions []string `json:"sent_questions,omitempty"`

	// Firings and Keys are the ids and the incident keys of what was sent. Only a
	// run that fails in several ways has more than one.
	Firings []string `json:"firings,omitempty"`
	Keys    []string `json:"keys,omitempty"`
}

func (in incident) holding() bool   { return in.Held.Condition != "" }
func (in incident) announced() bool { return len(in.Firings) > 0 }

// runIncidents is what is stored for a run or, with no RunID, for an agent's schedule.
type runIncidents struct {
	AgentID   string       `json:"agent_id"`
	AgentName string       `json:"agent"`
	RunID     string       `json:"run,omitempty"`
	Owner     access.Owner `json:"owner,omitzero"`
	Origin    fleet.Origin `json:"origin,omitzero"`

	Open []incident `json:"open,omitempty"`
	// Alerted names the rules that have sent an alert for a failure of the run.
	Alerted []string `json:"alerted,omitempty"`
	// Lane is that of the run's threads. It is empty in an item of format 1, whose
	// pending deliveries are in threads without one.
	Lane string `json:"lane,omitempty"`
	// Stamp is the time in the latest alert's id. The next is later, even if
	// another worker's clock is behind, and so cannot overtake it.
	Stamp time.Time `json:"stamp,omitzero"`
}

// incidentList gathers a change to one run's incidents and all that must be written with it.
type incidentList struct {
	*Service
	runIncidents
	workspace string
	rules     ruleList
	item      table.Item
	changed   bool
	// agentDeleted marks the alerts that tell of the deletion.
	agentDeleted bool
	// stopWanted has the run stopped, if its budgets call for that.
	stopWanted bool
	windows    map[string]*window
	// fixes has the known fixes that have been read, by fingerprint.
	fixes map[string]string
	// formerFingerprints has format 1's fingerprint of each message, which every rule asks for.
	formerFingerprints map[string]string
	ops                []table.Op
}

func (s *Service) loadIncidents(ctx context.Context, workspace string, key table.Key) (*incidentList, error) {
	rules, items, err := s.read(ctx, workspace, key)
	if err != nil {
		return nil, err
	}
	l := &incidentList{
		Service: s, workspace: workspace, rules: rules, item: items[0],
		windows: map[string]*window{}, fixes: map[string]string{}, formerFingerprints: map[string]string{},
	}
	if l.runIncidents, err = table.Decode[runIncidents](l.item); err != nil {
		return nil, fmt.Errorf("read incidents: %w", err)
	}
	if !l.item.Exists() {
		l.Lane = table.Hash(key.PK)[:laneChars]
	}
	l.forget(func(in incident) bool { return rules.index(in.RuleID) < 0 })
	for i, in := range l.Open {
		if in.StopReason != "" {
			l.Open[i].StopReason = ""
			l.stopWanted, l.changed = true, true
		}
	}
	return l, nil
}

func (l *incidentList) forget(where func(incident) bool) {
	before := len(l.Open)
	l.Open = slices.DeleteFunc(l.Open, where)
	l.changed = l.changed || len(l.Open) < before
}

func (run *runIncidents) find(ruleID string, t trouble) *incident {
	if i := slices.IndexFunc(run.Open, func(in incident) bool { return in.RuleID == ruleID && in.Trouble == t }); i >= 0 {
		return &run.Open[i]
	}
	return nil
}

// raise opens an incident whose alert may go at a time. It returns nil if that
// one is open already.
func (l *incidentList) raise(r Rule, t trouble, subject string, a channel.Alert, at time.Time) *incident {
	if in := l.find(r.ID, t); in != nil && in.Subject == subject {
		return nil
	}
	l.forget(func(in incident) bool { return in.RuleID == r.ID && in.Trouble == t })
	l.Open = append(l.Open, incident{RuleID: r.ID, Trouble: t, Subject: subject, Since: a.Since, Held: a, NotBefore: at})
	l.changed = true
	return &l.Open[len(l.Open)-1]
}

func (l *incidentList) coveredBy(r Rule) bool { return r.covers(l.AgentID, l.AgentName, l.Owner) }

// wanted reports whether a rule, as it now is, would raise an incident.
func (l *incidentList) wanted(r Rule, in incident) bool {
	if !l.coveredBy(r) {
		return false
	}
	switch in.Trouble {
	case silent:
		return r.Condition.Silence()
	case failed:
		return r.wantsError(fleet.Severity(in.Held.Severity))
	case waiting:
		return r.Condition == OnWaiting && r.wantsWait(fleet.WaitReason(in.Subject))
	case asking:
		return r.Condition == OnWaiting
	case looping:
		return r.Condition == OnLooping
	case stopIgnored:
		return r.Condition == OnStopIgnored
	}
	return r.Condition == OnBudget && r.Period == ""
}

// release sends the held alerts that are due by a time.
func (l *incidentList) release(ctx context.Context, by time.Time) error {
	for i := range l.Open {
		in := &l.Open[i]
		r, _ := l.rules.find(in.RuleID)
		if !in.holding() || in.NotBefore.After(by) || r.Muted(by) || r.Muted(l.now()) {
			continue
		}
		l.changed = true
		switch {
		case !l.wanted(r, *in):
			in.Held, in.HeldQuestions = channel.Alert{}, nil
		case in.Trouble == failed:
			if err := l.releaseError(ctx, r, in, by); err != nil {
				return err
			}
		default:
			l.fire(r, in)
		}
	}
	// What was never sent can be raised again, should its rule be changed back.
	l.forget(func(in incident) bool { return !in.holding() && !in.announced() && !in.Dismissed })
	return nil
}

// fire sends an incident's held alert, and returns its id.
func (l *incidentList) fire(r Rule, in *incident) string {
	key := table.Hash(l.item.PK, l.item.SK, r.ID, string(in.Trouble), in.Subject, table.Stamp(in.Since))
	if !slices.Contains(in.Keys, key) {
		if len(in.Keys) == maxFirings {
			key = in.Keys[maxFirings-1] // one that the recovery will resolve
		} else {
			in.Keys = append(in.Keys, key)
		}
	}
	in.Held.Incidents = []string{key}
	id := l.queue(r, delivery.Delivery{Alert: in.Held})
	in.Firings = append(in.Firings[:min(len(in.Firings), maxFirings-1)], id)
	in.Held = channel.Alert{}
	in.SentQuestions, in.HeldQuestions = append(in.SentQuestions, in.HeldQuestions...), nil
	if in.Trouble == failed && !slices.Contains(l.Alerted, r.ID) {
		l.Alerted = append(l.Alerted, r.ID)
	}
	return id
}

// queue makes a delivery pending, and returns its id.
func (l *incidentList) queue(r Rule, d delivery.Delivery) string {
	l.Stamp = l.Stamp.Add(time.Millisecond)
	if l.now().After(l.Stamp) {
		l.Stamp = l.now().UTC()
	}
	d.Alert.ID, d.Alert.AgentDeleted = delivery.NewID(l.Stamp), l.agentDeleted
	d.Thread = delivery.NewThread(l.Lane, table.Hash(l.item.PK, l.item.SK, r.ID))
	l.ops = append(l.ops, l.Deliveries.Enqueue(l.workspace, r.forDelivery(), d))
	l.changed = true
	return d.Alert.ID
}

// timer returns when the run's incidents next need a visit, which is zero if
// never, and whether a mute holds one back.
func (l *incidentList) timer() (next time.Time, muted bool) {
	for _, in := range l.Open {
		r, _ := l.rules.find(in.RuleID)
		at := in.NotBefore
		switch {
		case !in.holding():
			continue
		case r.Muted(l.now()) && r.MutedUntil.After(at):
			at, muted = r.MutedUntil, true
		}
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next, muted
}

// finish returns the whole write, which is empty if nothing changed.
func (l *incidentList) finish() []table.Op {
	for _, w := range l.windows {
		if w.changed {
			l.ops = append(l.ops, w.put(l.now()))
		}
	}
	if l.stopWanted {
		l.ops = append(l.ops, l.stopOp(l.workspace, fleet.RunRef{AgentID: l.AgentID, RunID: l.RunID}))
	}
	if !l.changed {
		return l.ops
	}
	it := table.Item{Key: l.item.Key, Version: l.item.Version}.With(l.runIncidents)
	next, muted := l.timer()
	if !next.IsZero() {
		// The due index keeps whole milliseconds, and must not call too early.
		it.Due = table.Due{Queue: delivery.Queue, At: next.Add(time.Millisecond - 1).Truncate(time.Millisecond)}
	}
	if muted {
		it.B = table.Key{PK: mutedPK(l.workspace), SK: table.Hash(it.PK, it.SK)}
	}
	switch {
	case len(l.Open) == 0:
		it.Expires = l.now().Add(keepIdle)
	case next.IsZero() && !slices.ContainsFunc(l.Open, func(in incident) bool { return in.Trouble != overBudget && !in.Dismissed }):
		it.Expires = l.now().Add(keepSpent)
	}
	return append(l.ops, table.Put(it))
}
