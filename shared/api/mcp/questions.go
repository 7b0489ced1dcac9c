package mcp

import (
	"cmp"
	"context"

	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/ask"
	"perch/shared/mcp/tool"
)

type questionTools struct {
	ask       *ask.Service
	publicURL string
}

// QuestionTools are the tools with which an agent asks a person.
func QuestionTools(questions *ask.Service, publicURL string) []Tool {
	q := questionTools{ask: questions, publicURL: publicURL}
	return []Tool{
		define(tool.Spec{
			Name: "ask_person", Idempotent: true,
			Description: "Ask a person on your team, who may answer from a phone. Use it for a decision that is not yours, when nobody is reading your replies. While the status is pending, call get_answer.",
			Example:     `{"question": "Which region should I restore first?", "choices": ["eu-west-1", "us-east-1"]}`,
		}, q.askPerson),
		define(tool.Spec{
			Name: "get_answer", ReadOnly: true,
			Description: "Wait up to 20 s for the answer to a question. Call it again while the status is pending. Expired or withdrawn means no.",
			Example:     `{"id": "…"}`,
		}, q.getAnswer),
	}
}

// questionResult is a question, and what the model is to do about it.
type questionResult struct {
	v1.Question
	Next string `json:"next,omitempty"`
}

func (t questionTools) result(q ask.Question) questionResult {
	out := questionResult{Question: translate.Question(q, t.publicURL)}
	switch {
	case q.Status == ask.Pending:
		out.Next = "Nobody has answered yet. Call get_answer with this id until the status changes."
	case q.Status != ask.Answered:
		out.Next = "There will be no answer. Do not do what you asked about; say where you left off."
	case q.Spendable():
		out.Next = "Make the same call again, with the same arguments."
	}
	return out
}

func (t questionTools) askPerson(ctx context.Context, call Call, in struct {
	Question         string   `json:"question" doc:"Complete in itself: the reader has not seen your work"`
	Choices          []string `json:"choices,omitempty" doc:"Without them, any text is an answer"`
	AgentID          string   `json:"agent_id,omitempty"`
	RunID            string   `json:"run_id,omitempty"`
	WaitSeconds      *int     `json:"wait_seconds,omitempty" doc:"Default and most: 20"`
	ExpiresInSeconds *int     `json:"expires_in_seconds,omitempty" doc:"Default 3600"`
}) (questionResult, error) {
	request, err := translate.QuestionRequest(v1.NewQuestion{
		Question: in.Question, Choices: in.Choices, AgentID: in.AgentID, RunID: in.RunID, ExpiresInSeconds: in.ExpiresInSeconds,
	})
	if err != nil {
		return questionResult{}, err
	}
	wait, err := translate.Wait(*cmp.Or(in.WaitSeconds, new(v1.MaxWaitSeconds)))
	if err != nil {
		return questionResult{}, err
	}
	q, err := t.ask.Ask(ctx, call.Principal, call.sender(), request, wait)
	return t.result(q), err
}

func (t questionTools) getAnswer(ctx context.Context, call Call, in struct {
	ID          string `json:"id"`
	WaitSeconds *int   `json:"wait_seconds,omitempty"`
}) (questionResult, error) {
	wait, err := translate.Wait(*cmp.Or(in.WaitSeconds, new(v1.MaxWaitSeconds)))
	if err != nil {
		return questionResult{}, err
	}
	q, err := t.ask.Wait(ctx, call.Principal, in.ID, wait)
	return t.result(q), err
}
