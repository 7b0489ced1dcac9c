package hook_test

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"perch/localdev/coding/hook"
)

// repeated is an endless reader of one byte.
type repeated byte

func (r repeated) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(r)
	}
	return len(p), nil
}

func TestInputThatIsTooLargeOrSlowIsCountedAndGetsNoStoppedCallThrough(t *testing.T) {
	const start, name = `{"session_id": "s1", "tool_name": "Write", "tool_input": `, `, "hook_event_name": "PreToolUse"}`
	around := func(before string, b byte, size int64, after string) io.Reader {
		return io.MultiReader(strings.NewReader(start+before), io.LimitReader(repeated(b), size), strings.NewReader(after+name))
	}
	stalled, stall := io.Pipe()
	defer stall.Close()
	r := stoppedSession(t, "codex")
	for _, c := range []struct {
		what    string
		input   io.Reader
		wait    time.Duration
		counted string
	}{
		{"a large file", around(`{"content": "`, 'x', 10<<20, `"}`), time.Minute, ""},
		{"a huge file", around(`{"content": "`, 'x', 65<<20, `"}`), time.Minute, "1 too slow or too large"},
		{"a huge structure", around(`[`, ' ', 9<<20, `]`), time.Minute, "2 too slow or too large"},
		{"a stall", io.MultiReader(strings.NewReader(start+`{"con`), stalled), 300 * time.Millisecond, "3 too slow or too large"},
		{"a cut", strings.NewReader(start + `{"con`), time.Minute, "1 unreadable"},
		{"a long name", strings.NewReader(`{"session_id": "s1", "tool_name": "` + strings.Repeat("n", 300) + `"` + name), time.Minute, "2 unreadable"},
	} {
		r.store.GiveUpAfter(c.wait, time.Minute)
		answer, _ := r.handle("codex", c.input)
		if !strings.Contains(answer, `"deny"`) {
			t.Errorf("%s got through: %q", c.what, answer)
		}
		if summary := r.store.Summary(); !strings.Contains(summary, c.counted) || c.counted == "" && summary != "" {
			t.Errorf("after %s the status is %q, want %q", c.what, summary, c.counted)
		}
	}
}

func TestALongStringIsShortenedBetweenItsEscapes(t *testing.T) {
	for shift := range 14 {
		long := strings.Repeat("x", hook.MaxString-shift) + strings.Repeat(`\\\u00e9\"\\`, 4)
		fields, err := hook.ReadFields(strings.NewReader(`{"a": {"long": "`+long+`", "path": "p"}, "b": 1}`), time.Minute)
		var a struct{ Long, Path string }
		if err != nil || json.Unmarshal(fields["a"], &a) != nil || a.Path != "p" || len(a.Long) < hook.MaxString-32 || string(fields["b"]) != "1" {
			t.Fatalf("cut %d bytes before the escapes: %v, %d bytes and %q", shift, err, len(a.Long), a.Path)
		}
	}
}

// Of an object, the scanner gives what package json does, however the input is split.
func FuzzReadFields(f *testing.F) {
	for _, seed := range []string{`{}`, ` {"a": "},\"\\", "b": [{"c": ","}]} x`, `{"a": 1,`, `{"a": ]}`, `[]`, `{"a": "\`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		input = input[:min(len(input), 300)]
		got, err := hook.ReadFields(iotest.OneByteReader(bytes.NewReader(input)), time.Minute)
		var want map[string]json.RawMessage
		if json.NewDecoder(bytes.NewReader(input)).Decode(&want) != nil || want == nil {
			return
		}
		if err != nil || !reflect.DeepEqual(map[string]json.RawMessage(got), want) {
			t.Fatalf("got %s, %v", got, err)
		}
	})
}
