package hook_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

// BenchmarkHook times the built binary from its start to its exit, as a client
// waits for it. Claude Code waits for the hook before a call, and other clients
// for the one after it too.
func BenchmarkHook(b *testing.B) {
	const toolCalls = 200
	program := perchtest.New(b).Build().Program
	for name, delay := range map[string]time.Duration{"local": 0, "delay200ms": 200 * time.Millisecond} {
		b.Run(name, func(b *testing.B) {
			p := apptest.Start(b, realClock)
			m := perchtest.New(b).Use(behind(b, p, func() bool { time.Sleep(delay); return true }), p.Agent)
			m.Program = program
			timed := func(event, fields string) time.Duration {
				began := time.Now()
				runHook(m, "claude", claudeEvent("s1", event, fields))
				return time.Since(began)
			}
			timed("UserPromptSubmit", "")
			var before, both []time.Duration
			for i := range toolCalls {
				fields := bash(fmt.Sprint("t", i), fmt.Sprint("go test ./pkg", i))
				pre := timed("PreToolUse", fields)
				time.Sleep(10 * time.Millisecond) // the tool runs
				before, both = append(before, pre), append(both, pre+timed("PostToolUse", fields+fmt.Sprintf(`, "tool_response": {"stdout": "%4000d"}`, i)))
				time.Sleep(10 * time.Millisecond)
			}
			perchtest.Eventually(b, "every call, once", func() bool { return len(calls(p, "shop")) == toolCalls })
			for unit, times := range map[string][]time.Duration{"before-call": before, "both-hooks": both} {
				slices.Sort(times)
				b.ReportMetric(times[toolCalls/2].Seconds()*1000, unit+"-p50-ms")
				b.ReportMetric(times[toolCalls*95/100].Seconds()*1000, unit+"-p95-ms")
			}
		})
	}
}
