//go:build integration

package connector_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/connector/toolkit/search"
	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/gateway/upstream/upstreamtest"
)

// pipe is a client that adds as little time as it can.
type pipe struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func openPipe(m *perchtest.Machine, args ...string) pipe {
	cmd := m.Command(append([]string{"connect"}, args...)...)
	p := pipe{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	must(0, cmd.Start())
	if answer := p.ask(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`); !strings.Contains(answer, "read_file") {
		m.T.Fatal(answer)
	}
	return p
}

func (p pipe) ask(line string) string {
	must(io.WriteString(p.in, line+"\n"))
	return must(p.out.ReadString('\n'))
}

func (p pipe) close() {
	must(0, p.in.Close())
	must(0, p.cmd.Wait())
}

func toolCall(name, args string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, args)
}

func resultOf[T any](answer string) T {
	return decode[T](decode[struct {
		Result struct{ Content []struct{ Text string } }
	}](answer).Result.Content[0].Text)
}

// timings are in milliseconds.
type timings []float64

func (t *timings) measure(f func()) {
	began := time.Now()
	f()
	*t = append(*t, time.Since(began).Seconds()*1000)
}

func (t timings) percentile(p int) float64 { return slices.Sorted(slices.Values(t))[len(t)*p/100] }

func BenchmarkConnector(b *testing.B) {
	m := perchtest.New(b).Build()
	b.Run("initialize", func(b *testing.B) { benchmarkInitialize(b, m) })
	server := m.Serve()
	b.Run("bridge", func(b *testing.B) { benchmarkBridge(b, m, server) })
	b.Run("search_files", func(b *testing.B) { benchmarkSearch(b, m) })
}

// From the start of the process to its answer, when it has to start the daemon and when that is running.
func benchmarkInitialize(b *testing.B, m *perchtest.Machine) {
	var cold, warm timings
	for range 5 {
		for i := range 11 {
			var p pipe
			into := &warm
			if i == 0 {
				into = &cold
			}
			into.measure(func() { p = openPipe(m) })
			p.ask(toolCall("list_agents", `{}`))
			p.close()
		}
		m.Run("exit").Expect(0, "Perch has stopped")
	}
	b.ReportMetric(cold.percentile(50), "no-daemon-p50-ms")
	b.ReportMetric(warm.percentile(50), "p50-ms")
	b.ReportMetric(warm.percentile(95), "p95-ms")
}

// The same calls, in turn straight to /mcp and through the connector.
func benchmarkBridge(b *testing.B, m *perchtest.Machine, server *perchtest.Server) {
	p := openPipe(m)
	defer p.close()
	direct := func(line string) string {
		request := must(http.NewRequestWithContext(b.Context(), http.MethodPost, server.URL+"/mcp", strings.NewReader(line)))
		request.Header = http.Header{"Authorization": {"Bearer " + server.AgentKey}, "Content-Type": {"application/json"}}
		response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // the next line does
		defer response.Body.Close()
		return string(must(io.ReadAll(response.Body)))
	}
	compare := func(unit, line, want string) {
		var took [2]timings
		for range 1000 {
			for i, send := range []func(string) string{direct, p.ask} {
				var answer string
				if took[i].measure(func() { answer = send(line) }); !strings.Contains(answer, want) || strings.Contains(answer, `"isError":true`) {
					b.Fatal(answer)
				}
			}
		}
		b.ReportMetric(took[0].percentile(50), unit+"-direct-p50-ms")
		b.ReportMetric(took[1].percentile(50)-took[0].percentile(50), unit+"-added-p50-ms")
		b.ReportMetric(took[1].percentile(95)-took[0].percentile(95), unit+"-added-p95-ms")
	}
	compare("read", toolCall("list_agents", `{}`), "content")
	agent := resultOf[v1.Registered](p.ask(toolCall("register_agent", `{"name":"bench"}`)))
	compare("report", toolCall("post_status", fmt.Sprintf(`{"agent_id":%q,"run_id":%q,"state":"running"}`, agent.ID, agent.RunID)), agent.RunID)
}

// BenchmarkConnectorCPU gives the connector's own CPU time for small and large messages, to Perch and to a stdio server.
func BenchmarkConnectorCPU(b *testing.B) {
	r, remote := newRig(b), upstreamtest.NewMock(b)
	textOf := func(megabytes int) string {
		return `"` + strings.Repeat(`A line of some fifty bytes, with a \"word\" quoted\n`, megabytes*19_000) + `"`
	}
	results := map[string]string{"tool_0": `"small"`, "tool_1": textOf(1), "tool_4": textOf(4)}
	remote.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		c.Reply(w, `{"content":[{"type":"text","text":`+results[c.Params.Name]+`}]}`)
	}
	tools := make([]string, 1000)
	for i := range tools {
		tools[i] = upstreamtest.Tool(fmt.Sprint("tool_", i), strings.Repeat("Finds records of one kind. ", 24))
	}
	remote.SetTools(tools...)
	r.addUpstream("team", remote.URL)
	r.Settings(sampleServer(r.Machine, "notes"))
	p := openPipe(r.Machine)
	defer p.close()
	for _, c := range []struct {
		unit, line, want string
		times            int
	}{
		{"bridge", toolCall("team__tool_0", `{}`), "small", 200},
		{"bridge-result-1MB", toolCall("team__tool_1", `{}`), "quoted", 8},
		{"bridge-result-4MB", toolCall("team__tool_4", `{}`), "quoted", 3},
		{"bridge-argument-5MB", toolCall("team__tool_0", `{"text":`+textOf(5)+`}`), "small", 2},
		{"list-1000", `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, "tool_999", 10},
		{"stdio", toolCall("notes__echo", `{"a":"small"}`), "small", 200},
		{"stdio-echo-1MB", toolCall("notes__echo", `{"text":`+textOf(1)+`}`), "quoted", 4},
	} {
		p.ask(c.line)
		before := perchtest.CPUTime(p.cmd.Process.Pid)
		for range c.times {
			if answer := p.ask(c.line); !strings.Contains(answer, c.want) {
				b.Fatalf("%s: %.300s", c.unit, answer)
			}
		}
		b.ReportMetric((perchtest.CPUTime(p.cmd.Process.Pid)-before).Seconds()*1000/float64(c.times), c.unit+"-cpu-ms")
	}
}

