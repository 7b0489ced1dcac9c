package hook_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// BenchmarkHook times the built binary from its start to its exit, as a client
// waits for it, in a repository and with `perch serve` on the same machine.
// Both hooks of Claude Code ask Perch for the run's stop.
func BenchmarkHook(b *testing.B) {
	const toolCalls = 200
	m := perchtest.New(b).Build()
	admin := m.Serve().Admin
	m.Write(".git/HEAD", "ref: refs/heads/main\n")
	m.Write(".git/config", "[remote \"origin\"]\n\turl = git@github.com:acme/shop.git\n")
	timed := func(event, fields string) (took time.Duration, answer string) {
		input := strings.Replace(claudeEvent("s1", event, fields), "/src/shop", m.Project, 1)
		began := time.Now()
		answer = m.Pipe(input, "hook", "claude").Expect(0).Stdout
		return time.Since(began), answer
	}

	timed("UserPromptSubmit", "")
	var before, both []time.Duration
	for i := range toolCalls {
		fields := bash(fmt.Sprint("t", i), fmt.Sprint("go test ./pkg", i))
		pre, _ := timed("PreToolUse", fields)
		time.Sleep(10 * time.Millisecond) // the tool runs
		post, _ := timed("PostToolUse", fields+fmt.Sprintf(`, "tool_response": {"stdout": "%4000d"}`, i))
		before, both = append(before, pre), append(both, pre+post)
		time.Sleep(10 * time.Millisecond)
	}
	for unit, times := range map[string][]time.Duration{"before-call": before, "both-hooks": both} {
		slices.Sort(times)
		b.ReportMetric(times[toolCalls/2].Seconds()*1000, unit+"-p50-ms")
		b.ReportMetric(times[toolCalls*95/100].Seconds()*1000, unit+"-p95-ms")
	}

	agent := "/agents/" + apptest.Must(client.List[v1.Agent](b.Context(), admin, "/agents"))[0].ID
	perchtest.Eventually(b, "every call, once", func() bool {
		return len(apptest.Must(client.List[rest.ToolCallEvent](b.Context(), admin, agent+"/tool-calls"))) == toolCalls
	})
	apptest.Must(client.Post[struct{}](b.Context(), admin, agent+"/stop", struct{}{}))
	if _, answer := timed("PreToolUse", bash("last", "ls")); !strings.Contains(answer, "deny") {
		b.Fatalf("the hooks were not asking Perch: a stopped call got %q", answer)
	}
}
