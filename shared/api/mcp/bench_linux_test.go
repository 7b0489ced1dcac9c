package mcp_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/mcp"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// records is a JSON list of about so many bytes, such as an API returns.
func records(size int) string {
	var list strings.Builder
	for n := 0; list.Len() < size; n++ {
		fmt.Fprintf(&list, `,{"id":%d,"title":"The invoice of March is missing a line for the second warehouse","state":"open","url":"https://example.com/issues/%[1]d"}`, n)
	}
	return "[" + list.String()[1:] + "]"
}

// BenchmarkHandler gives the CPU time of one request to a handler, with no listener
// in front. That of a relayed request includes its upstream's, in the same process.
func BenchmarkHandler(b *testing.B) {
	p, mock := apptest.Start(b), upstreamtest.NewMock(b, "lookup", "1MB", "4MB")
	results := map[string]string{"lookup": `{"content":[{"type":"text","text":"lookup"}]}`}
	for name, size := range map[string]int{"1MB": 900_000, "4MB": 3_600_000} {
		results[name] = fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, mcp.Encode(records(size)))
	}
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) { c.Reply(w, results[c.Params.Name]) }
	addUpstream(p, "work", mock.URL)
	many, tools := upstreamtest.NewMock(b), make([]string, 1000)
	for i := range tools {
		tools[i] = upstreamtest.Tool(fmt.Sprint("find_", i), strings.Repeat("Finds records of one kind. ", 24))
	}
	many.SetTools(tools...)
	addUpstream(p, "many", many.URL)

	agent, endpoint := p.Register("builder"), p.MCP()
	status := fmt.Sprintf(`{"agent_id":%q,"run_id":"r1","state":"running","message":%q}`, agent, strings.Repeat("Loaded another file. ", 10))
	for _, c := range []struct {
		name, path, body, want string
		handler                http.Handler
		times                  int
	}{
		{"rest-report", "/api/v1/status", status, "r1", p.API(), 2000},
		{"report", "/mcp", callOf("post_status", status), "r1", endpoint, 2000},
		{"call", "/mcp", callOf("work__lookup", `{"query":"open issues of the billing team","page":2}`), "lookup", endpoint, 2000},
		{"result-1MB", "/mcp", callOf("work__1MB", `{}`), "invoice", endpoint, 8},
		{"result-4MB", "/mcp", callOf("work__4MB", `{}`), "invoice", endpoint, 3},
		{"argument-1MB", "/mcp", callOf("work__lookup", `{"rows":`+records(1_000_000)+`}`), "lookup", endpoint, 4},
		{"argument-5MB", "/mcp", callOf("work__lookup", fmt.Sprintf(`{"text":%s}`, mcp.Encode(records(4_500_000)))), "lookup", endpoint, 2},
		{"list-1000", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "find_999", endpoint, 30},
	} {
		send := func(b *testing.B) {
			request := apptest.Must(http.NewRequestWithContext(b.Context(), http.MethodPost, c.path, strings.NewReader(c.body)))
			request.Header = http.Header{"Authorization": {"Bearer " + p.Agent}, "X-Perch-Agent": {"builder"}, "X-Perch-Run": {"r1"}}
			reply := httptest.NewRecorder()
			c.handler.ServeHTTP(reply, request)
			if got := reply.Body.Bytes(); !bytes.Contains(got, []byte(c.want)) || bytes.Contains(got, []byte(`"isError"`)) {
				b.Fatalf("%.300s", got)
			}
		}
		b.Run(c.name, func(b *testing.B) {
			send(b)
			before := cpuTime(b)
			for range c.times {
				send(b)
			}
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(c.times), "cpu-µs")
		})
	}
}
