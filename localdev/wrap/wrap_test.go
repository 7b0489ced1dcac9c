//go:build unix

package wrap_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// job is a Perch, and a machine on which to run the agent named job.
type job struct {
	*apptest.Perch
	machine *perchtest.Machine
	path    string
}

func newJob(t *testing.T) job {
	t.Parallel()
	p := apptest.Start(t, func(o *app.Options) { o.Now = time.Now })
	return job{p, perchtest.New(t).Use(p.URL, p.Agent), "/agents/" + p.Register("job")}
}

func script(text string, flags ...string) []string {
	return append(append([]string{"run", "--name", "job", "--heartbeat", "50ms"}, flags...), "--", "sh", "-c", text)
}

// start runs a script up to its first line of output. Its input stays open.
func (j job) start(text string, flags ...string) (cmd *exec.Cmd, stdin io.WriteCloser) {
	cmd = j.machine.Command(script(text, flags...)...)
	stdin, stdout := apptest.Must(cmd.StdinPipe()), bufio.NewReader(apptest.Must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		j.T.Fatal(err)
	}
	j.T.Cleanup(func() { _, _ = stdin.Close(), cmd.Process.Kill() })
	apptest.Must(stdout.ReadString('\n'))
	return cmd, stdin
}

func exitCode(cmd *exec.Cmd) int {
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

// latest is the newest run, or the zero one.
func (j job) latest() v1.Run {
	return append(apptest.Get[[]v1.Run](j.Perch, j.path+"/runs"), v1.Run{})[0]
}

func (j job) await(health fleet.Health) {
	j.T.Helper()
	perchtest.Eventually(j.T, "the run to be "+string(health), func() bool { return j.latest().Health == health })
}

func (j job) expectEnded(state fleet.State) {
	j.T.Helper()
	if run := j.latest(); run.State != state || run.EndedAt == nil {
		j.T.Fatalf("want a run that ended as %s, got %+v", state, run)
	}
}

func TestCommandGetsItsInputOutputAndRun(t *testing.T) {
	j := newJob(t)
	j.machine.Env = append(j.machine.Env, "OTEL_RESOURCE_ATTRIBUTES=team=data,perch.run.id=outer", "PERCH_RUN_ID=outer")
	input := strings.Repeat("\x00\xffline\r\n", 50_000)
	got := j.machine.Pipe(input, script(`cat; echo "$PERCH_RUN_ID $OTEL_RESOURCE_ATTRIBUTES $PERCH_AGENT_ID" >&2 # hunter2`)...)
	j.expectEnded(fleet.Completed)
	run := j.latest().RunID
	if got.Code != 0 || got.Stdout != input || !strings.Contains(got.Stderr, run+" team=data,perch.agent.") || !strings.Contains(got.Stderr, ",perch.run.id="+run) {
		t.Errorf("got status %d, %d bytes and %q", got.Code, len(got.Stdout), got.Stderr)
	}
	// A busy machine may start the command before Perch has answered.
	if !strings.Contains(got.Stderr, "runs anyway") && !strings.HasSuffix(got.Stderr, " "+j.Register("job")+"\n") {
		t.Errorf("no PERCH_AGENT_ID in %q", got.Stderr)
	}
	if history := j.Do(j.Admin, "GET "+j.path+"/activity", nil).Expect(200, "Running sh"); strings.Contains(string(history.Body), "hunter2") {
		t.Errorf("the arguments were reported: %s", history.Body)
	}
}

func TestFailureReportsItsCodeAndLastLinesWithoutSecrets(t *testing.T) {
	j := newJob(t)
	secret := "ghp_" + strings.Repeat("a1B2", 9)
	j.machine.Run(script(`exec >&2; seq 100; echo `+secret+`; printf '\033[31mno disk\033[0m\n'; exit 3`)...).Expect(3, secret)
	j.expectEnded(fleet.Error)
	e := apptest.Get[[]rest.ErrorEvent](j.Perch, j.path+"/errors")[0]
	if e.Message != "Exited with code 3: no disk" || !strings.HasPrefix(*e.StackTrace, "83\n84\n") || strings.Contains(*e.StackTrace, secret) {
		t.Errorf("got %q and %q", e.Message, *e.StackTrace)
	}

	j.machine.Run("run", "--name", "job", "./missing", "--flag").Expect(127, "cannot run ./missing")
	j.machine.Run("run", "--name", "job", "--", j.machine.Write("plain.txt", "")).Expect(126, "permission denied")
	j.expectEnded(fleet.Error)
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGINT) { // as in a shell's background job, which the command would inherit
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	}
	for name, c := range map[string]struct {
		signal syscall.Signal
		trap   string
		code   int
		state  fleet.State
	}{
		"handled": {syscall.SIGUSR1, "trap 'exit 0' USR1; echo ready; while :; do sleep 0.05; done;", 0, fleet.Completed},
		"fatal":   {syscall.SIGTERM, "", 143, fleet.Error},
		"Ctrl-C":  {syscall.SIGINT, "", 130, fleet.Stopped},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			j.machine.Write("ready", "ready\n")
			cmd, _ := j.start(c.trap + "exec cat -u ready -")
			if err := cmd.Process.Signal(c.signal); err != nil {
				t.Fatal(err)
			}
			if code := exitCode(cmd); code != c.code {
				t.Errorf("exited with %d, want %d", code, c.code)
			}
			j.expectEnded(c.state)
		})
	}
}

