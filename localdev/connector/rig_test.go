package connector_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
)

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"
	// asServer is the argument that makes the test binary a user's stdio server.
	asServer = "sample-server"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, asServer) {
		serveSample()
		return
	}
	perchtest.Main(m)
}

// process is what the sample server says of itself.
type process struct {
	PID, Child int
	Args, Env  []string
	Dir        string
}

// serveSample is a server on the official SDK. With the argument "stubborn" it
// starts a child, and neither ends of its own accord for some minutes. With
// "asks" it speaks only the modern revision, and has a tool that asks for input.
func serveSample() {
	self, server := process{PID: os.Getpid(), Args: os.Args[2:], Env: os.Environ()}, upstreamtest.Sample()
	self.Dir, _ = os.Getwd()
	if slices.Contains(os.Args, "stubborn") {
		signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
		defer time.Sleep(3 * time.Minute)
		if child := exec.Command("sleep", "180"); child.Start() == nil {
			self.Child = child.Process.Pid
		}
	}
	add := func(name, description string, answer func() string) {
		upstreamtest.AddTool(server, name, description, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstreamtest.Text(answer()), nil
		})
	}
	calls := 0
	add("count", "Tally the calls.", func() string { calls++; return fmt.Sprint(calls) })
	add("process", "Describe this process.", func() string { return string(must(json.Marshal(self))) })
	add("crash", "Exit at once.", func() string { os.Exit(1); return "" })
	add("grow", "Offer one more.", func() string {
		add("grown", "Come late.", func() string { return "here" })
		return "done"
	})
	if slices.Contains(os.Args, "asks") {
		upstreamtest.AddTool(server, "confirm", "Ask the client first.", upstreamtest.Confirm)
		server.AddReceivingMiddleware(refuseHandshake)
	}
	fmt.Println("a banner, as many servers print")
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func refuseHandshake(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "initialize" {
			return nil, errors.New("there is no handshake")
		}
		return next(ctx, method, req)
	}
}

func must[T any](value T, err error) T { return apptest.Must(value, err) }

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// rig is a user's machine that points at a Perch in the test's process.
type rig struct {
	*perchtest.Machine
	perch *apptest.Perch
}

func newRig(t testing.TB, adjust ...func(*app.Options)) rig {
	t.Helper()
	r := rig{perchtest.New(t), apptest.Start(t, adjust...)}
	r.Env = append(r.Env, "PERCH_URL="+r.perch.URL, "PERCH_API_KEY="+r.perch.Agent)
	return r
}

func (r rig) connect(c clientOptions) session { return connect(r.Machine, c) }

func (r rig) agentID(name string) string {
	r.T.Helper()
	for _, agent := range apptest.Get[[]v1.Agent](r.perch, "/agents") {
		if agent.Name == name {
			return agent.ID
		}
	}
	r.T.Fatalf("there is no agent %q", name)
	return ""
}

func (r rig) runs(agent string) []v1.Run {
	return apptest.Get[[]v1.Run](r.perch, "/agents/"+r.agentID(agent)+"/runs")
}

// calls lists an agent's recorded calls, oldest first, with a ! after each that failed.
func (r rig) calls(agent string) string {
	var names []string
	for _, call := range slices.Backward(apptest.Get[[]rest.ToolCallEvent](r.perch, "/agents/"+r.agentID(agent)+"/tool-calls")) {
		if names = append(names, call.ToolName); call.Status != "success" {
			names[len(names)-1] += "!"
		}
	}
	return strings.Join(names, " ")
}

func (r rig) stop(agent, runID string) {
	r.perch.Do(r.perch.Admin, "POST /agents/"+r.agentID(agent)+"/stop", rest.StopOrder{RunID: runID, Reason: "enough for today"}).Expect(200)
}

func read(m *perchtest.Machine, path string) string {
	return string(must(os.ReadFile(filepath.Join(m.Project, path))))
}

