package gateway

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// The quick test that spares most results must never let through what the full one would hide.
func FuzzHideInJSON(f *testing.F) {
	f.Add("tok/en+0123=", "Bearer ", "<b>")
	f.Add("----....", `\u00`, "")
	f.Add("two long-enough words", "é", `\`)
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		for _, form := range []string{secret, url.QueryEscape(secret), string(mcp.Encode(secret))} {
			said := strings.ToValidUTF8(before+form+after, "")
			var escaped strings.Builder
			for _, r := range said {
				if r < 0x80 {
					fmt.Fprintf(&escaped, `\u%04x`, r)
				} else {
					escaped.WriteRune(r)
				}
			}
			for _, encoded := range []json.RawMessage{mcp.Encode(said), json.RawMessage(`"` + escaped.String() + `"`)} {
				var got string
				want := upstream.Hide(said, formsOf([]string{secret}))
				if err := json.Unmarshal(hideInJSON(encoded, []string{secret}), &got); (err != nil || got != want) && strings.TrimSpace(secret) != "" {
					t.Fatalf("%s became %q, %v; want %q", encoded, got, err, want)
				}
			}
		}
	})
}

func TestAServerIsNamedAfterItsHost(t *testing.T) {
	for address, want := range map[string]string{
		"https://mcp.linear.app/mcp": "linear", " https://API.githubcopilot.com/mcp/": "githubcopilot", "https://wiki.example.co.uk": "wiki",
		"http://localhost:8080/mcp": "localhost", "http://127.0.0.1:8080": "server", "": "server",
	} {
		if got := nameFromURL(address); got != want {
			t.Errorf("%q is named %q, want %q", address, got, want)
		}
	}
}
