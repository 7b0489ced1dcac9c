package alert

import (
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/ask"
	"perch/shared/base/text"
	"perch/shared/fleet"
)

// listedQuestionChars is how much of each question an alert about several has.
const listedQuestionChars = 200

// matchQuestions holds an alert for the open questions that a rule has not told of.
// They share one incident, so that a run with many costs a write no more than one does.
func (l *incidentList) matchQuestions(ctx context.Context, r Rule, c fleet.Change) error {
	in := l.find(r.ID, asking)
	if in == nil && !c.OpensQuestion() && c.Kind != fleet.ChangeRecheck {
		return nil // a person has dismissed the run
	}
	if in == nil {
		in = l.raise(r, asking, "", channel.Alert{Since: c.OpenQuestions[0].Since}, time.Time{})
	}
	var untold []fleet.OpenQuestion
	var untoldIDs, sentIDs []string
	for _, q := range c.OpenQuestions {
		if slices.Contains(in.SentQuestions, q.ID) {
			sentIDs = append(sentIDs, q.ID)
		} else {
			untold, untoldIDs = append(untold, q), append(untoldIDs, q.ID)
		}
	}
	l.changed = true
	in.SentQuestions, in.HeldQuestions, in.Held = sentIDs, untoldIDs, channel.Alert{}
	if len(untold) == 0 {
		return nil
	}
	texts, err := l.fleet.QuestionTexts(ctx, l.workspace, l.AgentID, untold)
	if err != nil {
		return err
	}
	first := untold[0]
	in.Held = l.alert(OnWaiting, questionsText(first.Reason, texts), c.At)
	in.Held.Since, in.Subject = first.Since, first.ID
	linkToQuestions(&in.Held, untoldIDs)
	in.NotBefore = c.At
	if r.AfterSeconds > 0 {
		in.NotBefore = first.Since.Add(time.Duration(r.AfterSeconds) * time.Second)
	}
	return nil
}

// matchRequest sends a request to the admins. It opens no incident, so it is not for
// a pager, which nothing would resolve. Nor is it for a member's own rule.
func (l *incidentList) matchRequest(c fleet.Change) {
	for _, r := range l.rules {
		if r.Condition != OnWaiting || !l.coveredBy(r) || r.Muted(l.now()) || r.Kind().Pages || r.Personal {
			continue
		}
		a := l.alert(OnWaiting, sentence("Waiting for an admin", c.Message), c.At)
		linkToQuestions(&a, []string{c.QuestionID})
		l.queue(r, delivery.Delivery{Alert: a})
	}
}

func questionsText(reason fleet.WaitReason, texts []string) string {
	switch {
	case len(texts) > 1:
		all := fmt.Sprintf("Waiting for %d answers:", len(texts))
		for _, question := range texts {
			all += "\n• " + text.Chars(text.Squeeze(question), listedQuestionChars)
		}
		return all
	case reason == fleet.WaitPermission:
		return sentence("Waiting for permission", texts[0])
	}
	return sentence("Waiting for an answer", texts[0])
}

// linkToQuestions has an alert lead to where its questions are answered.
func linkToQuestions(a *channel.Alert, ids []string) {
	a.Questions, a.Page = ids, ask.InboxPath
	if len(ids) == 1 {
		a.Page = ask.Path(ids[0])
	}
}
