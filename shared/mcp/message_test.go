package mcp

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/fault"
)

const legacy, modern = "2025-11-25", "2026-07-28"

func request(method mcpgo.MCPMethod, revision string) Message {
	meta := Object{}.With(mcpgo.MetaKeyProtocolVersion, revision)
	return Message{ID: Encode(1), Method: method, Params: Object{}.With("_meta", meta)}
}

func TestResultsTakeTheFormOfTheClientsRevision(t *testing.T) {
	identity := `"_meta":` + string(Encode(Object{}.With(mcpgo.MetaKeyServerInfo, Implementation)))
	for _, c := range []struct {
		method             mcpgo.MCPMethod
		revision, in, want string
	}{
		{mcpgo.MethodToolsCall, modern, `{"content":[],"x":9007199254740993}`, `{PERCH,"content":[],"resultType":"complete","x":9007199254740993}`},
		{mcpgo.MethodToolsCall, modern, `{"_meta":{"io.modelcontextprotocol/serverInfo":{}},"resultType":"input_required"}`, `{PERCH,"resultType":"input_required"}`},
		{mcpgo.MethodToolsCall, legacy, `{"content":[],"structuredContent":[1]}`, `{"content":[{"type":"text","text":"[1]"}]}`},
		{mcpgo.MethodToolsCall, legacy, `{"_meta":{"io.modelcontextprotocol/serverInfo":{},"a":1}}`, `{"_meta":{"a":1}}`},
		{mcpgo.MethodToolsCall, legacy, `{"_meta":{"io.modelcontextprotocol/serverInfo":{}}}`, `{}`},
		{mcpgo.MethodToolsList, modern, `{"tools":[]}`, `{PERCH,"cacheScope":"private","resultType":"complete","tools":[],"ttlMs":0}`},
		{mcpgo.MethodResourcesRead, modern, `{"cacheScope":"public","ttlMs":5}`, `{PERCH,"cacheScope":"private","resultType":"complete","ttlMs":5}`},
		{mcpgo.MethodResourcesRead, legacy, `{"contents":[],"cacheScope":"public","ttlMs":5}`, `{"contents":[]}`},
	} {
		var in Object
		if err := json.Unmarshal([]byte(c.in), &in); err != nil {
			t.Fatal(err)
		}
		want := `{"jsonrpc":"2.0","id":1,"result":` + strings.Replace(c.want, "PERCH", identity, 1) + `}`
		if got := string(request(c.method, c.revision).Reply(in, nil).Encode()); got != want {
			t.Errorf("%s for %s = %s, want %s", c.in, c.revision, got, want)
		}
	}
}

func TestErrorsTakeTheCodeOfTheClientsRevision(t *testing.T) {
	missing := &Error{Code: -32002, Message: "missing"}
	for _, c := range []struct {
		err      error
		revision string
		want     int
	}{
		{missing, modern, -32602},
		{missing, legacy, -32002},
		{&Error{Code: -32050}, modern, -32050},
		{fault.NotFound("no such tool"), legacy, -32602},
		{fault.Invalid("cursor", "bad cursor"), legacy, -32602},
		{fault.Forbidden("stopped"), legacy, -32603},
		{errors.New("broken"), modern, -32603},
	} {
		if reply := request(mcpgo.MethodResourcesRead, c.revision).Reply(Object{}, c.err); reply.Result != nil || reply.Error.Code != c.want {
			t.Errorf("%v for %s: %s, want code %d", c.err, c.revision, reply.Encode(), c.want)
		}
	}
}
