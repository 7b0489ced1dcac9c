package mcp_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"perch/shared/app/apptest"
	"perch/shared/base/fault"
	"perch/shared/gateway/upstream/upstreamtest"
)

// No body makes /mcp fail, or answer with what is not JSON.
func FuzzGatewayRequest(f *testing.F) {
	for _, request := range []string{
		`"initialize","params":null`, `"tools/list","params":{"cursor":"-1"}`, `"tools/call"`, `"tools/call","params":[]`,
		`"tools/call","params":{"name":"work__build","arguments":7,"_meta":[]}`, `"prompts/get","params":{"name":"__"}`,
		`"tools/call","params":{"name":"search_embeddings","arguments":{"query":"note: AND (\" *"}}`,
		`"resources/read","params":{"uri":"perch://"}`, `"completion/complete","params":{"ref":null}`, "\"\xff\"",
	} {
		f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":` + request + `}`))
	}
	f.Add([]byte(`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`))
	f.Add([]byte(`null`))
	p := apptest.Start(f)
	addUpstream(p, "work", upstreamtest.NewMock(f, "build").URL)
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"prd","source_name":"checkout","content":"# Refunds\nA refund takes five days."}`).Expect(200)
	endpoint := p.MCP()
	f.Fuzz(func(t *testing.T, body []byte) {
		request, reply := httptest.NewRequest(http.MethodPost, "/mcp", bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+p.Agent)
		endpoint.ServeHTTP(reply, request)
		if got := reply.Body.Bytes(); reply.Code >= 500 || len(got) > 0 && !json.Valid(got) || bytes.Contains(got, []byte(fault.Internal.Message)) {
			t.Errorf("status %d: %s", reply.Code, got)
		}
	})
}
