//go:build integration

package otlp_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

func TestIntegrationPythonSDKExports(t *testing.T) {
	python, bot := os.Getenv("PERCH_TEST_OTEL_PYTHON"), apptest.Must(filepath.Abs("testdata/bot.py"))
	if python == "" {
		t.Fatal("PERCH_TEST_OTEL_PYTHON is not set; source .ci/env.sh")
	}
	for agent, compression := range map[string]string{"support-bot": "none", "night shift": "gzip"} {
		t.Run(agent, func(t *testing.T) {
			p := apptest.Start(t, func(o *app.Options) { o.Now = time.Now })
			m := perchtest.New(t).Use(p.URL, p.Agent)
			m.Env = append(m.Env, "OTEL_SERVICE_NAME=support-bot", "OTEL_EXPORTER_OTLP_ENDPOINT="+p.URL,
				"OTEL_EXPORTER_OTLP_HEADERS=X-API-Key="+p.Agent, "OTEL_EXPORTER_OTLP_COMPRESSION="+compression)
			cmd := exec.Command(python, bot)
			if cmd.Env = m.Env; agent == "night shift" {
				cmd = m.Command("run", "--name", agent, "--", python, bot)
			}
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			path, run := onlyRun(p, agent)
			if run.State != fleet.Completed || run.Usage != (v1.Usage{InputTokens: 120, OutputTokens: 8, CostUSD: 0.25}) {
				t.Errorf("got %+v: %s", run, output)
			}
			p.Do(p.Admin, "GET "+path+"/tool-calls", nil).Expect(200, `"tool_name":"lookup"`, "no such order")
		})
	}
}
