//go:build integration

package codingtest_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet/vocab"
)

func TestIntegrationEachClientIsSeenAndStopped(t *testing.T) {
	for _, want := range codingtest.Stops {
		t.Run(want.Client, func(t *testing.T) {
			t.Parallel()
			codingtest.Isolate(t, func(t *testing.T) {
				r := newRig(t, want.Client)
				if want.Client == "gemini" { // which then runs two hooks at once, for calls that have no ids
					r.Run("setup", "gemini", "--project").Expect(0, "Connected")
				}
				r.work()
				r.stopDuringReply(want.AfterReply)
				r.stopDuringCommand(want.AfterCommand)
				r.failOnTheBill()
			})
		})
	}
}

// work shows that a session is one run, with each call once and the client's own count of tokens.
func (r *rig) work() {
	steps := []modeltest.Step{
		r.shell("echo hello"), r.shell("ls /no/such/folder"),
		modeltest.Do("register_agent", `{"name": "another"}`),
		modeltest.Do("search_embeddings", `{"query": "refunds", "wait_for_previous": true}`), // which Gemini offers with every tool
	}
	want := []string{"echo success", "ls " + string(r.failedCommand), "search_embeddings success"}
	if r.delegate != nil {
		steps = append(steps, r.delegate(r.model, r.shell("uname")))
		want = append(want, "subagent success", "uname success")
	}
	output := r.begin(steps...).Wait().Expect(0).Stdout

	r.expectEnd("succeeded")
	r.expectCalls(want...)
	own := r.ownCount(r, output)
	if own.Output < int64(len(steps))*modeltest.OutputTokens {
		r.T.Errorf("the client counts only %+v", own)
	}
	r.eventually("the tokens", fmt.Sprintf("%+v", own), func() string {
		usage := r.run().Usage
		return fmt.Sprintf("%+v", tokens{Input: usage.InputTokens, Cached: usage.CacheReadTokens, Output: usage.OutputTokens})
	})
}

// expectCalls names a command by its program, and every client's tool for subagents alike.
func (r *rig) expectCalls(want ...string) {
	r.T.Helper()
	r.eventually("the calls", strings.Join(slices.Sorted(slices.Values(want)), "\n"), func() string {
		var lines []string
		for _, call := range r.calls() {
			name := vocab.ToolName(call.ToolName)
			switch {
			case name == "complete_task": // how a subagent of Gemini gives its result
				continue
			case slices.Contains([]string{"Agent", "task", "invoke_agent"}, name):
				name = "subagent"
			case slices.Contains([]string{"bash", "run_shell_command"}, strings.ToLower(name)) && call.InputSummary != nil:
				name = *call.InputSummary
			}
			lines = append(lines, name+" "+string(call.Status))
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	})
}

// attempts is a model that keeps trying: three commands at once, and then one after another.
func (r *rig) attempts() []modeltest.Step {
	var steps []modeltest.Step
	for i := range 6 {
		steps = append(steps, r.shell(fmt.Sprintf("touch late late-%d", i)))
	}
	steps[2].Calls = slices.Concat(steps[0].Calls, steps[1].Calls, steps[2].Calls)
	return steps[2:]
}

func (r *rig) stopDuringReply(want int) {
	steps := r.attempts()
	first, stop := r.stopping(steps[0])
	session := r.begin(append([]modeltest.Step{first}, steps[1:]...)...)
	r.expectStopped(session, stop(), want)
}

func (r *rig) stopDuringCommand(want int) {
	steps := r.attempts()
	r.Write("wait.sh", "touch began; until [ -e stopped ]; do sleep 0.05; done")
	session := r.begin(append([]modeltest.Step{r.shell("sh wait.sh")}, steps...)...)
	perchtest.Eventually(r.T, "the command to begin", func() bool { return r.made("began") })
	requests := r.stop()
	r.Write("stopped", "")
	r.expectStopped(session, requests, want)
}

// expectStopped takes the number of the model's requests at the stop, and how many more there should be.
func (r *rig) expectStopped(session *perchtest.Dialog, requests, want int) {
	r.T.Helper()
	session.Wait()
	if r.made("late") {
		r.T.Error("a command started after the stop had returned")
	}
	// A request for the session's title offers no tools, and comes at no fixed time.
	following := slices.DeleteFunc(r.model.Requests()[requests:], func(request modeltest.Request) bool {
		return !strings.Contains(string(request.Body), `"tools"`)
	})
	if len(following) != want {
		r.T.Errorf("%d model calls followed the stop, want %d", len(following), want)
	}
	r.expectEnd("stopped")
}

func (r *rig) failOnTheBill() {
	refusal := modeltest.Step{Status: http.StatusBadRequest, Text: "Your credit balance is too low"}
	r.begin(slices.Repeat([]modeltest.Step{refusal}, 10)...).Wait()
	r.expectEnd("failed")
}

// Copilot also runs VS Code's hooks and a project's hooks for Claude Code, and its subagents have sessions of their own.
func TestIntegrationCopilotBesideOtherSetupsIsOneRun(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "copilot")
		apptest.Must(exec.Command("git", "init", r.Project).Output()) // or Copilot reads no hooks of the project
		for _, args := range [][]string{{"vscode"}, {"claude", "--project"}, {"copilot", "--project"}} {
			r.Run(append([]string{"setup"}, args...)...).Expect(0, "Connected")
		}
		r.Write(filepath.Join(r.Home, ".copilot", "config.json"), fmt.Sprintf(`{"trustedFolders": [%q]}`, r.Project))
		r.work()

		late, stop := r.stopping(r.shell("touch late"))
		session := r.begin(r.delegate(r.model, r.delegate(r.model, late)))
		stop()
		session.Wait()
		if r.made("late") {
			t.Error("a subagent's subagent started a command after the stop")
		}
		r.expectEnd("stopped")
	})
}

func TestIntegrationOpencodesExitEndsItsRun(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newRig(t, "opencode")
		r.Run("setup", "opencode", "--project").Expect(0, "Connected") // so that two copies of the plugin load
		r.sessions++
		cmd := r.client.Command("run", r.model.Script(r.shell("echo hello"), r.shell("touch began; sleep 5")))
		session := perchtest.Begin(t, cmd)
		perchtest.Eventually(t, "the command to begin", func() bool { return r.made("began") })
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		session.Wait().Expect(-1) // the signal still ends it
		r.expectEnd("failed")
		r.expectCalls("echo success")

		// Without the plugin, the run is the one that the model registers.
		r.sessions++
		agent := apptest.Must(r.admin.Register(t.Context(), "alone", v1.Expectation{}))
		status := modeltest.Do("post_status", fmt.Sprintf(`{"agent_id": %q, "state": "running"}`, agent.ID))
		r.client.Run("run", "--pure", r.model.Script(modeltest.Do("register_agent", `{"name": "alone"}`), status)).Expect(0)
		r.expectEnd("succeeded")
	})
}
