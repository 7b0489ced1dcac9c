package upstream

import (
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

// Whatever a server sends is refused as malformed, or can be passed on to any revision.
func FuzzMessage(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"result":{"structuredContent":[1],"_meta":{"io.modelcontextprotocol/serverInfo":{}}}}`))
	f.Add([]byte("{\"id\":null,\"error\":{\"code\":-1,\"message\":\"\xff\"}}"))
	f.Add([]byte(`{"id":"a","result":{"content":null,"_meta":7}}`))
	f.Add([]byte(`[]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseMessage(data)
		if err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		for _, revision := range mcpgo.ValidProtocolVersions {
			request := mcp.Message{Method: mcpgo.MethodResourcesRead, Params: paramsFor(nil, revision)}
			if out := request.Reply(m.Outcome()).Encode(); err == nil && (!json.Valid(out) || !utf8.Valid(out)) {
				t.Errorf("passed on as %q", out)
			}
		}
	})
}
