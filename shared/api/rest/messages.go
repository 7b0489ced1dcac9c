package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

// NewMessage is the body that sends a run a message.
type NewMessage struct {
	RunID string `json:"run_id,omitempty" doc:"May be left out if the agent has one live run"`
	Text  string `json:"text" doc:"At most 8 KiB"`
}

// SentMessage is a message that waits for its run.
type SentMessage struct {
	v1.Message
	RunID  string              `json:"run_id"`
	Status fleet.MessageStatus `json:"status" enum:"waiting" doc:"The run's activity tells what becomes of it"`
}

func (f fleetRoutes) sendMessage(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	Body NewMessage
}) (*reply[SentMessage], error) {
	sent, err := f.fleet.SendMessage(ctx, c, fleet.Message{AgentID: in.ID, RunID: in.Body.RunID, Text: in.Body.Text})
	return answer(SentMessage{Message: translate.Message(sent), RunID: sent.RunID, Status: sent.MessageStatus()}, err)
}
