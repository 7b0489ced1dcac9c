package apptest

import "slices"

// ExpectCalls checks that the tool calls found in history are those wanted, in any order, and that the charts count as many.
func (p *Perch) ExpectCalls(found, want []string) {
	p.T.Helper()
	type hour struct {
		ToolCalls int `json:"tool_calls"`
	}
	counted := 0
	for _, h := range Get[[]hour](p, "/stats") {
		counted += h.ToolCalls
	}
	if !slices.Equal(slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(want))) || counted != len(want) {
		p.T.Errorf("history has %v and the charts %d calls; want %v", found, counted, want)
	}
}
