//go:build integration

package app_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/infra/awstest"
	"perch/shared/alert/channel/ses"
	"perch/shared/api/rest"
	"perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/dynamo"
)

func TestIntegrationThePythonClientReports(t *testing.T) {
	p := apptest.Start(t)
	for _, mode := range []string{"auto", "legacy"} {
		python := exec.CommandContext(t.Context(), awstest.Need(t, "PERCH_TEST_PYTHON"), "testdata/fleet/client.py", p.URL+"/mcp", mode)
		python.Env, python.Stderr = append(python.Environ(), "PERCH_API_KEY="+p.Agent), t.Output()
		id, err := python.Output()
		if err != nil {
			t.Fatalf("%s: %v", mode, err)
		}
		expectActivity(t, apptest.Get[[]v1.Activity](p, "/agents/"+strings.TrimSpace(string(id))+"/activity"),
			"bye", "Stop requested via MCP: enough", "no rows", "query", "Größe: 12 件")
	}
}

// On the table that template.yaml declares, an agent reports, falls silent and comes back.
func TestIntegrationTheStoryOnDynamoDBAndSES(t *testing.T) {
	const sender = "story@example.com"
	stack := awstest.NewStack(t, "")
	mail := sesv2.NewFromConfig(stack.Config)
	p := apptest.Start(t, func(o *app.Options) {
		o.Table, o.Mailer = apptest.Must(dynamo.Open(t.Context(), stack.Config, stack.Table)), ses.New(mail, sender)
	})
	agentsMainJob(t, p, "2025-06-18")

	_, webhook := alertRuleTo(p, "generic", "agent_silent", "")
	rule := apptest.Decode[rest.Rule](p.Do(p.Admin, "POST /alerts", `{"name":"mail","condition":"agent_silent","channel_type":"email","recipient":"ops@example.com"}`))
	p.Do(p.Admin, "POST /alerts/"+rule.ID+"/test", nil).Expect(http.StatusOK, `"delivered":false`, "not verified")
	apptest.Must(mail.CreateEmailIdentity(t.Context(), &sesv2.CreateEmailIdentityInput{EmailIdentity: new(sender)}))

	id := p.Register("nightly")
	p.Status(id, "", fleet.Running, "")
	p.Advance(5 * time.Minute)
	expectAlerts(p, webhook, "agent_silent")
	p.Status(id, "", fleet.Completed, "")
	p.Advance(time.Minute)
	expectAlerts(p, webhook, "agent_silent", "agent_recovered")
	playREST(t, p, []restStep{{"GET /alerts/history", ``, 200, `[
		{"condition":"agent_recovered","delivery_status":"sent"}, {"condition":"agent_recovered","delivery_status":"sent"},
		{"condition":"agent_silent","delivery_status":"sent"}, {"condition":"agent_silent","delivery_status":"sent"}]`}})
}
