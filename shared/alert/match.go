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
	"perch/shared/base/figure"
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
		if r.Condition.Silence() && r.covers(agent.ID, agent.Name) && (r.Interactive || !run.Interactive) {
			watches = append(watches, fleet.Watch{Name: r.ID, After: cmp.Or(run.ExpectWithin(agent), r.minutes())})
		}
	}
	return watches, err
}

// Effects implements fleet.Observer. A change that matches no rule and ends no
// incident costs one read and no write.
func (s *Service) Effects(ctx context.Context, c fleet.Change) ([]table.Op, error) {
	switch c.Kind {
	case fleet.ChangeRegistered:
		return nil, nil
	case fleet.ChangeDeleted:
		return s.noteDeleted(ctx, c)
	}
	l, err := s.loadIncidents(ctx, c.Workspace, runKey(c.Workspace, c.AgentID, c.RunID))
	if err != nil {
		return nil, err
	}
	l.AgentID, l.AgentName, l.RunID = c.AgentID, c.AgentName, c.RunID
	l.closeWhere(c.At, func(in incident) string { return in.endedBy(c) })
	for _, r := range l.rules {
		if r.covers(c.AgentID, c.AgentName) {
			if err := l.match(ctx, r, c); err != nil {
				return nil, err
			}
		}
	}
	// Timers go by the change's own time: the outbox may hold one that cancels them.
	if err := l.release(ctx, c.At); err != nil {
		return nil, err
	}
	return l.finish(), nil
}

// match raises what one rule has to say about a change.
func (l *incidentList) match(ctx context.Context, r Rule, c fleet.Change) error {
	if c.Severity != "" && r.wantsError(c.Severity) {
		return l.raiseError(ctx, r, c)
	}
	if event := Condition("agent_" + c.State); r.wantsState(event, c) && !r.Muted(l.now()) {
		l.queue(r, delivery.Delivery{Alert: l.alert(event, c.Message, c.At)})
	}
	switch {
	case r.Condition.Silence() && c.Kind == fleet.ChangeQuiet && c.Watch.Name == r.ID:
		a := l.alert(OnSilent, silenceText(c), c.At)
		a.Since = c.LastSeen
		l.raise(r, silent, "", a, c.At)

	case r.Condition.Silence() && c.Kind == fleet.ChangeMissed:
		l.raise(r, silent, "", l.alert(OnSilent, c.Message, c.At), c.At)

	case r.Condition == OnWaiting && c.Health == fleet.Waiting && c.Kind == fleet.ChangeStatus && c.State != fleet.Stopping:
		if !r.PermissionOnly || c.WaitReason == fleet.WaitPermission {
			after := time.Duration(r.AfterSeconds) * time.Second
			l.raise(r, waiting, string(c.WaitReason), l.alert(OnWaiting, waitText(c), c.At), c.At.Add(after))
		}

	case r.Condition == OnLooping && c.Health == fleet.Looping && c.Kind != fleet.ChangeHeard:
		l.raise(r, looping, "", l.alert(OnLooping, loopText(c), c.At), c.At)

	case r.Condition == OnStopIgnored && c.Kind == fleet.ChangeStopIgnored:
		l.raise(r, stopIgnored, "", l.alert(OnStopIgnored, c.Message, c.At), c.At)

	case r.Condition == OnBudget && r.overspend(c.Usage) != "":
		text := r.overspend(c.Usage)
		stop := r.StopRun && !c.Ended
		if stop {
			text += ", and is being asked to stop"
		}
		// A run fires once for each budget, so raising the limit arms the rule again.
		if in := l.raise(r, overBudget, fmt.Sprint(r.MaxCostUSD, " ", r.MaxTokens), l.alert(OnBudget, text, c.At), c.At); in != nil && stop {
			in.StopReason = r.overspend(c.Usage)
		}
	}
	return nil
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

// overspend says how a run is past the rule's budget, or is empty.
func (r Rule) overspend(u fleet.Usage) string {
	// Costs are sums of floats, and must not pass a limit by their rounding alone.
	const rounding = 1e-9
	switch tokens := u.Tokens(); {
	case r.MaxCostUSD > 0 && u.CostUSD > r.MaxCostUSD+rounding:
		return fmt.Sprintf("The run has cost %s, past its budget of %s", figure.ExactDollars(u.CostUSD), figure.ExactDollars(r.MaxCostUSD))
	case r.MaxTokens > 0 && tokens > r.MaxTokens:
		return fmt.Sprintf("The run has used %s tokens, past its budget of %s", figure.Count(tokens), figure.Count(r.MaxTokens))
	}
	return ""
}

func (l *incidentList) alert(event Condition, message string, at time.Time) channel.Alert {
	return channel.Alert{Condition: string(event), AgentID: l.AgentID, AgentName: l.AgentName, RunID: l.RunID, Message: text.Bytes(message, maxMessageBytes), At: at, Since: at}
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

// endedBy returns what to say if a change ends the incident, and otherwise "".
func (in incident) endedBy(c fleet.Change) string {
	var over bool
	var text string
	switch in.Trouble {
	case overBudget:
		return "" // what is spent stays spent
	case silent:
		over, text = c.Kind == fleet.ChangeHeard, "Reporting again"
		if over && c.RunID == "" {
			return sentence("No longer overdue", c.Message)
		} else if over && !c.LastSeen.After(in.Since) {
			return "Closed: its interval or this rule was changed"
		}
	case failed:
		// An error that comes over and over makes the run look looping, not well.
		if c.Kind != fleet.ChangeAbandoned && (c.Health == fleet.Failed || c.Health == fleet.Looping) {
			return ""
		}
		over, text = true, "No longer failing"
	case waiting:
		over, text = c.Health != fleet.Waiting || string(c.WaitReason) != in.Subject, "No longer waiting"
	case looping:
		over, text = c.Health == fleet.Working || c.Health == fleet.Waiting, "No longer looping"
	case stopIgnored:
		over, text = !c.StopInForce, "The stop was cancelled"
	}
	switch {
	case c.Kind == fleet.ChangeAbandoned:
		return sentence("Closed", c.Message)
	case c.Ended:
		return fmt.Sprintf("The run has ended in the state '%s'", c.State)
	case over:
		return text
	}
	return ""
}
