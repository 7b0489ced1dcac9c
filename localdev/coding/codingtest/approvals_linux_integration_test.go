//go:build integration

package codingtest_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
)

// These clients run no hook between a person's approval and the call.
func TestIntegrationACallThatIsApprovedAfterAStopDoesNotRun(t *testing.T) {
	for name, c := range map[string]struct {
		// open starts a session whose first call would make the file "late".
		open                func(*rig) *codingtest.Terminal
		question, withdrawn string
		ends                bool
	}{
		"claude": { // only for a subagent in the background
			open: func(r *rig) *codingtest.Terminal {
				r.skipClaudesWelcome()
				return r.client.Open("--permission-mode", "default", r.model.Script(claudeAgent(r.model, true, r.shell("touch late"))))
			},
			question: "Do you want to proceed?", withdrawn: "`claude --continue` brings the session back", ends: true,
		},
		"gemini": {
			open: func(r *rig) *codingtest.Terminal {
				return r.client.Open("-i", r.model.Script(r.shell("touch late")))
			},
			question: "Allow once", withdrawn: "`gemini --resume` brings the session back", ends: true,
		},
		"copilot": {
			open: func(r *rig) *codingtest.Terminal {
				r.Write(filepath.Join(r.Home, ".copilot", "config.json"), fmt.Sprintf(`{"trustedFolders": [%q]}`, r.Project))
				return r.client.Open("-i", r.model.Script(r.shell("touch late")))
			},
			question: "Do you want to run this command?", withdrawn: "`copilot --continue` brings the session back", ends: true,
		},
		"opencode": {
			open: func(r *rig) *codingtest.Terminal {
				r.Write("opencode.json", `{"permission": {"edit": "ask"}}`)
				return r.client.Open("--prompt", r.model.Script(modeltest.Do("write", `{"filePath": "late", "content": "x"}`)))
			},
			question: "Allow once", withdrawn: "stopped in Perch",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			codingtest.Isolate(t, func(t *testing.T) {
				r := newRig(t, name)
				r.sessions++
				terminal := c.open(r)
				terminal.Await(c.question)
				r.expectHealth("waiting permission")
				r.stop()
				terminal.Await(c.withdrawn)
				terminal.Press(codingtest.Enter)
				if c.ends {
					perchtest.Eventually(t, "the client to end", terminal.Ended)
				}
				r.expectHealth("done")
				if r.made("late") || r.run().Outcome != "stopped" {
					t.Errorf("the call ran, or the run is not stopped: %+v", r.run())
				}
			})
		})
	}
}
