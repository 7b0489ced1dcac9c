package cost

import (
	"net/http"

	"perch/shared/api/otlp/otlptest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// cpuPerSpan is the seconds that it takes to read, redact and pack a span.
const cpuPerSpan = 100e-6

// countSpans returns what one span uses, with content on, until its run is rolled
// up.
func (c *counter) countSpans() Usage {
	c.Do(c.Admin, "PUT /telemetry", `{"keep_content":true}`).Expect(http.StatusOK)
	load := otlptest.NewLoad(1)
	const minutes = 6
	exportThenWait := func(minute, agent int) {
		if minute > 0 || agent > 0 {
			return
		}
		c.Do(c.Agent, "POST //v1/traces", load.Busy(c.Now()), "Content-Type", "application/x-protobuf").Expect(http.StatusOK)
		c.request("Api")
	}
	c.minutes(minutes, exportThenWait) // which makes the agent and its rollups
	c.bucket.bytes.Store(0)
	used := c.minutes(minutes, exportThenWait).Plus(-minutes, c.ticks)
	used.BucketBytes = float64(c.bucket.bytes.Load())

	runs := apptest.Get[[]v1.Run](c.Perch, "/runs?limit=100")
	if len(runs) != 2*otlptest.BusyTraces || runs[0].EndedAt == nil || runs[0].Usage.EstimatedCostUSD == 0 {
		c.T.Fatalf("the exports made %+v", runs)
	}
	c.Do(c.Admin, "GET /agents/"+runs[0].AgentID+"/spans?run_id="+runs[0].RunID, nil).Expect(http.StatusOK, `"role":"assistant"`)
	return used.Times(1.0/otlptest.BusySpans).Plus(1, Usage{Functions: map[string]Work{"Api": {CPU: cpuPerSpan}}})
}
