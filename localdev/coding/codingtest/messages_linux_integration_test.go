//go:build integration

package codingtest_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"perch/localdev/client"
	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
)

// message sends the latest session a message.
func (r *rig) message(text string) {
	run := r.run()
	apptest.Must(client.Post[rest.SentMessage](r.T.Context(), r.admin, "/agents/"+run.AgentID+"/messages", rest.NewMessage{RunID: run.RunID, Text: text}))
}

// messageStatuses lists what has become of the latest session's messages.
func (r *rig) messageStatuses() string {
	run := r.run()
	var statuses []string
	for _, e := range slices.Backward(apptest.Must(client.List[v1.Activity](r.T.Context(), r.admin, "/agents/"+run.AgentID+"/activity?run_id="+run.RunID))) {
		if e.EventType == fleet.KindMessage {
			statuses = append(statuses, e.Severity)
		}
	}
	return strings.Join(statuses, " ")
}

// lastRequest is the latest request that took a step of a script.
func (r *rig) lastRequest() string {
	for _, request := range slices.Backward(r.model.Requests()) {
		if request.Script != "" {
			return string(request.Body)
		}
	}
	return ""
}

// Each of three messages is as long as one may be, and so takes a hook of its own: those
// before and after a call, and the one that would end the turn, or what a client has in their place.
func TestIntegrationMessagesSteerEachClient(t *testing.T) {
	for name := range drivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			codingtest.Isolate(t, func(t *testing.T) {
				r := newRig(t, name)
				var texts []string
				for _, word := range []string{"north", "south", "round"} {
					texts = append(texts, strings.Repeat(word+" - ", vocab.MaxMessage/8-1)+"the end.")
				}
				// The reply to the model's own report must not bring them a second time.
				reporting := modeltest.Do("post_status", `{"agent_id": "", "state": "running"}`)
				reporting.Before = func(context.Context) {
					for _, text := range texts {
						r.message(text)
					}
				}
				r.begin(reporting, modeltest.Step{}, modeltest.Step{}, modeltest.Step{}).Wait().Expect(0)
				r.expectEnd("succeeded")
				r.eventually("the messages", "delivered delivered delivered", r.messageStatuses)
				request := r.lastRequest()
				for _, text := range texts {
					if n := strings.Count(request, text); n != 1 {
						t.Errorf("the model has the message %.20q %d times", text, n)
					}
				}
				if n := strings.Count(request, `perch-message from=\"`); n != len(texts) {
					t.Errorf("%d messages name their sender", n)
				}
			})
		})
	}
}
