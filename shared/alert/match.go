package alert

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// maxMessageBytes is how much of an agent's text an alert carries. The run's page has it all.
const maxMessageBytes = 16 << 10

// Watches implements fleet.Observer: each silence rule for the run is one watch.
func (s *Service) Watches(ctx context.Context, agent fleet.Agent, run fleet.Run) (watches []fleet.Watch, err error) {
	rules, _, err := s.read(ctx, agent.Workspace)
	for _, r := range rules {
		if r.Condition.Silence() && r.covers(agent.ID, agent.Name, run.Owner) && (r.Interactive || !run.Interactive) {
			watches = append(watches, fleet.Watch{Name: r.ID, After: cmp.Or(run.ExpectWithin(agent), r.minutes())})
		}
	}
	return watches, err
}

// Effects implements fleet.Observer. Changes that match no rule or budget and end no
// incident cost one read and no write.
func (s *Service) Effects(ctx context.Context, changes []fleet.Change) ([]table.Op, error) {
	last := changes[len(changes)-1]
	if last.Kind == fleet.ChangeDeleted {
		ops, err := s.noteDeleted(ctx, last)
		return append(ops, s.queueErasure(last)), err
	}
	l, err := s.loadIncidents(ctx, last.Workspace, runKey(last.Workspace, last.AgentID, last.RunID))
	if err != nil {
		return nil, err
	}
	totals, err := s.addToTotals(ctx, l.rules, changes)
	if err != nil || last.AgentGone {
		return totals, err
	}
	for _, c := range changes {
		if err := l.apply(ctx, c); err != nil {
			return nil, err
		}
	}
	held, err := s.inStoppingBudget(ctx, l.rules, last)
	if err != nil {
		return nil, err
	}
	l.stopWanted = l.stopWanted || held
	return append(l.finish(), totals...), nil
}

// apply ends the incidents that a change ends, and raises those that it begins.
func (l *incidentList) apply(ctx context.Context, c fleet.Change) error {
	l.AgentID, l.AgentName, l.RunID, l.Owner, l.Origin = c.AgentID, c.AgentName, c.RunID, c.Owner, c.Origin
	switch c.Kind {
	case fleet.ChangeRegistered, fleet.ChangeDeleted:
		return nil
	case fleet.ChangeAbandoned, fleet.ChangeDismissed:
		l.closeEnded(c)
		return nil
	case fleet.ChangeRequested:
		l.matchRequest(c)
		return nil
	}
	l.closeEnded(c)
	for _, r := range l.rules {
		if !l.coveredBy(r) {
			continue
		}
		if err := l.match(ctx, r, c); err != nil {
			return err
		}
	}
	// Timers go by the change's own time: the outbox may hold one that cancels them.
	return l.release(ctx, c.At)
}

// match raises what one rule has to say about a change.
func (l *incidentList) match(ctx context.Context, r Rule, c fleet.Change) error {
	if c.Severity != "" && r.wantsError(c.Severity) {
		return l.raiseError(ctx, r, c)
	}
	if event := Condition("agent_" + c.State); r.wantsState(event, c) && !r.Muted(l.now()) {
		a := l.alert(event, c.Message, c.At)
		if c.OpensQuestion() {
			linkToQuestions(&a, []string{c.QuestionID})
		}
		l.queue(r, delivery.Delivery{Alert: a})
	}
	switch {
	case r.Condition.Silence() && c.Kind == fleet.ChangeQuiet && c.Watch.Name == r.ID:
		a := l.alert(OnSilent, silenceText(c), c.At)
		a.Since = c.LastSeen
		l.raise(r, silent, "", a, c.At)

	case r.Condition.Silence() && c.Kind == fleet.ChangeMissed:
		l.raise(r, silent, "", l.alert(OnSilent, c.Message, c.At), c.At)

	case r.Condition == OnWaiting && len(c.OpenQuestions) > 0:
		return l.matchQuestions(ctx, r, c)

	// A wait that outlasts a question began before it, and the question's alert has told of it.
	case r.Condition == OnWaiting && c.Health == fleet.Waiting && c.State != fleet.Stopping && c.QuestionID == "":
		l.matchWait(r, c)

	case r.Condition == OnLooping && c.Health == fleet.Looping && c.Kind != fleet.ChangeHeard:
		a, err := l.withFix(ctx, l.alert(OnLooping, loopText(c), c.At), c)
		if err != nil {
			return err
		}
		l.raise(r, looping, "", a, c.At)

	case r.Condition == OnStopIgnored && c.Kind == fleet.ChangeStopIgnored:
		l.raise(r, stopIgnored, "", l.alert(OnStopIgnored, c.Message, c.At), c.At)

	case r.Condition == OnBudget && r.Period == "":
		l.matchRunBudget(r, c)
	}
	return nil
}

