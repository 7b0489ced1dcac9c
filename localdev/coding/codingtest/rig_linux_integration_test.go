//go:build integration

package codingtest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// rig is a machine with a Perch, a scripted model and one real client.
type rig struct {
	*perchtest.Machine
	driver
	client codingtest.Client
	model  *modeltest.Model
	admin  *client.Client
	// sessions counts those begun.
	sessions int
}

// newRig sets a client up for its user.
func newRig(t *testing.T, name string) *rig {
	r := &rig{Machine: perchtest.New(t).Install(), driver: drivers[name], model: modeltest.New(t)}
	r.admin = r.Serve().Admin
	r.client = r.launch(r.Machine, r.model)
	r.Run("setup", name).Expect(0, "Connected")
	return r
}

// begin starts a session that plays the steps.
func (r *rig) begin(steps ...modeltest.Step) *perchtest.Dialog {
	r.sessions++
	return perchtest.Begin(r.T, r.client.Command(append(slices.Clone(r.args), r.model.Script(steps...))...))
}

// eventually waits until describe gives want.
func (r *rig) eventually(what, want string, describe func() string) {
	r.T.Helper()
	got, patience := describe(), 20*time.Second
	if r.T.Failed() { // what follows a failure often fails with it
		patience = 2 * time.Second
	}
	for deadline := time.Now().Add(patience); got != want && time.Now().Before(deadline); got = describe() {
		time.Sleep(50 * time.Millisecond)
	}
	if got != want {
		r.T.Errorf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

// runs lists the runs of every agent, oldest first.
func (r *rig) runs() (all []v1.Run) {
	ctx := r.T.Context()
	for _, agent := range apptest.Must(client.List[v1.Agent](ctx, r.admin, "/agents")) {
		all = append(all, apptest.Must(client.List[v1.Run](ctx, r.admin, "/agents/"+agent.ID+"/runs"))...)
	}
	slices.SortFunc(all, func(a, b v1.Run) int { return a.StartedAt.Compare(b.StartedAt) })
	return all
}

// run waits for the run of the latest session.
func (r *rig) run() v1.Run {
	r.T.Helper()
	perchtest.Eventually(r.T, "the session's run", func() bool { return len(r.runs()) >= r.sessions })
	return r.runs()[r.sessions-1]
}

// expectEnd checks that each session has been one run, and how the last one ended.
func (r *rig) expectEnd(outcome string) {
	r.T.Helper()
	const format = "%d runs, the last of %s, interactive %v, %s"
	r.eventually("the runs", fmt.Sprintf(format, r.sessions, r.program, false, outcome), func() string {
		run := r.run()
		return fmt.Sprintf(format, len(r.runs()), run.Client, run.Interactive, run.Outcome)
	})
}

// calls lists the tool calls of the latest session.
func (r *rig) calls() []rest.ToolCallEvent {
	run := r.run()
	all := apptest.Must(client.List[rest.ToolCallEvent](r.T.Context(), r.admin, "/agents/"+run.AgentID+"/tool-calls"))
	return slices.DeleteFunc(all, func(call rest.ToolCallEvent) bool { return call.RunID != run.RunID })
}

// stop stops the latest session, and returns how many requests the model had by then.
func (r *rig) stop() int {
	run := r.run()
	apptest.Must(client.Post[struct{}](r.T.Context(), r.admin, "/agents/"+run.AgentID+"/stop", map[string]string{"run_id": run.RunID}))
	return len(r.model.Requests())
}

// stopping is a step whose reply waits until the test has called the function that is returned, which stops the session.
func (r *rig) stopping(step modeltest.Step) (modeltest.Step, func() int) {
	asked, stopped := make(chan struct{}), make(chan struct{})
	step.Before = func(ctx context.Context) {
		close(asked)
		select {
		case <-stopped:
		case <-ctx.Done():
		}
	}
	return step, func() int {
		defer close(stopped)
		select {
		case <-asked:
		case <-time.After(3 * time.Minute):
			r.T.Fatal("the client never came to the step of the stop")
		}
		return r.stop()
	}
}

func (r *rig) made(file string) bool {
	_, err := os.Stat(filepath.Join(r.Project, file))
	return err == nil
}
