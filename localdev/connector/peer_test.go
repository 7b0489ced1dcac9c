package connector

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"perch/shared/mcp"
)

func TestPanicFailsOnlyItsOwnRequest(t *testing.T) {
	var out bytes.Buffer
	p := peer{out: &out, notice: func(mcp.Message) {}, request: func(context.Context, mcp.Message) (mcp.Object, error) { panic("bad index") }}
	if err := p.serve(t.Context(), strings.NewReader(`{"id":1,"method":"a"}`)); err != nil || !strings.Contains(out.String(), "bad index") {
		t.Errorf("%v: %s", err, &out)
	}
}

func FuzzPeerAnswersOnlyInJSONRPC(f *testing.F) {
	f.Add([]byte(`{"id":1,"method":"a","params":{"roots":[{"uri":"file:///a%20b"},{"uri":"C:\\x"},7]}}` + "\n[1]\n\n" + `{"method":"notifications/cancelled","params":{"requestId":1}}`))
	f.Add([]byte("\ufeff{\"id\":null,\"method\":\"a\"}\r\n{\"id\":\"perch-1\",\"result\":{}}"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var out bytes.Buffer
		p := peer{out: &out, notice: func(mcp.Message) {}, request: func(_ context.Context, m mcp.Message) (mcp.Object, error) {
			for _, folder := range (&roots{log: slog.New(slog.DiscardHandler)}).parse(m.Params) {
				if !filepath.IsAbs(folder) {
					t.Errorf("the root %q depends on the working directory", folder)
				}
			}
			return mcp.Object{}, nil
		}}
		if err := p.serve(t.Context(), bytes.NewReader(input)); err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(out.Bytes()) {
			var m mcp.Message
			if err := json.Unmarshal(line, &m); err != nil || m.ID == nil || (m.Result == nil) == (m.Error == nil) {
				t.Errorf("%s: %v", line, err)
			}
		}
	})
}

func TestARequestPastALimitIsRefusedByItsIDAndTheSessionGoesOn(t *testing.T) {
	long := `"params":{"id":0,"text":"` + strings.Repeat("a", maxLine) + `","more":{"id":0}}`
	input := strings.Join([]string{
		`{"id":1,"method":"a",` + long + `}`,
		`{"method":"a",` + long + `,"id":"two","jsonrpc":"2.0"}`,
		`{"method":"a","params":{"list":[` + strings.Repeat("0,", mcp.MaxValues) + `0]},"id":3}`,
		`{"id":4,"method":"a"}`,
	}, "\n")
	var out bytes.Buffer
	p := peer{out: &out, notice: func(mcp.Message) {}, request: func(context.Context, mcp.Message) (mcp.Object, error) { return mcp.Object{}, nil }}
	err := p.serve(t.Context(), strings.NewReader(input))
	const want = `{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"the request is over the limit of 34 MiB"}}
{"jsonrpc":"2.0","id":"two","error":{"code":-32600,"message":"the request is over the limit of 34 MiB"}}
{"jsonrpc":"2.0","id":3,"error":{"code":-32600,"message":"The request has too many keys and values; the limit is 250000"}}
{"jsonrpc":"2.0","id":4,"result":{}}
`
	if err != nil || out.String() != want {
		t.Errorf("%v: %s", err, &out)
	}
}