// matchWait holds an alert for a wait that begins, or that is under way when the rules change.
func (l *incidentList) matchWait(r Rule, c fleet.Change) {
	began := c.At
	if c.Kind == fleet.ChangeRecheck {
		began = c.Since
	} else if c.Kind != fleet.ChangeStatus {
		return
	}
	after := time.Duration(r.AfterSeconds) * time.Second
	in := l.find(r.ID, waiting)
	switch {
	case !r.wantsWait(c.WaitReason):
	case in == nil:
		a := l.alert(OnWaiting, waitText(c), c.At)
		a.Since = began
		l.raise(r, waiting, string(c.WaitReason), a, began.Add(after))
	case in.holding() && !in.NotBefore.Equal(in.Since.Add(after)):
		in.NotBefore = in.Since.Add(after)
		l.changed = true
	}
}

func (r Rule) wantsWait(reason fleet.WaitReason) bool {
	return !r.PermissionOnly || reason == fleet.WaitPermission || reason == fleet.WaitAnswer
}

func (r Rule) wantsError(severity fleet.Severity) bool {
	warning := severity == fleet.SeverityWarning
	switch r.Condition {
	case OnError, OnErrored:
		return (!warning || r.MinSeverity != "") && r.severeEnough(severity)
	case OnWarning:
		return (warning || r.MinSeverity != "") && r.severeEnough(severity)
	}
	return r.Condition == OnAnyStatus && r.severeEnough(severity)
}

// wantsState is about changes of state other than to failure, which is an error.
func (r Rule) wantsState(event Condition, c fleet.Change) bool {
	if c.Kind != fleet.ChangeStatus || c.State == c.PreviousState || c.State.Health() == fleet.Failed {
		return false
	}
	var severity fleet.Severity
	if c.State == fleet.Warning {
		severity = fleet.SeverityWarning
	}
	return (r.Condition == OnAnyStatus || (r.Condition == event && event != OnWaiting)) && r.severeEnough(severity)
}

func (l *incidentList) alert(event Condition, message string, at time.Time) channel.Alert {
	return channel.Alert{
		Condition: string(event), Message: text.Bytes(message, maxMessageBytes), At: at, Since: at,
		AgentID: l.AgentID, AgentName: l.AgentName, RunID: l.RunID, Owner: l.Owner.Email,
		Origin: channel.Origin{Client: l.Origin.Client, Host: l.Origin.Host, Repository: l.Origin.Repository, Branch: l.Origin.Branch},
	}
}

func silenceText(c fleet.Change) string {
	quiet := c.Watch.After
	switch {
	case c.At.Sub(c.LastSeen) < quiet:
		return fmt.Sprintf("Agent '%s' is still running past its maximum duration", c.AgentName)
	case quiet%time.Minute != 0:
		return fmt.Sprintf("Agent '%s' has been silent for over %s", c.AgentName, english.Plural(int(quiet.Seconds()), "second", ""))
	}
	return fmt.Sprintf("Agent '%s' has been silent for over %s", c.AgentName, english.Plural(int(quiet.Minutes()), "minute", ""))
}

func waitText(c fleet.Change) string {
	switch {
	case c.WaitReason == fleet.WaitPermission:
		return sentence("Waiting for permission", c.Message)
	case c.WaitReason == fleet.WaitTurn && strings.HasPrefix(c.Message, "Waiting"):
		return c.Message
	case c.WaitReason == fleet.WaitTurn:
		return sentence("Waiting for your next prompt", c.Message)
	case c.State == fleet.Paused:
		return sentence("Paused", c.Message)
	}
	return sentence("Waiting", c.Message)
}

func loopText(c fleet.Change) string {
	if c.Tool != "" {
		return "Making the same tool calls over and over, most recently " + c.Tool
	}
	return sentence("Failing in the same way over and over", c.Message)
}

// sentence puts Perch's words before an agent's, unless those say the same.
func sentence(lead, detail string) string {
	detail = strings.TrimSpace(detail)
	if strings.HasPrefix(strings.ToLower(detail), strings.ToLower(lead)) {
		return detail
	} else if detail == "" {
		return lead
	}
	return lead + ": " + detail
}

// This does not compile if the effects of maxRulesPerRun rules no longer fit in one write.
const _ = uint(fleet.MaxEffects - 2*maxRulesPerRun)
