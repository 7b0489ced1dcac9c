package mcp_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/table/tabletest"
)

// The table calls of a gateway call, and of the admission of a stdio server's, as counted before filters could hold one.
const relayedTableCalls, admittedTableCalls = 4, 2

// unheldRig is a Perch that counts its table calls. No filter holds its tool "lookup".
type unheldRig struct {
	*apptest.Perch
	meter *tabletest.Meter
}

// newUnheldRig takes the members of a filter on every server.
func newUnheldRig(t testing.TB, filter string) unheldRig {
	var r unheldRig
	r.Perch = apptest.Start(t, func(o *app.Options) {
		r.meter = tabletest.NewMeter(o.Table)
		o.Table = r.meter
	})
	mock := upstreamtest.NewMock(t)
	mock.SetTools(upstreamtest.Tool("deploy", ""), `{"name":"lookup","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`)
	addUpstream(r.Perch, "work", mock.URL)
	r.Do(r.Admin, "PUT /gateway/policy/servers", `{"server":"*"`+filter+`}`).Expect(200)
	r.relay(0)
	return r
}

const holdsOtherTools = `,"ask":["deploy"],"ask_unless_read_only":true`

func (r unheldRig) measure(request, body, says string) (tableCalls int, took time.Duration) {
	r.meter.Take()
	began := time.Now()
	r.Do(r.Agent, request, body, "X-Perch-Agent", "bot", "X-Perch-Run", "r1").Expect(200, says)
	return r.meter.Take().Calls, time.Since(began)
}

func (r unheldRig) relay(n int) (int, time.Duration) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"work__lookup","arguments":{"page":%d}}}`
	return r.measure("POST //mcp", fmt.Sprintf(call, n), `"text":"lookup"`)
}

func (r unheldRig) admit(int) (int, time.Duration) {
	return r.measure("POST /gateway/admit", `{"server":"files","tool":"lookup","read_only":true,"can_hold":true}`, `"allowed":true`)
}

func TestACallThatNoRuleHoldsMakesNoTableCallForApprovals(t *testing.T) {
	r := newUnheldRig(t, holdsOtherTools)
	relayed, _ := r.relay(1)
	admitted, _ := r.admit(1)
	if relayed > relayedTableCalls || admitted > admittedTableCalls {
		t.Errorf("%d and %d table calls, want %d and %d", relayed, admitted, relayedTableCalls, admittedTableCalls)
	}
}

// The same calls, in turn to a Perch with no filter and to one whose filter holds other tools.
func BenchmarkUnheldCall(b *testing.B) {
	const calls = 2000
	rigs := map[string]unheldRig{"no-filter": newUnheldRig(b, ""), "asking": newUnheldRig(b, holdsOtherTools)}
	for name, call := range map[string]func(unheldRig, int) (int, time.Duration){"relayed": unheldRig.relay, "admitted": unheldRig.admit} {
		times, tableCalls := map[string][]time.Duration{}, map[string]int{}
		for n := range calls {
			for filter, r := range rigs {
				count, took := call(r, n+1)
				times[filter] = append(times[filter], took)
				tableCalls[filter] += count
			}
		}
		for filter := range rigs {
			slices.Sort(times[filter])
			b.ReportMetric(times[filter][calls/2].Seconds()*1000, name+"-"+filter+"-p50-ms")
			b.ReportMetric(float64(tableCalls[filter])/calls, name+"-"+filter+"-table-calls")
		}
	}
}