func TestStopEndsTheWholeGroupEvenIfItResists(t *testing.T) {
	j := newJob(t)
	j.machine.Env = append(j.machine.Env, "HELD="+j.machine.Project+"/held")
	if err := syscall.Mkfifo(j.machine.Getenv("HELD"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd, _ := j.start(`(trap '' TERM; echo ready; exec sleep 600 >"$HELD") & wait`, "--kill-after", "100ms")
	held := apptest.Must(os.Open(j.machine.Getenv("HELD")))
	defer held.Close()
	j.await(fleet.Working)
	j.Do(j.Admin, "POST "+j.path+"/stop", `{"reason": "Wrong input"}`).Expect(200)
	if code := exitCode(cmd); code != 143 {
		t.Errorf("exited with %d", code)
	}
	apptest.Must(io.ReadAll(held)) // which ends with the last process that has it open
	j.expectEnded(fleet.Stopped)
	if run := j.latest(); run.StopStatus != fleet.StopAcknowledged || !strings.Contains(run.LastMessage, "Wrong input") {
		t.Errorf("got %+v", run)
	}
}

func TestRunPastItsMaxDurationIsSilentDespiteHeartbeats(t *testing.T) {
	j := newJob(t)
	cmd, stdin := j.start("echo ready; cat", "--max-duration", "100ms", "--schedule", "0 2 * * *", "--timezone", "Europe/Berlin", "--grace", "10m")
	j.await(fleet.Silent)
	seen := j.latest().LastSeenAt
	perchtest.Eventually(t, "a heartbeat", func() bool { return j.latest().LastSeenAt.After(seen) })
	if run := j.latest(); run.Health != fleet.Silent {
		t.Errorf("got %+v", run)
	}
	if stdin.Close(); exitCode(cmd) != 0 {
		t.Error("the command did not go on")
	}
	j.expectEnded(fleet.Completed)
	j.Do(j.Admin, "GET "+j.path, nil).Expect(200, `"schedule":"0 2 * * *","timezone":"Europe/Berlin","grace_seconds":600`)
}

func TestMistakeInAFlagRunsNothing(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	for flag, want := range map[string]string{
		"--schedule=nightly": "not a cron line", "--timezone=Mars/Olympus": "Europe/Berlin", "--max-duration=-1s": "--max-duration", "--name= ": "give a name",
	} {
		if got := m.Run(script("echo ran", flag)...).Expect(2, want); got.Stdout != "" {
			t.Errorf("%s: %+v", flag, got)
		}
	}
	m.Run("run", "--name", "job", "--").Expect(2)
}

func TestCommandRunsWithAKeyThatIsRefused(t *testing.T) {
	j := newJob(t)
	j.machine.Use(j.URL, "wrong").Run(script("echo ran; exit 4")...).Expect(4, "ran\n", "does not accept this key")
}

func TestCommandRunsWhilePerchIsDownAndItsReportsFollow(t *testing.T) {
	j := newJob(t)
	var up atomic.Bool
	handler := apptest.Must(j.Handler())
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if up.Load() {
			handler.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer front.Close()
	j.machine.Use(front.URL, j.Agent).Run(script("echo ran; exit 4")...).Expect(4, "ran\n", "runs anyway", "will be sent")
	back := time.Now()
	up.Store(true)
	j.await(fleet.Failed)
	if history := apptest.Get[[]v1.Activity](j.Perch, j.path+"/activity"); len(history) != 2 || !history[0].At.Before(back) || history[1].Message != "Running sh" {
		t.Errorf("got %+v", history)
	}
}
