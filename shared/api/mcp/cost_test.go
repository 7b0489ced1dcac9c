package mcp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
)

// allocationsOf counts those of the whole process, so its tests must not be parallel.
func allocationsOf(t *testing.T, p *apptest.Perch, handler http.Handler, path, body string) float64 {
	return testing.AllocsPerRun(20, func() {
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
		request.Header = http.Header{"Authorization": {"Bearer " + p.Agent}, "Content-Type": {"application/json"}}
		handler.ServeHTTP(reply, request)
		if reply.Code != http.StatusOK || strings.Contains(strings.ToLower(reply.Body.String()), `error"`) {
			t.Fatalf("status %d: %s", reply.Code, reply.Body)
		}
	})
}

func callOf(tool, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`
}

func TestAReportAllocatesLittleMoreThroughMCPThanThroughREST(t *testing.T) {
	p := apptest.Start(t)
	status := fmt.Sprintf(`{"agent_id":%q,"run_id":"r1","state":"running","message":"Loaded a file"}`, p.Register("builder"))
	rest, mcp := allocationsOf(t, p, p.API(), "/api/v1/status", status), allocationsOf(t, p, p.MCP(), "/mcp", callOf("post_status", status))
	if mcp > rest+100 {
		t.Errorf("%g allocations through MCP, and %g through REST", mcp, rest)
	}
}

func TestACallDoesNotDecodeAPolicyThatHasNotChanged(t *testing.T) {
	p := apptest.Start(t)
	addUpstream(p, "work", upstreamtest.NewMock(t, "build").URL)
	endpoint, call := p.MCP(), callOf("work__build", `{}`)
	without := allocationsOf(t, p, endpoint, "/mcp", call)
	for n := range 60 {
		p.Do(p.Admin, "PUT /gateway/policy/servers", fmt.Sprintf(`{"server":"other-%d","deny":["drop_%[1]d","delete_%[1]d","erase_%[1]d"]}`, n)).Expect(200)
	}
	if with := allocationsOf(t, p, endpoint, "/mcp", call); with > without+150 {
		t.Errorf("%g allocations with filters on other servers, and %g without", with, without)
	}
	p.Do(p.Admin, "PUT /gateway/policy/servers", `{"server":"work","deny":["build"]}`).Expect(200)
	p.Do(p.Agent, "POST //mcp", call).Expect(200, `"isError":true`)
}