type clientOptions struct {
	// name is the client's in the handshake, and "tester" unless given.
	name string
	// revision is legacy unless given.
	revision string
	// roots, unless nil, gives the client the roots capability.
	roots []string
	args  []string
	dir   string
	// changed gets each notice that the tools have changed.
	changed chan<- struct{}
	// opensLinks gives a client with no roots the capability of URL elicitation.
	opensLinks bool
}

// session is the official Go client on the stdio of a perch connect.
type session struct {
	*mcp.ClientSession
	t      testing.TB
	client *mcp.Client
	cmd    *exec.Cmd
}

func fileURI(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

//nolint:staticcheck // roots are deprecated in the newest revision, but clients have them
func (s session) setRoots(drop, add []string) {
	for _, path := range add {
		s.client.AddRoots(&mcp.Root{URI: fileURI(path)})
	}
	for _, path := range drop {
		s.client.RemoveRoots(fileURI(path))
	}
}

func connect(m *perchtest.Machine, c clientOptions) session {
	m.T.Helper()
	options := &mcp.ClientOptions{}
	if c.roots == nil {
		options.Capabilities = &mcp.ClientCapabilities{}
	}
	if c.opensLinks {
		options.Capabilities.Elicitation = &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}
	}
	if c.changed != nil {
		options.ToolListChangedHandler = func(context.Context, *mcp.ToolListChangedRequest) { c.changed <- struct{}{} }
	}
	s := session{t: m.T, client: mcp.NewClient(&mcp.Implementation{Name: cmp.Or(c.name, "tester"), Version: "1"}, options), cmd: m.Command(append([]string{"connect"}, c.args...)...)}
	s.setRoots(nil, c.roots)
	if c.dir != "" {
		s.cmd.Dir = c.dir
	}
	if c.revision == "" {
		c.revision = legacy
	}
	if testing.Verbose() {
		s.cmd.Stderr = os.Stderr
	}
	var err error
	transport := &mcp.CommandTransport{Command: s.cmd, TerminateDuration: time.Minute}
	if s.ClientSession, err = s.client.Connect(m.T.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: c.revision}); err != nil {
		m.T.Fatal(err)
	}
	m.T.Cleanup(func() { _ = s.Close() })
	return s
}

// try calls a tool, and returns all of its text.
func (s session) try(tool, args string) (text string, failed bool) {
	result, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
	if err != nil {
		return err.Error(), true
	}
	for _, block := range result.Content {
		if block, ok := block.(*mcp.TextContent); ok {
			text += block.Text
		}
	}
	return text, result.IsError
}

func (s session) expect(fails bool, tool, args string, texts []string) string {
	s.t.Helper()
	text, failed := s.try(tool, args)
	if failed != fails || slices.ContainsFunc(texts, func(part string) bool { return !strings.Contains(text, part) }) {
		s.t.Fatalf("%s %.200s: failed is %v; want %v and %q in:\n%.2000s", tool, args, failed, fails, texts, text)
	}
	return text
}

// ok makes a call that must succeed, and whose result must hold each text.
func (s session) ok(tool, args string, texts ...string) string {
	s.t.Helper()
	return s.expect(false, tool, args, texts)
}

func (s session) refused(tool, args string, texts ...string) string {
	s.t.Helper()
	return s.expect(true, tool, args, texts)
}

// lists checks that the tools named are listed, and that those with a minus before them are not.
func (s session) lists(names ...string) {
	s.t.Helper()
	listed := map[string]bool{}
	for tool, err := range s.Tools(s.t.Context(), nil) {
		if err != nil {
			s.t.Fatal(err)
		}
		listed[tool.Name] = true
	}
	for _, name := range names {
		name, absent := strings.CutPrefix(name, "-")
		equal(s.t, name+" is listed", listed[name], !absent)
	}
}

func decode[T any](text string) (value T) {
	err := json.Unmarshal([]byte(text[strings.Index(text, "{"):]), &value)
	return must(value, err)
}
