//go:build integration

package limittest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/mcp"
)

// largestBody fits in a request with room for its other members.
const largestBody = 5_800_000

// server is perch serve, with one of each thing that routes name.
type server struct {
	*process
	*perchtest.Server
	machine *perchtest.Machine
	// ids has a path's parameter by the part of the path before it.
	ids      map[string]string
	upstream string
	receiver string
	serial   int
}

func startServer(t testing.TB) *server {
	m := perchtest.New(t).Build()
	s := &server{Server: m.Serve(), machine: m, upstream: upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Styles[0])}
	s.process = underCap(t, s.PID)
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	s.receiver = receiver.URL
	create := func(path string, body members) string {
		_, reply, err := s.do("POST", "/api/v1"+path, body.json())
		var created struct{ ID, Name string }
		if json.Unmarshal(reply, &created) != nil || created.ID+created.Name == "" {
			t.Fatalf("%s: %s, %v", path, reply, err)
		}
		return cmp.Or(created.ID, created.Name)
	}
	s.ids = map[string]string{"sources": "guide", "chunks": "0"}
	s.ids["agents"] = create("/agents/register", members{"name": `"worker"`})
	s.ids["servers"] = create("/servers", members{"name": `"sample"`, "url": quote(s.upstream)})
	for _, collection := range []string{"alerts", "keys", "people"} {
		s.ids[collection] = create("/"+collection, s.usual())
	}
	return s
}

// usual suits nearly every route and tool, which ignore the rest. Its only addresses are the test's own.
func (s *server) usual() members {
	s.serial++
	return members{
		"name": quote(fmt.Sprint("n", s.serial)), "email": quote(fmt.Sprint(s.serial, "@example.com")), "role": `"viewer"`,
		"agent_id": quote(s.ids["agents"]), "kind": `"error"`, "state": `"running"`, "message": `"Disk full"`, "tool_name": `"sql"`,
		"condition": `"agent_looping"`, "channel_type": `"generic"`, "webhook_url": quote(s.receiver), "url": quote(s.upstream),
		"source_type": `"doc"`, "source_name": `"guide"`, "document_name": `"guide"`, "content": `"# Guide\nText."`, "query": `"text"`, "task": `"Plan"`,
		"server": quote(s.ids["servers"]), "tool": `"echo"`, "policy": `"approved"`, "instructions": `"Be brief."`, "settings": `"{\"mcpServers\":{}}"`,
	}
}

func (s *server) do(method, path, body string, headers ...string) (status int, reply []byte, err error) {
	request := apptest.Must(http.NewRequest(method, s.URL+path, strings.NewReader(body)))
	request.Header.Set("X-API-Key", s.AdminKey)
	request.Header.Set("Content-Type", "application/json")
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

func outcomeOf(status int, reply []byte, err error) outcome {
	switch {
	case err != nil:
		return outcome{failure: err}
	case status >= http.StatusInternalServerError || status >= http.StatusBadRequest && len(reply) == 0:
		return outcome{failure: fmt.Errorf("%d %s", status, reply)}
	case status >= http.StatusBadRequest:
		return outcome{refusal: string(reply)}
	}
	return outcome{}
}

func (s *server) send(what, method, path, body string, headers ...string) bool {
	return s.measure(what, func() outcome { return outcomeOf(s.do(method, path, body, headers...)) })
}

type operation struct {
	method, path string
	Parameters   []struct {
		Name, In string
		Schema   *schema
	}
	RequestBody struct {
		Content map[string]struct{ Schema *schema }
	}
}

// routes gives each route of the OpenAPI document its worst, in an order that reads what was written.
func (s *server) routes(methods ...string) {
	var document struct {
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]*schema }
	}
	_, reply, err := s.do("GET", "/api/v1/openapi.json", "")
	if err := errors.Join(err, json.Unmarshal(reply, &document)); err != nil || len(document.Paths) == 0 {
		s.t.Fatalf("no routes: %v", err)
	}
	resolve := func(from *schema) *schema {
		return cmp.Or(document.Components.Schemas[strings.TrimPrefix(from.Ref, "#/components/schemas/")], from)
	}
	for _, method := range methods {
		for _, path := range slices.Sorted(maps.Keys(document.Paths)) {
			if op, served := document.Paths[path][strings.ToLower(method)]; served && path != "/api/v1/exit" {
				op.method, op.path = method, path
				s.parameters(op)
				s.body(op, resolve)
			}
		}
	}
}

// address fills a path's parameters, one of them with a value of the caller's.
func (s *server) address(path, name, value string) string {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if part == "{"+name+"}" {
			parts[i] = value
		} else if strings.HasPrefix(part, "{") {
			parts[i] = cmp.Or(s.ids[parts[i-1]], "none")
		}
	}
	return strings.Join(parts, "/")
}

