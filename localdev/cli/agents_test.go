package cli_test

import (
	"bufio"
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestAgentsListsTheMostUrgentFirstInPlainText(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	m := perchtest.New(t).Use(p.URL, p.Viewer)
	m.Run("agents").Expect(0, "perch setup claude")
	m.Run("agents", "--json").Expect(0, "[]")
	p.Status(p.Register("broken"), "", fleet.Errored, "No\x1b[2J\ndisk")
	p.Status(p.Register("busy"), "", fleet.Running, "Loading")
	p.RunJobs()
	lines := strings.Split(m.Run("agents").Expect(0).Stdout, "\n")
	if len(lines) != 4 || !strings.HasPrefix(lines[1], "broken  failed") || !strings.HasSuffix(lines[1], "No [2J disk") || !strings.HasPrefix(lines[2], "busy    working") {
		t.Errorf("got %q", lines)
	}
	var agents []v1.Agent
	if err := json.Unmarshal([]byte(m.Run("agents", "--json", "--health", "Working").Stdout), &agents); err != nil || len(agents) != 1 || agents[0].Name != "busy" {
		t.Errorf("got %+v, %v", agents, err)
	}
	m.Run("agents", "--name", "nobody").Expect(0, "No agent matches")
	m.Run("agents", "--health", "asleep").Expect(1, "silent")
	m.Use(p.URL, "wrong").Run("agents", "--watch").Expect(1, "PERCH_API_KEY")
	m.Use(apptest.Down(t), "key").Run("agents").Expect(1, "is it running")
}

func TestAgentsWatchShowsNewsUntilItIsEnded(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	cmd := perchtest.New(t).Use(p.URL, p.Agent).Command("agents", "--watch")
	screen := bufio.NewReader(apptest.Must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Process.Kill() }()
	apptest.Must(screen.ReadString('\n'))
	p.Status(p.Register("newcomer"), "", fleet.Running, "")
	perchtest.Eventually(t, "a redraw", func() bool { return strings.HasPrefix(apptest.Must(screen.ReadString('\n')), "newcomer") })
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}
