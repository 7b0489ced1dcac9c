//go:build integration

package otlp_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/api/otlp/otlptest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// exporter is a real coding client, set up to export to an address with a key.
type exporter struct {
	// setup is its name for `perch setup`.
	setup string
	// shell is its tool that runs a command, and arguments the format of that tool's.
	shell, arguments string
	// hasty is set if what it exports as it exits may be lost, or come in any order.
	hasty bool
	// start returns it with the arguments that come before its prompt.
	start func(m *perchtest.Machine, model *modeltest.Model, url, key string) (codingtest.Client, []string)
}

const describedCommand = `{"command":%q,"description":"a command"}`

func exportByEnvironment(m *perchtest.Machine, url, key string, more ...string) {
	m.Env = append(m.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_EXPORTER_OTLP_HEADERS=X-API-Key="+key)
	m.Env = append(m.Env, more...)
}

// exporters send every signal that they have, with all the content that they can.
var exporters = map[string]exporter{
	"claude-code": {
		setup: "claude", shell: "Bash", arguments: describedCommand,
		start: func(m *perchtest.Machine, model *modeltest.Model, url, key string) (codingtest.Client, []string) {
			exportByEnvironment(m, url, key, "CLAUDE_CODE_ENABLE_TELEMETRY=1", "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1",
				"OTEL_TRACES_EXPORTER=otlp", "OTEL_LOGS_EXPORTER=otlp", "OTEL_METRICS_EXPORTER=otlp", "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
				"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=cumulative", "OTEL_LOG_USER_PROMPTS=1", "OTEL_LOG_TOOL_DETAILS=1", "OTEL_LOG_TOOL_CONTENT=1")
			return codingtest.Claude(m, model), []string{"--allowedTools", "Bash", "-p"}
		},
	},
	"codex": {
		setup: "codex", shell: "exec_command", arguments: `{"cmd":%q}`,
		start: func(m *perchtest.Machine, model *modeltest.Model, url, key string) (codingtest.Client, []string) {
			exporter := fmt.Sprintf(`otel.exporter = {otlp-http = {endpoint = "%s/v1/logs", protocol = "binary", headers = {X-API-Key = %q}}}`, url, key)
			return codingtest.Codex(m, model), []string{
				"exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "-s", "danger-full-access", "-c", exporter, "-c", "otel.log_user_prompt = true",
			}
		},
	},
	"gemini-cli": {
		setup: "gemini", shell: "run_shell_command", arguments: describedCommand, hasty: true,
		start: func(m *perchtest.Machine, model *modeltest.Model, url, key string) (codingtest.Client, []string) {
			exportByEnvironment(m, url, key, "GEMINI_TELEMETRY_ENABLED=true", "GEMINI_TELEMETRY_TRACES_ENABLED=true", "GEMINI_TELEMETRY_OTLP_PROTOCOL=http")
			return codingtest.Gemini(m, model.URL), []string{"--yolo", "-p"}
		},
	},
	"copilot-cli": {
		setup: "copilot", shell: "bash", arguments: describedCommand,
		start: func(m *perchtest.Machine, model *modeltest.Model, url, key string) (codingtest.Client, []string) {
			exportByEnvironment(m, url, key, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
			return codingtest.Copilot(m, model.URL), []string{"--allow-all-tools", "--allow-all-paths", "-p"}
		},
	},
	"opencode": {
		setup: "opencode", shell: "bash", arguments: describedCommand, hasty: true,
		start: func(m *perchtest.Machine, model *modeltest.Model, url, key string) (codingtest.Client, []string) {
			exportByEnvironment(m, url, key, "OTEL_BSP_SCHEDULE_DELAY=1")
			m.Write("opencode.json", `{"experimental": {"openTelemetry": true}}`)
			return codingtest.Opencode(m, model.URL), []string{"run"}
		},
	},
}

// script returns the prompt of the script that package otlptest describes. A
// hasty client gets its last reply only once p has the tokens of the others.
func (e exporter) script(model *modeltest.Model, p *apptest.Perch) string {
	caughtUp := func() bool {
		return slices.ContainsFunc(allRuns(p), func(run v1.Run) bool { return hasTokensOf(run.Usage, model.Replies()) })
	}
	wait := func(ctx context.Context) {
		for tries := 0; e.hasty && tries < 600 && ctx.Err() == nil && !caughtUp(); tries++ {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return otlptest.Prompt + " " + model.Script(
		modeltest.Do(e.shell, fmt.Sprintf(e.arguments, "echo "+otlptest.Argument)),
		modeltest.Do(e.shell, fmt.Sprintf(e.arguments, "ls "+otlptest.Argument)),
		modeltest.Step{Text: otlptest.Reply, Before: wait},
	)
}

// Each client's exports go to the Perch that its hooks report to, and to one that has nothing else.
func TestIntegrationClients(t *testing.T) {
	for _, recording := range otlptest.Clients {
		t.Run(recording.Name, func(t *testing.T) {
			codingtest.Isolate(t, func(t *testing.T) {
				hooked, alone := apptest.Start(t, onTheRealClock), apptest.Start(t, onTheRealClock)
				m, model, tp := perchtest.New(t).Use(hooked.URL, hooked.Agent), modeltest.New(t), newTap(t, hooked, alone)
				e := exporters[recording.Name]
				client, arguments := e.start(m, model, tp.URL, hooked.Agent)
				m.Run("setup", e.setup).Expect(0)
				client.Run(append(arguments, e.script(model, alone))...).Expect(0, otlptest.Reply)
				tp.record(t, recording.Name, m.Home, true)
				tp.expectNoComplaint(t)
				perchtest.Eventually(t, "the hooks end the run", func() bool {
					runs := allRuns(hooked)
					return len(runs) > 0 && runs[0].EndedAt != nil
				})

				replies := []int64{model.Replies()}
				if recording.Name == "opencode" {
					// Its hooks do not tell of the request for a title, and it may exit before it has exported its last.
					replies = append(replies, model.Replies()-1)
				}
				checkSession(t, hooked, replies...)
				checkSession(t, alone, replies...)
				expectNoContent(t, alone)
			})
		})
	}
}
