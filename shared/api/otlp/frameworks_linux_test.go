//go:build integration

package otlp_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/app"
	"perch/shared/app/apptest"
)

// programs has, for each recording, its file in testdata/frameworks and any argument after the prompt.
var programs = map[string][]string{
	"pydantic-ai":             {"with_pydantic_ai.py"},
	"two-instrumentations":    {"with_two_instrumentations.py"},
	"langgraph-openinference": {"with_langgraph_openinference.py"},
	"langgraph-openllmetry":   {"with_langgraph_openllmetry.py"},
	"openai-agents":           {"with_openai_agents.py"},
	"openai-agents-fatal":     {"with_openai_agents.py", "fatal"},
	"vercel":                  {"with_vercel.mjs"},
	"vercel-legacy":           {"with_vercel.mjs", "legacy"},
}

func onTheRealClock(o *app.Options) { o.Now = time.Now }

func required(t *testing.T, variable string) string {
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set: run this test with make integration", variable)
	}
	return value
}

// shopScript returns the prompt of the script that package otlptest describes.
func shopScript(model *modeltest.Model) string {
	order := fmt.Sprintf(`{"order":%q}`, otlptest.Argument)
	question := fmt.Sprintf(`{"input":%q}`, model.Script(modeltest.Step{Text: otlptest.SubagentReply}))
	return otlptest.Prompt + " " + model.Script(
		modeltest.Step{Calls: []modeltest.Call{{Tool: "look_up_order", Arguments: order}, {Tool: "ask_billing", Arguments: question}}},
		modeltest.Do(otlptest.FailingTool, order),
		modeltest.Step{Text: otlptest.Reply},
	)
}

func frameworkCommand(t *testing.T, m *perchtest.Machine, program []string, prompt string) *exec.Cmd {
	if err := os.CopyFS(m.Project, os.DirFS("testdata/frameworks")); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(required(t, "PERCH_TEST_FRAMEWORKS_MODULES"), filepath.Join(m.Project, "node_modules")); err != nil {
		t.Fatal(err)
	}
	interpreter := required(t, "PERCH_TEST_NODE")
	if strings.HasSuffix(program[0], ".py") {
		interpreter = required(t, "PERCH_TEST_FRAMEWORKS_PYTHON")
	}
	cmd := exec.CommandContext(t.Context(), interpreter, append([]string{program[0], prompt}, program[1:]...)...)
	cmd.Dir, cmd.Env = m.Project, m.Env
	return cmd
}

func TestIntegrationFrameworks(t *testing.T) {
	for _, recording := range otlptest.Frameworks {
		t.Run(recording.Name, func(t *testing.T) {
			codingtest.Isolate(t, func(t *testing.T) {
				off, on := apptest.Start(t, onTheRealClock), apptest.Start(t, onTheRealClock)
				keepContent(on)
				m, model, tp := perchtest.New(t), modeltest.New(t), newTap(t, off, on)
				m.Env = append(m.Env, "OPENAI_BASE_URL="+model.URL+"/v1", "OPENAI_API_KEY=dummy",
					"OTEL_SERVICE_NAME="+otlptest.Service, "OTEL_EXPORTER_OTLP_ENDPOINT="+tp.URL, "OTEL_EXPORTER_OTLP_HEADERS=X-API-Key="+off.Agent,
					"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
				output, err := frameworkCommand(t, m, programs[recording.Name], shopScript(model)).CombinedOutput()
				if (err != nil) != recording.Failed || model.Replies() != recording.Replies {
					t.Fatalf("the program ended with %v after %d replies: %s", err, model.Replies(), output)
				}
				tp.record(t, recording.Name, m.Home, false)
				tp.expectNoComplaint(t)
				checkFramework(t, recording, off, on)
			})
		})
	}
}
