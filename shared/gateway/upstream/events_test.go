package upstream

import (
	"encoding/json"
	"strings"
	"testing"

	"perch/shared/mcp"
)

// Whatever a server streams, what comes out can be sent on as JSON.
func FuzzEventStream(f *testing.F) {
	f.Add("event: message\r\nid: 1\r\ndata: {\"id\":1,\r\ndata: \"result\":{\"a\":[1e999]}}\r\n\r\n")
	f.Add("\uFEFFretry: 99999999999999\n: comment\ndata\n\ndata: {\"id\":null,\"error\":{\"code\":1,\"data\":\"\xff\"}}\n\n")
	f.Add("data: {\"id\":2,\"method\":\"ping\"}\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		events := newEventReader(strings.NewReader(stream), maxStreamBytes)
		for {
			e, err := events.next()
			if err != nil {
				return
			}
			m, err := parseMessage(e.data)
			if err != nil {
				continue
			}
			for _, out := range []mcp.Message{answerTo(m), m.Reply(m.Outcome())} {
				if text := out.Encode(); !json.Valid(text) || strings.Contains(string(text), "\n") {
					t.Fatalf("%q gave %q", e.data, text)
				}
			}
		}
	})
}
