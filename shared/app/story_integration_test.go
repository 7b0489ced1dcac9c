//go:build integration

package app_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/infra/awstest"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/alert/channel/ses"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/dynamo"
)

// On the table that template.yaml declares, an agent reports, falls silent and comes back.
func TestIntegrationTheStoryOnDynamoDBAndSES(t *testing.T) {
	const sender = "story@example.com"
	stack := awstest.NewStack(t)
	mail := sesv2.NewFromConfig(stack.Config)
	p := apptest.Start(t, func(o *app.Options) {
		o.Table, o.Mailer = apptest.Must(dynamo.Open(t.Context(), stack.Config, stack.Table)), ses.New(mail, sender)
	})
	agentsMainJob(t, p, "2025-06-18")

	webhook := channeltest.New(t, "generic")
	p.Do(p.Admin, "POST /alerts", `{"name":"rule","channel_type":"generic","condition":"agent_silent","webhook_url":"`+webhook.URL+`"}`).Expect(http.StatusCreated)
	rule := apptest.Decode[rest.Rule](p.Do(p.Admin, "POST /alerts", `{"name":"mail","condition":"agent_silent","channel_type":"email","recipient":"ops@example.com"}`))
	p.Do(p.Admin, "POST /alerts/"+rule.ID+"/test", nil).Expect(http.StatusOK, `"delivered":false`, "not verified")
	apptest.Must(mail.CreateEmailIdentity(t.Context(), &sesv2.CreateEmailIdentityInput{EmailIdentity: new(sender)}))

	id := p.Register("nightly")
	p.Status(id, "", fleet.Running, "")
	p.Advance(5 * time.Minute)
	p.Status(id, "", fleet.Completed, "")
	p.Advance(time.Minute)
	var received, history []string
	for _, body := range channeltest.Bodies[struct{ Condition string }](t, webhook) {
		received = append(received, body.Condition)
	}
	for _, delivery := range apptest.Get[[]rest.Delivery](p, "/alerts/history") {
		history = append(history, fmt.Sprint(delivery.Condition, " ", delivery.Status))
	}
	if !slices.Equal(received, []string{"agent_silent", "agent_recovered"}) {
		t.Errorf("the webhook received %q", received)
	}
	if !slices.Equal(history, []string{"agent_recovered sent", "agent_recovered sent", "agent_silent sent", "agent_silent sent"}) {
		t.Errorf("the history of both rules is %q", history)
	}
}
