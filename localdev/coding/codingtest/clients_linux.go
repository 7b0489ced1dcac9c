package codingtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/creack/pty"

	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
)

// Client is a real coding client on a machine.
type Client struct {
	machine *perchtest.Machine
	program string
}

func newClient(m *perchtest.Machine, programVariable string, env ...string) Client {
	m.T.Helper()
	program, node := os.Getenv(programVariable), os.Getenv("PERCH_TEST_NODE")
	switch {
	case program == "" || node == "":
		m.T.Fatalf("%s or PERCH_TEST_NODE is not set: run this test with make integration", programVariable)
	case os.Getenv(isolated) == "":
		m.T.Fatal("a real client runs only inside Isolate")
	}
	m.Env = append(m.Env, "PATH="+filepath.Dir(node)+":/usr/bin:/bin")
	m.Env = append(m.Env, env...)
	return Client{machine: m, program: program}
}

// Claude points Claude Code at a model.
func Claude(m *perchtest.Machine, model *modeltest.Model) Client {
	m.T.Helper()
	return newClient(m, "PERCH_TEST_CLAUDE",
		"ANTHROPIC_BASE_URL="+model.URL, "ANTHROPIC_API_KEY=dummy", "ENABLE_TOOL_SEARCH=false", "DISABLE_AUTOUPDATER=1",
		"DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
}

const codexConfig = `model = "gpt-5.4"
model_provider = "scripted"
check_for_update_on_startup = false
analytics = {enabled = false}
feedback = {enabled = false}

[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
`

// Codex points Codex at a model. Call it before anything else writes Codex's settings.
func Codex(m *perchtest.Machine, model *modeltest.Model) Client {
	m.T.Helper()
	m.Write(filepath.Join(m.Home, ".codex", "config.toml"), fmt.Sprintf(codexConfig, model.URL))
	return newClient(m, "PERCH_TEST_CODEX", "SCRIPTED_KEY=dummy")
}

// Command is the client with arguments, in the project, not yet started.
func (c Client) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.program, args...)
	cmd.Dir, cmd.Env = c.machine.Project, slices.Clone(c.machine.Env)
	cmd.WaitDelay = time.Second // for output that a process which it left behind holds open
	return cmd
}

// AtTerminal is Command with a terminal as its input, at which nobody types.
func (c Client) AtTerminal(args ...string) *exec.Cmd {
	c.machine.T.Helper()
	keyboard, terminal, err := pty.Open()
	must(c.machine.T, err)
	c.machine.T.Cleanup(func() { _ = errors.Join(terminal.Close(), keyboard.Close()) })
	cmd := c.Command(args...)
	cmd.Stdin = terminal
	return cmd
}

// Run runs the client to its end, with no input.
func (c Client) Run(args ...string) perchtest.Result {
	c.machine.T.Helper()
	return perchtest.Begin(c.machine.T, c.Command(args...)).Wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
