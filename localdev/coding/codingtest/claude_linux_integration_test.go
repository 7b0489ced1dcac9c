//go:build integration

package codingtest_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

// claudeAgent has a subagent play steps.
func claudeAgent(model *modeltest.Model, background bool, steps ...modeltest.Step) modeltest.Step {
	const arguments = `{"description": "Help", "subagent_type": "general-purpose", "run_in_background": %v, "prompt": %q}`
	return modeltest.Do("Agent", fmt.Sprintf(arguments, background, model.Script(steps...)))
}

// expectHealth waits for the latest session's health, with what it waits for.
func (r *rig) expectHealth(want string) {
	r.T.Helper()
	r.eventually("the health", want, func() string {
		run := r.run()
		return strings.TrimSpace(fmt.Sprint(run.Health, " ", run.WaitReason))
	})
}

func (r *rig) await(file string) {
	r.T.Helper()
	perchtest.Eventually(r.T, "the file "+file, func() bool { return r.made(file) })
}

// never is a reply that does not come.
var never = modeltest.Step{Before: func(ctx context.Context) { <-ctx.Done() }}

const waitForGo = "touch began; until [ -e go ]; do sleep 0.05; done"

func TestIntegrationAStopHoldsThroughClaudeCodesOwnPrompts(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "claude")
		r.client.Run("mcp", "list").Expect(0, "perch") // which must be no run

		// When a command and a subagent in the background end, each prompts the session.
		r.Write("wait.sh", waitForGo)
		var eight modeltest.Step
		for i := range 8 {
			eight.Calls = append(eight.Calls, r.shell(fmt.Sprintf("touch late late-%d", i)).Calls...)
		}
		late, stop := r.stopping(eight)
		session := r.begin(slices.Concat([]modeltest.Step{
			modeltest.Do("Bash", `{"command": "sh wait.sh", "run_in_background": true}`),
			claudeAgent(r.model, true, append([]modeltest.Step{r.shell("touch second; sh wait.sh")}, r.attempts()...)...),
			r.shell("until [ -e second ]; do sleep 0.05; done"), late,
		}, r.attempts())...)
		requests := stop()
		r.Write("go", "")
		r.expectStopped(session, requests, 0)

		r.begin(modeltest.Step{Status: http.StatusBadRequest, Text: "Your credit balance is too low"}).Wait()
		r.expectEnd("failed")
		if failure := r.run().Failure; !strings.Contains(failure, "billing_error") {
			t.Errorf("the run failed with %q", failure)
		}
	})
}

// overBudget shows that the turn ends at the first hook after a budget's stop.
func (r *rig) overBudget(limit string, amount float64) {
	rule := map[string]any{"name": "budget", "condition": "budget_exceeded", limit: amount, "stop_run": true, "channel_type": "generic", "webhook_url": apptest.Down(r.T)}
	apptest.Must(client.Post[struct{}](r.T.Context(), r.admin, "/alerts", rule))
	steps := r.attempts()
	stopped := make(chan struct{})
	steps[0].Before = func(ctx context.Context) {
		select {
		case <-stopped:
		case <-ctx.Done():
		}
	}
	session := r.begin(append([]modeltest.Step{r.shell("echo hello")}, steps...)...)
	perchtest.Eventually(r.T, "the budget's stop", func() bool { return r.run().StopStatus != "" })
	requests := len(r.model.Requests())
	close(stopped)
	session.Wait()
	if following := len(r.model.Requests()) - requests; r.made("late") || following > 1 {
		r.T.Errorf("%d model calls followed the budget's stop, and a command ran: %v", following, r.made("late"))
	}
	r.expectEnd("stopped")
}

func TestIntegrationABudgetEndsClaudeCodesTurn(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "claude")
		r.Env = append(r.Env, "OTEL_LOGS_EXPORT_INTERVAL=200")
		r.overBudget("max_cost_usd", 0.001)
	})
}

func TestIntegrationClaudeCodeAtATerminal(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "claude")
		r.skipClaudesWelcome()
		r.sessions++
		terminal := r.client.Open("--permission-mode", "default", "--allowedTools", "Bash(sh wait.sh)")
		r.expectHealth("waiting turn")
		terminal.Await("for shortcuts")

		// Esc before the model has said a word leaves nothing in the transcript.
		terminal.Say(r.model.Script(never))
		r.expectHealth("working")
		terminal.Press(codingtest.Esc)
		r.expectHealth("waiting turn")
		terminal.Press(codingtest.ClearLine)

		terminal.Say(r.model.Script(r.shell("touch refused")))
		r.expectHealth("waiting permission")
		terminal.Press(codingtest.Esc)
		r.expectHealth("waiting turn")

		r.Write("wait.sh", waitForGo)
		terminal.Say(r.model.Script(claudeAgent(r.model, true, r.shell("sh wait.sh")), modeltest.Step{Text: "Delegated."}))
		terminal.Await("Delegated.")
		r.await("began")
		terminal.Press("")
		r.expectHealth("working")
		r.Write("go", "")
		r.expectHealth("waiting turn")

		terminal.Say(r.model.Script(r.shell("touch late")))
		r.expectHealth("waiting permission")
		r.stop()
		terminal.Await("Interrupted")
		terminal.Press(codingtest.Enter) // what would have approved it
		r.expectHealth("done")

		terminal.Say(r.model.Script(r.shell("touch lifted")))
		r.expectHealth("waiting permission")
		r.approve(terminal, "lifted")
		r.expectHealth("waiting turn")
		r.expectCalls("sh success", "subagent success", "touch success")
		if r.made("late") || r.made("refused") || len(r.runs()) != 1 || !r.run().Interactive {
			t.Errorf("a refused command ran, or the runs are wrong: %+v", r.runs())
		}
	})
}

// skipClaudesWelcome answers the questions of a first start, in the file that has Perch's server.
func (r *rig) skipClaudesWelcome() {
	const answers = `{"hasCompletedOnboarding": true, "theme": "dark", "customApiKeyResponses": {"approved": ["dummy"]}, "projects": {%q: {"hasTrustDialogAccepted": true}},`
	path := filepath.Join(r.Home, ".claude.json")
	r.Write(path, strings.Replace(string(apptest.Must(os.ReadFile(path))), "{", fmt.Sprintf(answers, r.Project), 1))
}

// approve answers a question until its command has made a file, as a busy client ignores an early key.
func (r *rig) approve(terminal *codingtest.Terminal, file string) {
	r.T.Helper()
	perchtest.Eventually(r.T, "the approved command to make "+file, func() bool {
		terminal.Press(codingtest.Enter)
		time.Sleep(500 * time.Millisecond)
		return r.made(file)
	})
}
