package connector_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"perch/localdev/perchtest"
)

func (p process) awaitEnd(t *testing.T) {
	t.Helper()
	if p.Child == 0 {
		t.Fatal("the server started no child")
	}
	for _, pid := range []int{p.PID, p.Child} {
		perchtest.Eventually(t, fmt.Sprint("the end of process ", pid), func() bool {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return err != nil || strings.Contains(string(stat), ") Z ") // a container may have nobody to reap it
		})
	}
}

func TestNoProcessIsLeftBehindHoweverTheConnectorEnds(t *testing.T) {
	for name, end := range map[string]func(session) error{
		"input ends": session.Close,
		"terminated": func(s session) error { return s.cmd.Process.Signal(syscall.SIGTERM) },
		"killed":     func(s session) error { return s.cmd.Process.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.Settings(sampleServer(r.Machine, "notes", "stubborn"))
			s := r.connect(clientOptions{})
			server := decode[process](s.ok("notes__process", `{}`))
			must(0, end(s))
			server.awaitEnd(t)
		})
	}
}

func TestPackagesBeyondTheLimitAreEnded(t *testing.T) {
	t.Parallel()
	r := packageRig(t, "stubborn")
	r.Settings("packages: [{name: weather-mcp, registry: npm}, {name: other-mcp, registry: npm}]")
	r.Env = append(r.Env, "PERCH_CATALOG_SESSIONS=1")
	s := r.connect(clientOptions{})
	first := decode[process](s.ok("call_mcp_tool", packageCall("weather", "process")))
	second := decode[process](s.ok("call_mcp_tool", packageCall("other", "process")))
	first.awaitEnd(t)
	must(0, s.Close())
	second.awaitEnd(t)
}