func (s *server) parameters(op operation) {
	for _, p := range op.Parameters {
		values := []string{strings.Repeat("a", 200), strings.Repeat("a+", 1000), strings.Repeat("a", 9000), strings.Repeat("a", 11_000)}
		if p.Schema.is("integer") {
			values = []string{"-1", "100", "10000", "9223372036854775807", "9223372036854775808"}
		}
		for _, value := range values {
			what, path := fmt.Sprintf("%s %s %s=%.20s (%d bytes)", op.method, op.path, p.Name, value, len(value)), s.address(op.path, p.Name, value)
			var headers []string
			switch p.In {
			case "query":
				path += "?" + p.Name + "=" + value + "&q=text"
			case "header":
				headers = []string{p.Name, value}
			}
			s.send(what, op.method, path, s.usual().json(), headers...)
		}
	}
}

func (s *server) body(op operation, resolve func(*schema) *schema) {
	send := func(what string, body raw) bool {
		return s.send(op.method+" "+op.path+" "+what, op.method, s.address(op.path, "", ""), body)
	}
	if send("past 6 MB", textOf("", 6<<20)) {
		s.t.Errorf("%s %s took more than 6 MB", op.method, op.path)
	}
	if described := op.RequestBody.Content["application/json"].Schema; described != nil {
		usual := func() members {
			body := s.usual()
			if strings.HasPrefix(op.path, "/api/v1/servers") || strings.HasPrefix(op.path, "/api/v1/gateway/policy") { // they refuse unknown fields
				maps.DeleteFunc(body, func(name string, _ raw) bool { return resolve(described).Properties[name] == nil })
			}
			return body
		}
		attack{send: send, usual: usual, resolve: resolve, largest: largestBody}.run(resolve(described))
	} else {
		send("no body", "")
		send("an unread body", textOf("", largestBody))
	}
}

// toolOutcome reads the reply to a tools/call.
func toolOutcome(reply []byte) outcome {
	var m mcp.Message
	if err := json.Unmarshal(reply, &m); err != nil {
		return outcome{failure: fmt.Errorf("%w: %s", err, reply)}
	}
	var refusal string
	if m.Error != nil {
		refusal = m.Error.Message
	} else if m.Result.Flag("isError") {
		refusal = m.Result.Objects("content")[0].Text("text")
	}
	if strings.Contains(refusal, "Perch failed") || strings.Contains(refusal, "connect failed") {
		return outcome{failure: errors.New(refusal)}
	}
	return outcome{refusal: refusal}
}

func toolCall(name string, args raw) raw {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":` + quote(name) + `,"arguments":` + args + `}}`
}

const listTools = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

type listedTool struct {
	Name        string
	InputSchema *schema
}

// toolsIn reads a tools/list, less the tools of other servers.
func toolsIn(t testing.TB, reply []byte) []listedTool {
	var list struct{ Result struct{ Tools []listedTool } }
	if err := json.Unmarshal(reply, &list); err != nil || len(list.Result.Tools) == 0 {
		t.Fatalf("no tools: %v: %.300s", err, reply)
	}
	return slices.DeleteFunc(list.Result.Tools, func(tool listedTool) bool { return strings.Contains(tool.Name, mcp.Separator) })
}

func inPlace(s *schema) *schema { return s }

func (s *server) tools() {
	_, reply, _ := s.do("POST", "/mcp", listTools)
	for _, tool := range toolsIn(s.t, reply) {
		send := func(what string, args raw) bool {
			return s.measure(tool.Name+" "+what, func() outcome {
				status, reply, err := s.do("POST", "/mcp", toolCall(tool.Name, args))
				if status == http.StatusOK {
					return toolOutcome(reply)
				}
				return outcomeOf(status, reply, err)
			})
		}
		attack{send: send, usual: s.usual, resolve: inPlace, largest: largestBody}.run(tool.InputSchema)
	}
}

func gzipped(data string) string {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zip, data) // the writer is a buffer
	_ = zip.Close()
	return packed.String()
}

func field(number protowire.Number, content string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
}

func protobufExport(records string) string { return gzipped(field(1, field(2, records))) }

var asProtobuf = []string{"Content-Type", "application/x-protobuf", "Content-Encoding", "gzip"}

