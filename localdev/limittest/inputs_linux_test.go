//go:build integration

package limittest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"perch/shared/base/input"
	"perch/shared/mcp"
)

// schema is as much of a route's or a tool's JSON Schema as making input needs.
type schema struct {
	Ref        string             `json:"$ref"`
	Type       any                `json:"type"`
	Enum       []json.RawMessage  `json:"enum"`
	Items      *schema            `json:"items"`
	Properties map[string]*schema `json:"properties"`
	Required   []string           `json:"required"`
}

func (s *schema) is(kind string) bool { return strings.Contains(fmt.Sprint(s.Type), kind) }

// raw is JSON text.
type raw = string

type members map[string]raw

func (m members) json() raw {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, fmt.Sprintf("%q:%s", name, m[name]))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func (m members) with(name string, value raw) members {
	changed := maps.Clone(m)
	changed[name] = value
	return changed
}

func quote(text string) raw { return raw(mcp.Encode(text)) }

func listOf(n int, item raw) raw { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// numbered repeats a format with one verb, which gets 0, 1, 2 and so on.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func mapOf(n int, value raw) raw {
	return "{" + strings.TrimSuffix(numbered(n, `"k%d":`+value+","), ",") + "}"
}

// textLimits are the lengths at which Perch limits texts.
var textLimits = []int{200, 2000, 32 << 10, 128 << 10, 4 << 20}

// wordy has what redaction, fingerprints and search each stop at.
const wordy = "Key token=a1b2 at /srv/x.go:12 failed. "

func textOf(start string, length int) raw {
	return `"` + (start + strings.Repeat(wordy, length/len(wordy)+1))[:length-1] + `x"`
}

// attack sends what is worst for one route or tool, starting from input that it takes.
type attack struct {
	// send reports whether the input was taken.
	send func(what string, body raw) bool
	// usual gives input that is taken, with names that are not in use yet.
	usual   func() members
	resolve func(*schema) *schema
	// largest is about the most bytes that a request may have.
	largest int
}

func (a attack) run(s *schema) {
	a.send("usual input", a.usual().json())
	a.send("unknown members", a.usual().with("unknown", listOf(mcp.MaxValues/3-100, `{"a":0}`)).json())
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		a.field(name, a.resolve(s.Properties[name]), func(value raw) raw { return a.usual().with(name, value).json() })
	}
}

// field tries one field, which place puts into a whole input.
func (a attack) field(name string, s *schema, place func(raw) raw) {
	try := func(what string, value raw) bool { return a.send(name+": "+what, place(value)) }
	switch {
	case s.is("boolean"):
	case s.is("integer"), s.is("number"):
		for _, n := range []raw{"0", "-1", "1000", "1000000000000", "9223372036854775807", "-9223372036854775808", "1e999"} {
			try(n, n)
		}
	case s.is("string"):
		a.text(name, try)
	case s.is("array"):
		item := raw(`"a*b"`)
		if !a.resolve(s.Items).is("string") {
			item = a.usual().json()
		}
		for _, n := range []int{100, 101, input.MaxEntries - 100} {
			try(fmt.Sprint(n, " items"), listOf(n, item))
		}
		try("a long item", listOf(1, textOf("", a.largest)))
		try("empty items", listOf(a.largest/3, "{}"))
	case s.Properties != nil:
		for _, inner := range slices.Sorted(maps.Keys(s.Properties)) {
			a.field(name+"."+inner, a.resolve(s.Properties[inner]), func(value raw) raw { return place(members{inner: value}.json()) })
		}
	default:
		try("64 KiB of members", mapOf(5000, `"v"`))
		try("many members", mapOf(input.MaxEntries-100, `"v"`))
		try("many objects", mapOf(mcp.MaxValues/4-100, `{"a":0}`))
		try("empty objects", `{"a":`+listOf(a.largest/3, "{}")+"}")
		try("a long text", `{"a":`+textOf("", a.largest)+"}")
		for _, depth := range []int{32, 199, mcp.MaxDepth - 10, 1 << 19} {
			try(fmt.Sprint(depth, " levels"), strings.Repeat(`{"a":`, depth)+"0"+strings.Repeat("}", depth))
		}
	}
}

// text finds a field's limit, by trying each length and one more until one is refused.
func (a attack) text(name string, try func(what string, value raw) bool) {
	ofLength := func(length int) bool {
		var start string
		_ = json.Unmarshal([]byte(a.usual()[name]), &start) // a field that is usually absent starts with nothing
		if strings.HasPrefix(start, "http") {
			start += "/"
		}
		return try(fmt.Sprint(length, " bytes"), textOf(start, length))
	}
	for _, limit := range textLimits {
		if !ofLength(limit) || !ofLength(limit+1) {
			break
		}
	}
	ofLength(a.largest)
}