// Whole calls, recording included, in turn with whole runs of ripgrep. Both must find the same number of lines.
func benchmarkSearch(b *testing.B, m *perchtest.Machine) {
	goroot := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	tree := must(filepath.EvalSymlinks(filepath.Join(goroot, "src")))
	p := openPipe(m, "--root", tree)
	defer p.close()
	for _, c := range []struct{ unit, pattern, args, flag string }{
		{"text", "ErrDeadlineExceeded", "", "--fixed-strings"},
		{"any-case", "deadline exceeded", `,"ignore_case":true`, "--ignore-case"},
		{"regex", `func \(\w+ \*\w+\) Close\(\)`, `,"regex":true`, "--case-sensitive"},
		{"alternatives", `FIXME|XXX:|HACK\b`, `,"regex":true`, "--case-sensitive"},
	} {
		var ours, theirs timings
		for range 7 {
			var answer string
			var lines []byte
			ours.measure(func() {
				answer = p.ask(toolCall("search_files", fmt.Sprintf(`{"pattern":%q,"limit":1000%s}`, c.pattern, c.args)))
			})
			theirs.measure(func() {
				lines = must(exec.Command(required(b, "PERCH_TEST_RIPGREP"), "--no-config", "--hidden", "--line-number", c.flag, c.pattern, tree).Output())
			})
			if page := resultOf[search.Page](answer); len(page.Matches) != bytes.Count(lines, []byte("\n")) {
				b.Fatalf("%s: %d lines, but ripgrep finds %d", c.pattern, len(page.Matches), bytes.Count(lines, []byte("\n")))
			}
		}
		b.ReportMetric(ours.percentile(50), c.unit+"-ms")
		b.ReportMetric(ours.percentile(50)/theirs.percentile(50), c.unit+"-x-ripgrep")
	}
	var peakKB float64
	_, peak, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))), "VmHWM:")
	must(fmt.Sscan(peak, &peakKB))
	b.ReportMetric(peakKB/1024, "peak-MB")
}
