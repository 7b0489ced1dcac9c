package perchtest

import (
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// Dialog is a command that prints an address, and waits for its person to open it.
type Dialog struct {
	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// Begin starts a command, which is ended with the test if it still runs.
func Begin(t testing.TB, cmd *exec.Cmd) *Dialog {
	t.Helper()
	d := &Dialog{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = d, d
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reads the status
		close(d.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if t.Failed() {
			t.Logf("%s printed:\n%s", cmd, d.printed())
		}
	})
	return d
}

// Write takes the command's output.
func (d *Dialog) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.output.Write(p)
}

func (d *Dialog) printed() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.output.String()
}

func (d *Dialog) hasEnded() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// Link waits for the command to print an address that starts with prefix, and returns it.
func (d *Dialog) Link(prefix string) string {
	d.t.Helper()
	link := regexp.MustCompile(`(` + regexp.QuoteMeta(prefix) + `[!-~]*)[^!-~]`)
	Eventually(d.t, "a link to "+prefix, func() bool { return d.hasEnded() || link.MatchString(d.printed()) })
	found := link.FindStringSubmatch(d.printed())
	if found == nil {
		d.t.Fatalf("the command ended with no link to %s", prefix)
	}
	return found[1]
}

// Wait waits for the command to end. All that it printed is in Stdout.
func (d *Dialog) Wait() Result {
	d.t.Helper()
	Eventually(d.t, "the command to end", d.hasEnded)
	return Result{t: d.t, Code: d.cmd.ProcessState.ExitCode(), Stdout: d.printed()}
}
