package hook_test

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/coding/setup"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// replay feeds events to the hook inside the test's process, on the clock of a Perch.
type replay struct {
	*apptest.Perch
	machine *perchtest.Machine
	store   *hook.Store
	// parent is the command line of the process that runs the hooks.
	parent []string
}

func newReplay(t *testing.T) *replay {
	p, m := apptest.Start(t), perchtest.New(t)
	m.Use(p.URL, p.Agent)
	return &replay{Perch: p, machine: m, store: hook.OpenAt(m.Dirs.State, p.Clock.Now)}
}

// claudeEvent has the fields that Claude Code and Codex give every event, and more.
func claudeEvent(session, name, more string) string {
	return fmt.Sprintf(`{"session_id": %q, "transcript_path": "/home/ann/t.jsonl", "cwd": "/src/shop", "permission_mode": "default", "hook_event_name": %q%s}`, session, name, more)
}

func bash(id, command string) string {
	return fmt.Sprintf(`, "tool_name": "Bash", "tool_use_id": %q, "tool_input": {"command": %q}`, id, command)
}

// spool takes an event a second after the last, and returns the hook's answer.
func (r *replay) spool(from, input string) string {
	r.T.Helper()
	r.Clock.Add(time.Second)
	answer, err := r.handle(from, strings.NewReader(input))
	if err != nil {
		r.T.Fatalf("%.200s: %v", input, err)
	}
	return answer
}

func (r *replay) invocation(from string) hook.Invocation {
	in := setup.HookInvocation(from, r.machine.Dirs, r.machine.Getenv)
	in.Ancestors = func() []coding.Process { return []coding.Process{{Args: r.parent}} }
	return in
}

func (r *replay) handle(from string, input io.Reader) (answer string, err error) {
	var reply strings.Builder
	err = r.store.Handle(r.invocation(from), input, &reply)
	return reply.String(), err
}

// follow is a round of the sender's following, with its reports delivered. It returns how many sessions are left to follow.
func (r *replay) follow() int {
	r.T.Helper()
	defer r.deliver()
	return apptest.Must(r.store.Follow(r.T.Context(), hook.Destination(r.machine.Getenv), hook.Perch{Ask: r.client().StopSignal}))
}

func (r *replay) stop(body string) {
	r.T.Helper()
	r.Do(r.Admin, "POST "+agentPath(r.Perch, "shop")+"/stop", body).Expect(200)
}

func (r *replay) flush(deliver hook.Deliver) error {
	return r.store.FlushTo(r.T.Context(), hook.Destination(r.machine.Getenv), hook.Perch{Deliver: deliver, Ask: r.client().StopSignal})
}

func (r *replay) deliver() {
	r.T.Helper()
	if err := r.flush(r.client().Report); err != nil {
		r.T.Fatal(err)
	}
}

// claude takes an event of Claude Code, and delivers it.
func (r *replay) claude(session, name, more string) string {
	r.T.Helper()
	defer r.deliver()
	return r.spool("claude", claudeEvent(session, name, more))
}

func agentPath(p *apptest.Perch, name string) string {
	return "/agents/" + p.Register(name)
}

// runs describes an agent's runs, such as "s1 waiting/turn, s2 done".
func runs(p *apptest.Perch, agent string) string {
	var lines []string
	for _, run := range apptest.Get[[]v1.Run](p, agentPath(p, agent)+"/runs") {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %s/%s", run.RunID, run.Health, run.WaitReason), "/"))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

func (r *replay) expect(want string) {
	r.T.Helper()
	if got := runs(r.Perch, "shop"); got != want {
		r.T.Fatalf("the runs are %q, want %q", got, want)
	}
}

// calls lists an agent's tool calls, oldest first.
func calls(p *apptest.Perch, agent string) []rest.ToolCallEvent {
	all := apptest.Must(client.List[rest.ToolCallEvent](p.T.Context(), client.New(p.URL, p.Admin), agentPath(p, agent)+"/tool-calls"))
	slices.Reverse(all)
	return all
}

func (r *replay) expectCalls(want ...string) {
	r.T.Helper()
	var got []string
	for _, c := range calls(r.Perch, "shop") {
		line := c.ToolName
		if c.InputSummary != nil {
			line += "(" + *c.InputSummary + ")"
		}
		if line += " " + string(c.Status); c.DurationMS != nil {
			line += fmt.Sprintf(" %dms", *c.DurationMS)
		}
		if c.ParentSpanID != nil {
			line += " under " + *c.ParentSpanID
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		r.T.Fatalf("the calls are\n%q, want\n%q", got, want)
	}
}

// history is all that Perch tells of an agent's events.
func (r *replay) history(agent string) string {
	return string(r.Do(r.Admin, "GET "+agentPath(r.Perch, agent)+"/activity", nil).Body) + string(apptest.Must(json.Marshal(calls(r.Perch, agent))))
}

// filesUnder is the content of every file in a folder.
func filesUnder(t testing.TB, dir string) string {
	var all []byte
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all = append(all, apptest.Must(os.ReadFile(path))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(all)
}

// client is on the clock that the hook's events are timed by.
func (r *replay) client() *client.Client {
	perch := client.New(r.URL, r.Agent)
	perch.Now = r.Clock.Now
	return perch
}
