//go:build integration

package connector_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func TestIntegrationClaudeCodeGetsTheLeanListAndLeavesOnlyItsFailedRun(t *testing.T) {
	codingtest.Isolate(t, func(t *testing.T) {
		const billing = "Your credit balance is too low to access the Anthropic API."
		r, model := newRig(t, func(o *app.Options) { o.Now = time.Now }), modeltest.New(t)
		claude := codingtest.Claude(r.Machine, model)
		r.Write(filepath.Join(r.Home, ".claude.json"), fmt.Sprintf(`{"projects":{%q:{"hasTrustDialogAccepted":true}}}`, r.Project))
		r.Run("setup", "claude").Expect(0)
		claude.Run("mcp", "list").Expect(0, "perch", "Connected")

		script := model.Script(modeltest.Do("list_agents", `{}`), modeltest.Step{Status: http.StatusBadRequest, Text: billing})
		claude.Run("-p", script, "--allowedTools", "mcp__perch")
		var runs []v1.Run
		perchtest.Eventually(t, "the session's end", func() bool {
			r.perch.RunJobs("alerts")
			runs = apptest.Get[[]v1.Run](r.perch, "/runs")
			return len(runs) > 0 && runs[0].Outcome == fleet.OutcomeFailed
		})
		if len(runs) != 1 {
			t.Errorf("the runs are %+v", runs)
		}
		overview := webtest.SignIn(t, must(r.perch.Dashboard()), r.perch.Admin).Open("/")
		for _, list := range []string{"#attention", "table.agents"} {
			if text := overview.Find(list).Text(); !strings.Contains(text, "billing") || strings.Contains(text, "Session ended") {
				t.Errorf("%s says %q", list, strings.Join(strings.Fields(text), " "))
			}
		}

		size := 0
		for _, request := range model.Requests() {
			if request.Script == script {
				size = bytesOfPerchsTools(request.Body)
			}
		}
		t.Logf("the model was sent %d bytes of Perch's tools", size)
		if size == 0 || size > leanBytes {
			t.Errorf("that is not from 1 to %d", leanBytes)
		}
	})
}

func bytesOfPerchsTools(request json.RawMessage) (size int) {
	for _, tool := range decode[struct{ Tools []json.RawMessage }](string(request)).Tools {
		if strings.HasPrefix(decode[struct{ Name string }](string(tool)).Name, "mcp__perch__") {
			size += len(tool)
		}
	}
	return size
}
