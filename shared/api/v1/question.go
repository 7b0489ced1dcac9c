package v1

import "time"

// The statuses of a question.
const (
	QuestionPending   = "pending"
	QuestionAnswered  = "answered"
	QuestionExpired   = "expired"
	QuestionWithdrawn = "withdrawn"
)

// MaxWaitSeconds is the longest that one request waits for an answer.
const MaxWaitSeconds = 20

// NewQuestion is what an agent asks a person.
type NewQuestion struct {
	Question         string   `json:"question"`
	Choices          []string `json:"choices,omitempty" doc:"The answers to pick from; without them, any text"`
	FreeText         bool     `json:"free_text,omitempty" doc:"Also allow an answer that is none of the choices"`
	AgentID          string   `json:"agent_id,omitempty"`
	Agent            string   `json:"agent,omitempty" doc:"The agent's name, in place of agent_id"`
	RunID            string   `json:"run_id,omitempty"`
	WaitSeconds      *int     `json:"wait_seconds,omitempty" doc:"How long to wait for the answer, at most 20"`
	ExpiresInSeconds *int     `json:"expires_in_seconds,omitempty" doc:"Default 3600, at most 7 days"`
}

// Question is a question, a held call, a permission prompt or a request to the admins.
type Question struct {
	ID         string  `json:"id"`
	Status     string  `json:"status" enum:"pending,answered,expired,withdrawn"`
	Answer     *string `json:"answer" doc:"The answer's text, or approved or denied"`
	AnsweredBy *string `json:"answered_by" doc:"A person's address, or the label of an unowned key"`
	Approved   *bool   `json:"approved,omitempty" doc:"Set once a request for approval is answered"`
	ForRun     bool    `json:"for_run,omitempty" doc:"The tool is approved for the rest of the run"`
	Note       string  `json:"note,omitempty"`
	Reason     string  `json:"reason,omitempty" doc:"Why it was withdrawn"`

	Kind     string   `json:"kind" enum:"question,call,permission,server"`
	Question string   `json:"question"`
	Choices  []string `json:"choices,omitempty"`
	FreeText bool     `json:"free_text,omitempty"`
	Subject  string   `json:"subject,omitempty" doc:"The tool or server that is to be approved"`

	AgentID    string `json:"agent_id"`
	AgentName  string `json:"agent_name"`
	RunID      string `json:"run_id"`
	Owner      string `json:"owner,omitempty"`
	Repository string `json:"repository,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	ClosedAt  time.Time `json:"closed_at,omitzero" doc:"When it was answered, expired or was withdrawn"`
	UsedAt    time.Time `json:"used_at,omitzero" doc:"When the approved call ran"`
	URL       string    `json:"url" doc:"The page on which a person answers"`

	Details *QuestionDetails `json:"details,omitempty" doc:"Given by GET /questions/{id} to those who may answer, while it is pending"`
}

// QuestionDetails is a page of the arguments or the command that is to be approved.
type QuestionDetails struct {
	Text       string `json:"text"`
	Page       int    `json:"page"`
	Pages      int    `json:"pages"`
	HasSecrets bool   `json:"has_secrets" doc:"Something in it looks like a secret, which is masked unless reveal is set"`
}

// Answer is a person's answer: Answer to a question, or Approve to anything else.
type Answer struct {
	Answer  string `json:"answer,omitempty"`
	Approve *bool  `json:"approve,omitempty"`
	ForRun  bool   `json:"for_run,omitempty" doc:"Approve this tool for the rest of the run"`
	Note    string `json:"note,omitempty" doc:"For the agent to read"`
}
