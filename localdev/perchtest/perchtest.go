// Package perchtest runs the perch program as a user would, in processes of its
// own, with a throwaway home folder and project. For a Perch inside the test's
// process, see apptest.
package perchtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/cli"
	"perch/localdev/cli/startup"
	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/connector/toolkit/jinja"
	"perch/shared/app/apptest"
	"perch/shared/knowledge/worker"
)

// asPerch makes the test binary act as perch, which spares each package a build.
const asPerch = "PERCH_TEST_AS_PERCH"

// Main is the TestMain of a package that uses a Machine.
func Main(m *testing.M) {
	// Workers are given no environment.
	if os.Getenv(asPerch) != "" || filepath.Base(os.Args[0]) == "perch" || slices.Contains(os.Args, jinja.WorkerArg) || slices.Contains(os.Args, worker.Arg) {
		os.Exit(cli.Main(context.Background(), os.Args[1:], &cli.Env{Getenv: os.Getenv, Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
	}
	startup.Done()
	os.Exit(m.Run())
}

// Machine is one user's computer. Its daemon takes a free port, and is ended with the test.
type Machine struct {
	T testing.TB
	// Program is the test binary, unless Build has replaced it.
	Program       string
	Home, Project string
	// Env is the whole environment. A later entry outranks an earlier one.
	Env  []string
	Dirs config.Dirs
}

// New returns a machine on which Perch has never run.
func New(t testing.TB) *Machine {
	t.Helper()
	m := &Machine{T: t}
	var err error
	m.Program, err = os.Executable()
	m.must(err)
	// Not t.TempDir, whose removal fails a test if a detached sender is still writing.
	m.Home, err = os.MkdirTemp("", "perch-home-")
	m.must(err)
	m.Project = filepath.Join(m.Home, "project")
	down := apptest.Down(t)
	m.Env = []string{
		asPerch + "=1", "HOME=" + m.Home, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "PERCH_EMBEDDER=none", "PERCH_ALLOW_HOSTS=127.0.0.1",
		"PERCH_REGISTRY_URL=" + down, "HF_ENDPOINT=" + down,
	}
	m.Dirs, err = config.Locate(m.Getenv)
	m.must(errors.Join(err, os.Mkdir(m.Project, 0o700)))
	m.Settings("")
	t.Cleanup(func() {
		if _, err := config.FindDaemon(m.Dirs.Data); err == nil {
			m.Run("exit", "--data", m.Dirs.Data)
		}
		_ = os.RemoveAll(m.Home)
	})
	return m
}

func (m *Machine) must(err error) {
	m.T.Helper()
	if err != nil {
		m.T.Fatal(err)
	}
}

// Build makes the machine run the real binary, for benchmarks of its start and memory.
func (m *Machine) Build() *Machine {
	m.T.Helper()
	m.Program = filepath.Join(m.Home, "perch")
	if output, err := exec.Command("go", "build", "-ldflags", "-s -w", "-o", m.Program, "perch/localdev/cmd/perch").CombinedOutput(); err != nil {
		m.T.Fatalf("%v: %s", err, output)
	}
	return m
}

// Install copies the test binary to a file named perch, which then acts as perch even in a bare environment.
func (m *Machine) Install() *Machine {
	m.T.Helper()
	program, err := os.ReadFile(m.Program)
	m.must(err)
	m.Program = filepath.Join(m.Home, "perch")
	m.must(os.WriteFile(m.Program, program, 0o700))
	return m
}

// Getenv reads Env.
func (m *Machine) Getenv(name string) string {
	for _, entry := range slices.Backward(m.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Write makes a file, in the project unless its path is absolute, and returns where it is.
func (m *Machine) Write(path, content string) string {
	m.T.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(m.Project, path)
	}
	m.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	return path
}

// Settings replaces the user's settings, all but those of the daemon.
func (m *Machine) Settings(yaml string) { m.Write(m.Dirs.SettingsFile(), "daemon: {port: 0}\n"+yaml) }

// Use points the machine at a Perch that runs elsewhere, such as apptest's.
func (m *Machine) Use(url, key string) *Machine {
	m.Env = append(m.Env, "PERCH_URL="+url, "PERCH_API_KEY="+key)
	return m
}

// Command is perch with arguments, in the project, not yet started.
func (m *Machine) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(m.Program, args...)
	cmd.Dir, cmd.Env = m.Project, slices.Clone(m.Env)
	return cmd
}

// Result is how a command ended.
type Result struct {
	t              testing.TB
	Code           int
	Stdout, Stderr string
}

// Run runs a command to its end.
func (m *Machine) Run(args ...string) Result { return m.Pipe("", args...) }

// Pipe is Run with input.
func (m *Machine) Pipe(stdin string, args ...string) Result {
	m.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := m.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.must(err)
	}
	return Result{t: m.T, Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Expect fails the test unless the command ended with a code, and printed each text.
func (r Result) Expect(code int, texts ...string) Result {
	r.t.Helper()
	output := r.Stdout + r.Stderr
	if r.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
		r.t.Fatalf("want status %d and %q, got %d:\n%s", code, texts, r.Code, output)
	}
	return r
}

// Server is a running `perch serve`.
type Server struct {
	config.Daemon
	Admin, Agent *client.Client
	cmd          *exec.Cmd
}

// Serve starts `perch serve` on the machine's data and a free port, which a --port in args outranks.
func (m *Machine) Serve(args ...string) *Server {
	m.T.Helper()
	s := &Server{cmd: m.Command(append([]string{"serve"}, args...)...)}
	s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = append(s.cmd.Env, "PORT=0"), io.Discard, m.T.Output()
	m.must(s.cmd.Start())
	m.T.Cleanup(s.Kill)
	Eventually(m.T, "perch serve to start", func() bool {
		s.Daemon, _ = config.FindDaemon(m.Dirs.Data)
		return s.PID == s.cmd.Process.Pid
	})
	s.Admin, s.Agent = client.New(s.URL, s.AdminKey), client.New(s.URL, s.AgentKey)
	return s
}

// Kill is kill -9.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// Eventually waits for something that another process does. Its bound is no test of speed.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
