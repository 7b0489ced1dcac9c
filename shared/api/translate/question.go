package translate

import (
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
)

// QuestionRequest reads a new question. Its Run is what the arguments name.
func QuestionRequest(in v1.NewQuestion) (ask.Request, error) {
	r := ask.Request{
		Kind: ask.KindQuestion, Text: in.Question, Choices: in.Choices, FreeText: in.FreeText,
		Run: fleet.Target{AgentID: in.AgentID, AgentName: in.Agent, RunID: in.RunID},
	}
	if seconds := in.ExpiresInSeconds; seconds != nil {
		if *seconds < 1 || *seconds > int(ask.MaxExpiry.Seconds()) {
			return ask.Request{}, ask.ErrExpiry
		}
		r.ExpiresIn = time.Duration(*seconds) * time.Second
	}
	return r, nil
}

// PromptRequest reads a coding client's prompt.
func PromptRequest(in v1.Prompt) (ask.Request, error) {
	r, err := QuestionRequest(v1.NewQuestion{
		Question: in.Question, Choices: in.Choices, FreeText: in.FreeText,
		Agent: in.Agent, RunID: in.RunID, ExpiresInSeconds: in.ExpiresInSeconds,
	})
	r.Audience, r.Key = ask.OwnerOnly, in.Key
	if in.Tool != "" {
		r.Kind, r.Subject, r.Payload = ask.KindPermission, in.Tool, []byte(in.Details)
	}
	return r, err
}

// Wait reads wait_seconds. More than a request may wait is taken as the most that it may.
func Wait(seconds int) (time.Duration, error) {
	if seconds < 0 {
		return 0, fault.Invalid("wait_seconds", "wait_seconds must not be negative")
	}
	return time.Duration(min(seconds, v1.MaxWaitSeconds)) * time.Second, nil
}

// Question writes a question, with its page on the Perch at publicURL.
func Question(q ask.Question, publicURL string) v1.Question {
	out := v1.Question{
		ID: q.ID, Status: string(q.Status), Answer: v1.Optional(q.Answer), AnsweredBy: v1.Optional(q.AnsweredBy),
		ForRun: q.ForRun, Note: q.Note, Reason: q.Reason,
		Kind: string(q.Kind), Question: q.Text, Choices: q.Choices, FreeText: q.FreeText && len(q.Choices) > 0, Subject: q.Subject,
		AgentID: q.AgentID, AgentName: q.AgentName, RunID: q.RunID, Owner: q.Owner.Email, Repository: q.Origin.Repository,
		CreatedAt: q.CreatedAt, ExpiresAt: q.ExpiresAt, ClosedAt: q.ClosedAt, UsedAt: q.UsedAt, URL: publicURL + ask.Path(q.ID),
	}
	if q.Kind.IsApproval() && q.Status == ask.Answered {
		out.Approved = &q.Approved
	}
	return out
}
