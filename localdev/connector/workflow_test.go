package connector_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"perch/localdev/connector/toolkit"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

const updatedReadme = "# App\n\n## Open work\n\n- a.go:2\n- b/c.go:1\n\n## License\n\nMIT\n"

// writeProject makes what the workflow that help shows needs.
func (r rig) writeProject() {
	r.Write(".perch/workflows/todo-report.yml", toolkit.ExampleWorkflow)
	r.Write("a.go", "package a\n// FIXME: one\n")
	r.Write("b/c.go", "// FIXME: two\n")
	r.Write("README.md", "# App\n\n## Open work\n\nNone.\n\n## License\n\nMIT\n")
}

// checkOneRun checks what that workflow leaves behind.
func (r rig) checkOneRun() v1.Run {
	r.T.Helper()
	equal(r.T, "README.md", read(r.Machine, "README.md"), updatedReadme)
	runs := r.runs("project")
	equal(r.T, "runs", len(runs), 1)
	equal(r.T, "state", runs[0].State, fleet.Completed)
	equal(r.T, "steps", r.calls("project"), "search_files replace_section")
	return runs[0]
}

func TestWorkflowSearchesEditsAndReportsAsOneRun(t *testing.T) {
	for _, revision := range []string{legacy, modern} {
		r := newRig(t)
		r.writeProject()
		s := r.connect(clientOptions{revision: revision, roots: []string{r.Project}})
		result := s.ok("run_workflow", `{"name":"todo-report","inputs":{"marker":"FIXME"}}`, `"status":"completed"`, `"output":2`)
		must(0, s.Close())
		run := r.checkOneRun()
		equal(t, "the result names the run", strings.Contains(result, run.RunID), true)
		webtest.SignIn(t, must(r.perch.Handler()), r.perch.Admin).Open("/agents/"+r.agentID("project")+"/runs/"+run.RunID).
			Expect("main", "search_files", "replace_section", "Listed 2 markers", "Workflow todo-report finished")
	}
}

func TestWorkflowIsCheckedWholeAndHasNoMoreRightsThanACall(t *testing.T) {
	r := newRig(t)
	r.Settings("tools: {logging: false}\n" + sampleServer(r.Machine, "notes"))
	r.perch.Do(r.perch.Admin, "PUT /gateway/policy/servers", `{"server":"notes","deny":["count"]}`).Expect(200)
	r.Write(".env", "KEY=private")
	s := r.connect(clientOptions{})
	write := func(steps string) {
		r.Write(".perch/workflows/w.yml", "steps:\n- {tool: write_file, with: {path: made.txt, content: x}}\n"+steps)
	}
	write("- {tool: no_such}\n- {tool: read_log}\n- {tool: notes__count}\n- {tool: notes__add, with: {a: 1}}\n- {tool: post_status, with: {agent_id: a, state: running, colour: red}}")
	s.refused("run_workflow", `{"name":"w"}`, "line 3: There is no tool", "line 4: read_log is turned off", "line 5: There is no tool", "line 6: notes__add needs the argument b", "line 7: post_status has no argument colour")
	write("- {tool: notes__add, with: {a: '{{ 1 + 1 }}', b: 3}}")
	s.ok("run_workflow", `{"name":"w","dry_run":true}`, `"status":"checked"`, `"a":2`)
	s.refused("read_file", `{"path":"made.txt"}`)
	s.ok("run_workflow", `{"name":"w"}`, `"output":{"sum":5}`)

	for step, why := range map[string]string{
		"read_file, with: {path: .env}": "secrets", "read_file, with: {path: ../x}": "outside", "call_mcp_tool, with: {server: notes, tool: count}": "policy",
	} {
		write("- {tool: " + step + "}")
		s.refused("run_workflow", `{"name":"w"}`, `"status":"failed"`, "line 3", why)
	}
	failed := 0
	for _, run := range r.runs("project") {
		if run.Health == fleet.Failed && run.EndedAt != nil {
			failed++
		}
	}
	equal(t, "failed runs", failed, 3)
}

func TestStopEndsAWorkflowPastAnyCatch(t *testing.T) {
	for name, runID := range map[string]func(rig) string{
		"every run": func(rig) string { return "" },
		"the run that started it": func(r rig) string {
			return r.runs("project")[1].RunID
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			mock := upstreamtest.NewMock(t, "work")
			r.addUpstream("team", mock.URL)
			mock.OnCall = func(w http.ResponseWriter, _ *http.Request, call upstreamtest.Call) {
				if call.N == 2 {
					r.stop("project", runID(r))
				}
				call.Reply(w, `{"content":[]}`)
			}
			r.Write(".perch/workflows/w.yml", `steps:
- {tool: team__work, for_each: range(5) | list, retries: 2, on_error: continue, catch: [{tool: write_file, with: {path: caught.txt, content: x}}]}
- {tool: write_file, with: {path: after.txt, content: x}}`)
			s := r.connect(clientOptions{})
			s.ok("list_workflows", `{}`, `"name":"w"`)
			r.perch.Clock.Add(time.Second)
			s.refused("run_workflow", `{"name":"w"}`, `"status":"stopped"`, "enough for today")
			equal(t, "calls that reached the server", mock.Counts().Calls, 2)
			equal(t, "calls", r.calls("project"), "list_workflows team__work team__work")
			equal(t, "state", r.runs("project")[0].State, fleet.Stopped)
			s.refused("run_workflow", `{"name":"w"}`, "enough for today")
		})
	}
}

func TestWorkflowThatCallsItselfIsCutShort(t *testing.T) {
	r := newRig(t)
	r.Write(".perch/workflows/w.yml", "steps: [{tool: run_workflow, with: {name: w}}]")
	r.connect(clientOptions{}).refused("run_workflow", `{"name":"w"}`, "at most 4 deep")
	equal(t, "runs", len(r.runs("project")), 4)
}

func TestWorkflowThatReportsItsOwnEndIsStillOneRun(t *testing.T) {
	r := newRig(t)
	r.Write(".perch/workflows/w.yml", "steps:\n- {tool: post_status, with: {agent_id: '{{ run.agent_id }}', state: completed}}\n- {tool: list_files}")
	r.connect(clientOptions{}).ok("run_workflow", `{"name":"w"}`)
	runs := r.runs("project")
	equal(t, "runs", len(runs), 1)
	equal(t, "state", runs[0].State, fleet.Completed)
}
