package alert

import (
	"fmt"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
)

// ending is what is said of an incident that is over.
type ending struct {
	resolution channel.Resolution
	text       string
}

// recovered is only for a run that works again or has succeeded.
func recovered(text string) ending {
	return ending{resolution: channel.ResolutionRecovered, text: text}
}

func closed(why string) ending {
	return ending{resolution: channel.ResolutionClosed, text: sentence("Closed", why)}
}

// closeEnded ends the incidents that are over after a change.
func (l *incidentList) closeEnded(c fleet.Change) {
	var open []incident
	for _, in := range l.Open {
		if !in.overAfter(c) {
			open = append(open, in)
			continue
		}
		l.changed = true
		end := in.ending(c)
		if r, _ := l.rules.find(in.RuleID); l.owes(r, in, end, c.At) {
			l.fire(r, &in)
		}
		l.announceEnd(in, end, c.At)
		// Any later change of a run that still waits or loops would raise these anew.
		if c.Kind == fleet.ChangeDismissed && (in.Trouble == waiting || in.Trouble == looping) {
			open = append(open, incident{RuleID: in.RuleID, Trouble: in.Trouble, Subject: in.Subject, Since: in.Since, Dismissed: true})
		}
	}
	l.Open = open
}

// owes reports whether an incident's held alert must go out before it ends:
// its time had come, or it is a failure that the run did not recover from.
func (l *incidentList) owes(r Rule, in incident, end ending, at time.Time) bool {
	switch {
	case !in.holding() || in.announced() || r.Muted(at) || r.Muted(l.now()) || !l.wanted(r, in):
		return false
	case in.Trouble.isWait() && r.Kind().ForPeople:
		return false // it would call a person to a wait that is over
	case r.Condition == OnAnyStatus && r.Kind().Pages:
		return false // the new state is paged anyway, and three alerts a rule would not fit in a write
	}
	return !in.NotBefore.After(at) || (in.Trouble == failed && end.resolution == channel.ResolutionClosed)
}

// announceEnd tells the end of an incident to whoever was told of it, even if
// the rule has since been muted or disabled, or a pager would go on ringing.
func (l *incidentList) announceEnd(in incident, end ending, at time.Time) {
	r, _ := l.rules.find(in.RuleID)
	if !in.announced() || !r.sendsEnd(in.Trouble) {
		return
	}
	a := l.alert(channel.Recovered, end.text, at)
	a.Resolution, a.Since, a.Incidents = end.resolution, in.Since, in.Keys
	l.queue(r, delivery.Delivery{Alert: a, Firings: in.Firings})
}

// sendsEnd is false where the reader knows already: a person who has just
// answered a wait, and anyone who is told of the new state anyway.
func (r Rule) sendsEnd(t trouble) bool {
	if r.Condition == OnAnyStatus {
		return r.Kind().Pages
	}
	return t != overBudget && (!t.isWait() || !r.Kind().ForPeople)
}

// overAfter reports whether a change ends the incident.
func (in incident) overAfter(c fleet.Change) bool {
	switch {
	case in.Trouble == overBudget:
		return false // what is spent stays spent
	case c.Kind == fleet.ChangeAbandoned || c.Kind == fleet.ChangeDismissed:
		return true
	case in.Trouble == failed && c.State.Health() != fleet.Done:
		// A run that ends by saying that it failed stays an incident. And an error
		// that comes over and over makes the run look looping, not well.
		return c.Health != fleet.Failed && c.Health != fleet.Looping
	case c.Ended:
		return true
	}
	switch in.Trouble {
	case silent:
		return c.Kind == fleet.ChangeHeard && (c.Watch.Name == "" || c.Watch.Name == in.RuleID)
	case waiting:
		return c.Health != fleet.Waiting || string(c.WaitReason) != in.Subject || len(c.OpenQuestions) > 0
	case asking:
		return len(c.OpenQuestions) == 0
	case looping:
		return c.Health == fleet.Working || c.Health == fleet.Waiting
	case stopIgnored:
		return !c.StopInForce
	}
	return false
}

var workingAgain = map[trouble]string{
	silent:  "Reporting again",
	failed:  "No longer failing",
	waiting: "No longer waiting",
	asking:  "No longer waiting",
	looping: "No longer looping",
}

// ending says how a change ended the incident.
func (in incident) ending(c fleet.Change) ending {
	switch {
	case c.Kind == fleet.ChangeAbandoned || c.Kind == fleet.ChangeDismissed:
		return closed(c.Message)
	case c.RunID == "":
		return endOfMissedRun(c)
	case in.Trouble == stopIgnored && !c.Ended:
		return closed("the stop was cancelled")
	case c.Author != "":
		return closed(fmt.Sprintf("%s set the run's status to '%s'", c.Author, c.State))
	case c.Ended:
		return in.endOfRun(c)
	case in.Trouble == silent && (c.Watch.Name != "" || !c.LastSeen.After(in.Since)):
		return closed("its interval or this rule was changed")
	case c.Health == fleet.Working:
		return recovered(workingAgain[in.Trouble])
	case c.Health == fleet.Failed:
		return closed("the run has failed")
	case c.Health == fleet.Waiting && in.Trouble.isWait():
		return closed("the run now waits for something else")
	}
	return closed(fmt.Sprintf("the run is now %s", c.Health))
}

func (in incident) endOfRun(c fleet.Change) ending {
	succeeded := c.Outcome == fleet.OutcomeSucceeded && c.State != fleet.Offline
	switch {
	case succeeded && in.Trouble == stopIgnored:
		return closed("the run finished anyway")
	case succeeded:
		return recovered(fmt.Sprintf("The run has ended in the state '%s'", c.State))
	case c.Outcome == fleet.OutcomeFailed:
		return closed(fmt.Sprintf("the run has failed, and ended in the state '%s'", c.State))
	}
	return closed(fmt.Sprintf("the run has ended in the state '%s'", c.State))
}

func endOfMissedRun(c fleet.Change) ending {
	switch {
	case c.LastSeen.IsZero():
		return closed(c.Message) // nothing was heard: the schedule was changed
	case c.Health == fleet.Working || c.Health == fleet.Done:
		return recovered(sentence("No longer overdue", c.Message))
	}
	return closed(fmt.Sprintf("no longer overdue, but the agent's health is '%s'", c.Health))
}