// exports covers the routes of OTLP, which are not in the OpenAPI document.
func (s *server) exports() {
	for _, signal := range []struct {
		path, start string
		// parts is a record with n of its largest parts, each empty.
		parts func(n int) string
		name  string
	}{
		{"traces", `{"resourceSpans":[{"scopeSpans":[{"spans":`, func(n int) string { return strings.Repeat(field(13, ""), n) }, "links"},
		{"logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":`, func(n int) string { return strings.Repeat(field(6, ""), n) }, "attributes"},
		{"metrics", `{"resourceMetrics":[{"scopeMetrics":[{"metrics":`, func(n int) string { return field(10, strings.Repeat(field(1, ""), n)) }, "metadata"},
	} {
		try := func(what string, inside bool, body string, headers ...string) {
			if s.send("POST /v1/"+signal.path+" "+what, "POST", "/v1/"+signal.path, body, headers...) != inside {
				s.t.Errorf("%s, %s: want taken to be %v", signal.path, what, inside)
			}
		}
		asJSON := func(records raw) string { return gzipped(signal.start + records + "}]}]}") }
		for n, inside := range map[int]bool{49_990: true, 50_001: false, 5_000_000: false} {
			try(fmt.Sprint(n, " records"), inside, protobufExport(strings.Repeat(field(2, ""), n)), asProtobuf...)
			try(fmt.Sprint(n, " records in JSON"), inside, asJSON(listOf(n, "{}")), "Content-Encoding", "gzip")
		}
		for n, inside := range map[int]bool{519_990: true, 520_001: false} {
			try(fmt.Sprint(n, " parts"), inside, protobufExport(field(2, signal.parts(n))), asProtobuf...)
			try(fmt.Sprint(n, " parts in JSON"), inside, asJSON(`[{"`+signal.name+`":`+listOf(n, "{}")+"}]"), "Content-Encoding", "gzip")
		}
		try("a long text", true, asJSON(`[{"name":`+textOf("", 16<<20-200)+"}]"), "Content-Encoding", "gzip")
		try("past 16 MiB", false, protobufExport(strings.Repeat("\x00", 200<<20)), asProtobuf...)
	}
}

// together sends n of one request at once.
func (s *server) together(what string, n int, method, path, body string, headers ...string) {
	s.measure(fmt.Sprint(n, " at once: ", what), func() outcome {
		var requests errgroup.Group
		for range n {
			requests.Go(func() error {
				status, reply, err := s.do(method, path, body, headers...)
				if status == http.StatusServiceUnavailable && bytes.Contains(reply, []byte("too many requests are waiting")) {
					return nil
				}
				return outcomeOf(status, reply, err).failure
			})
		}
		return outcome{failure: requests.Wait()}
	})
}

func (s *server) longestReports() {
	long := members{"kind": `"error"`, "agent": `"talker"`, "message": textOf("", 128<<10), "stack_trace": textOf("", 128<<10)}.json()
	if !s.send("a batch of the longest reports", "POST", "/api/v1/reports", `{"reports":`+listOf(22, long)+"}") {
		s.t.Error("a batch inside the limits was refused")
	}
}

func (s *server) crowds() {
	s.together("exports", 20, "POST", "/v1/metrics", protobufExport(field(2, field(10, strings.Repeat(field(1, ""), 519_990)))), asProtobuf...)
	s.together("empty reports", 40, "POST", "/api/v1/reports", `{"reports":`+listOf(largestBody/3, "{}")+"}")
	s.together("many objects", 20, "POST", "/mcp", toolCall("list_agents", `{"unknown":`+listOf(mcp.MaxValues/3-100, `{"a":0}`)+"}"))
	s.longestReports()
	s.together("the largest page", 400, "GET", "/api/v1/errors?limit=100", "")
}

// stalls leaves requests unfinished, with no key, and then reports as an agent would.
func (s *server) stalls() {
	const post = "POST /api/v1/reports HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 5800001\r\n\r\n"
	for _, stall := range []struct {
		what        string
		connections int
		sent        string
	}{
		{"uploads", 200, post + strings.Repeat(" ", largestBody)},
		{"small uploads", 2500, post + strings.Repeat(" ", 30_000)},
		{"headers", 2500, "GET / HTTP/1.1\r\nLong: " + strings.Repeat("a", 15_000)},
	} {
		var open []net.Conn
		answered := s.measure(fmt.Sprint(stall.connections, " at once: stalled ", stall.what), func() outcome {
			for range stall.connections {
				conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
				if err != nil {
					return outcome{failure: err}
				}
				open = append(open, conn)
				_, _ = io.WriteString(conn, stall.sent) // Perch may cut it off
			}
			http.DefaultTransport.(*http.Transport).CloseIdleConnections()
			small := outcomeOf(s.do("POST", "/api/v1/status", `{"agent":"honest","state":"running"}`))
			return cmp.Or(small, outcomeOf(s.do("POST", "/api/v1/errors", `{"agent":"honest","message":`+textOf("", 128<<10)+"}")))
		})
		if !answered {
			s.t.Errorf("stalled %s lock out reports", stall.what)
		}
		for _, conn := range open {
			conn.Close()
		}
	}
}

// oneAtATime is every case in which a request is alone.
func (s *server) oneAtATime() {
	s.exports()
	s.tools()
	s.longestReports()
	s.routes("POST", "PUT", "PATCH", "GET", "DELETE")
}

func TestIntegrationEveryRouteAndToolAnswersItsWorstInputUnderTheCap(t *testing.T) {
	startServer(t).oneAtATime()
}

func TestIntegrationManyHeavyOrStalledRequestsStayUnderTheCapAndLockOutNoReport(t *testing.T) {
	s := startServer(t)
	s.crowds()
	s.stalls()
}

func BenchmarkWorstRequests(b *testing.B) {
	s := startServer(b)
	for b.Loop() {
		s.oneAtATime()
	}
	s.report(b)
}
