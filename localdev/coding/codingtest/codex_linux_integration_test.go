//go:build integration

package codingtest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

func codexAgent(model *modeltest.Model, steps ...modeltest.Step) modeltest.Step {
	return modeltest.Do("spawn_agent", fmt.Sprintf(`{"message": %q}`, model.Script(steps...)))
}

// escalated is a command that Codex asks its person about.
func escalated(command string) modeltest.Step {
	return modeltest.Do("exec_command", fmt.Sprintf(`{"cmd": %q, "sandbox_permissions": "require_escalated", "justification": "May I?"}`, command))
}

// expectEveryToken waits until the latest session has the tokens of all the model's replies.
func (r *rig) expectEveryToken() {
	r.T.Helper()
	n := r.model.Replies()
	r.eventually("the tokens", fmt.Sprint(n*modeltest.InputTokens, n*modeltest.CachedTokens, n*modeltest.OutputTokens), func() string {
		usage := r.run().Usage
		return fmt.Sprint(usage.InputTokens, usage.CacheReadTokens, usage.OutputTokens)
	})
}

func TestIntegrationCodexExecWithSubagents(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "codex")
		r.Write("wait.sh", waitForGo)
		r.begin(
			codexAgent(r.model, modeltest.Do("search_embeddings", `{"query": "refunds"}`), r.shell("touch go")),
			r.shell("sh wait.sh; sleep 1"),
		).Wait().Expect(0)
		r.expectEnd("succeeded")
		r.expectCalls("search_embeddings success", "touch success", "subagent success", "sh success")
		r.expectEveryToken()

		r.client.Run(append(slices.Clone(r.args), "resume", "--last", r.model.Script(r.shell("true")))...).Expect(0)
		r.expectEveryToken()
		r.expectEnd("succeeded")

		spawn, stop := r.stopping(codexAgent(r.model, r.attempts()...))
		session := r.begin(append([]modeltest.Step{spawn}, r.attempts()...)...)
		r.expectStopped(session, stop(), 0)

		r.overBudget("max_tokens", 1000)
	})
}

// openCodex starts Codex at a terminal, in a project that it trusts.
func (r *rig) openCodex(args ...string) *codingtest.Terminal {
	config := filepath.Join(r.Home, ".codex", "config.toml")
	r.Write(config, fmt.Sprintf("%s\n[projects.%q]\ntrust_level = \"trusted\"\n", apptest.Must(os.ReadFile(config)), r.Project))
	r.T.Cleanup(r.endCodexServer)
	r.sessions++
	return r.client.Open(args...)
}

// endCodexServer ends the server that Codex started in the machine's home, and its updater.
func (r *rig) endCodexServer() {
	for _, file := range apptest.Must(filepath.Glob(filepath.Join(r.Home, ".codex", "app-server-daemon", "*.pid"))) {
		var server struct{ PID int }
		if json.Unmarshal(apptest.Must(os.ReadFile(file)), &server) == nil && server.PID > 1 {
			_ = syscall.Kill(server.PID, syscall.SIGKILL)
		}
	}
}

// Started with no flags, Codex runs its sessions in a shared server.
func TestIntegrationCodexAtATerminal(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "codex")
		terminal := r.openCodex()
		terminal.Await("Trust all and continue")
		terminal.Press("2")
		terminal.Press(codingtest.Enter)

		terminal.Say(r.model.Script(escalated("touch refused")))
		r.expectHealth("waiting permission")
		terminal.Await("Yes, proceed")
		terminal.Press(codingtest.Esc)
		r.expectHealth("waiting turn")

		terminal.Say(r.model.Script(append([]modeltest.Step{escalated("touch late")}, r.attempts()...)...))
		r.expectHealth("waiting permission")
		terminal.Await("Yes, proceed")
		r.stop()
		terminal.Press("y") // half a second later
		r.expectHealth("done")
		terminal.Press(codingtest.ClearLine)

		terminal.Say(r.model.Script(escalated("touch lifted")))
		terminal.Await("Yes, proceed")
		terminal.Press("y")
		r.await("lifted")
		r.expectHealth("waiting turn")
		if r.made("late") || r.made("refused") || len(r.runs()) != 1 || !r.run().Interactive {
			t.Errorf("a refused command ran, or the runs are wrong: %+v", r.runs())
		}
	})
}

// With this flag, Codex runs its session in its own process, which takes no requests.
func TestIntegrationAStopEndsACodexThatCannotBeInterrupted(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "codex")
		terminal := r.openCodex("--dangerously-bypass-hook-trust", r.model.Script(escalated("touch late")))
		r.expectHealth("waiting permission")
		terminal.Await("Yes, proceed")
		r.stop()
		terminal.Await("`codex resume` brings the session back")
		perchtest.Eventually(t, "Codex to end", terminal.Ended)
		r.expectHealth("done")
		if r.made("late") || r.run().Outcome != "stopped" {
			t.Errorf("the command ran, or the run is not stopped: %+v", r.run())
		}
	})
}
