package trace_test

import (
	"testing"
	"time"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/trace"
)

func TestEachTokenCountsOnceInEveryOrder(t *testing.T) {
	estimated := func(n int64) fleet.Usage { return fleet.Usage{InputTokens: n, EstimatedUSD: float64(n) * perToken} }
	cached := func(s *trace.Span) { s.Usage = fleet.Usage{InputTokens: 100, CacheReadTokens: 200} }
	response := func(s *trace.Span) { s.ResponseID = "r1" }
	w, traces := start(t), 0
	for name, c := range map[string]struct {
		spans []trace.Span
		want  fleet.Usage
	}{
		"a chat in a chat": {
			[]trace.Span{span(model, 1, 0, 0, 9, tokens(300)), span(model, 2, 1, 1, 8, tokens(300))},
			estimated(300),
		},
		"through a plain span": {
			[]trace.Span{span(model, 1, 9, 0, 9, tokens(300)), span(plain, 2, 1, 1, 8), span(model, 3, 2, 2, 7, tokens(300))},
			estimated(300),
		},
		"through a span that never arrives": {
			[]trace.Span{span(agent, 1, 9, 0, 9, tokens(300)), span(model, 3, 2, 2, 7, tokens(300))},
			estimated(300),
		},
		"an agent that used more than its spans show": {
			[]trace.Span{span(agent, 1, 0, 0, 9, tokens(500)), span(model, 2, 1, 1, 2, tokens(300))},
			fleet.Usage{InputTokens: 500, EstimatedUSD: 0.3, UnpricedTokens: 200},
		},
		"only one of the two tells the cache apart": {
			[]trace.Span{span(agent, 1, 0, 0, 9, tokens(300)), span(model, 2, 1, 1, 2, cached)},
			fleet.Usage{InputTokens: 100, CacheReadTokens: 200, EstimatedUSD: 0.3},
		},
		"a parent's cost for its children's tokens": {
			[]trace.Span{span(agent, 1, 0, 0, 9, cost(2)), span(step, 2, 1, 1, 8), span(model, 3, 2, 2, 3, tokens(100))},
			fleet.Usage{InputTokens: 100, CostUSD: 2},
		},
		"a child's cost for its parent's tokens": {
			[]trace.Span{span(model, 1, 0, 0, 9, tokens(100)), span(model, 2, 1, 1, 8, cost(2))},
			fleet.Usage{InputTokens: 100, CostUSD: 2},
		},
		"a parent's cost that leaves out a child": {
			[]trace.Span{span(agent, 1, 0, 0, 9, cost(2)), span(model, 2, 1, 1, 2, tokens(50), cost(2)), span(model, 3, 1, 2, 3, tokens(100))},
			fleet.Usage{InputTokens: 150, CostUSD: 2, EstimatedUSD: 0.1},
		},
		"a streamed reply around a tool that asks a model": {
			[]trace.Span{span(model, 1, 9, 0, 9, tokens(100), cost(2)), span(tool, 2, 1, 1, 8), span(model, 3, 2, 2, 7, tokens(300))},
			fleet.Usage{InputTokens: 400, CostUSD: 2, EstimatedUSD: 0.3},
		},
		"two instrumentations side by side": {
			[]trace.Span{span(model, 1, 9, 0, 9, tokens(300), response), span(model, 2, 9, 1, 8, tokens(300), response)},
			estimated(300),
		},
		"a server that repeats its responses' id": {
			[]trace.Span{span(model, 1, 9, 0, 1, tokens(300), response), span(model, 2, 9, 1, 2, tokens(300), response)},
			estimated(600),
		},
		"equal calls at once": {
			[]trace.Span{span(model, 1, 8, 0, 9, tokens(300)), span(model, 2, 9, 1, 8, tokens(300))},
			estimated(600),
		},
		"a cycle": {
			[]trace.Span{span(agent, 1, 2, 0, 9, tokens(300)), span(model, 2, 1, 1, 8, tokens(300))},
			estimated(300),
		},
	} {
		orders(c.spans, func(spans []trace.Span) {
			traces++
			w.traceID = traceID(traces)
			for _, s := range spans {
				w.send(s)
			}
			expect(t, name+", the run", w.run().Usage, c.want)
			expect(t, name+", the tree", w.tree().Usage.Rounded(), c.want)
		})
	}
}

func TestRollupsAndBudgetsGetTheRightTotalWhenTheParentComesFirst(t *testing.T) {
	w := start(t)
	w.Do(w.Admin, "POST /alerts", `{"name":"budget","condition":"budget_exceeded","max_tokens":301,"max_cost_usd":0.31,"stop_run":true,"webhook_url":"`+apptest.Down(t)+`"}`).Expect(201)
	for _, s := range []trace.Span{
		span(agent, 1, 9, 0, 9, tokens(300), local),
		span(model, 3, 2, 2, 3, tokens(100)),
		span(model, 4, 2, 3, 4, tokens(200)),
		span(step, 2, 1, 1, 8, cost(0.25)),
	} {
		w.send(s)
		w.RunJobs("alerts")
		expect(t, "tokens", w.run().Usage.Tokens(), 300)
	}
	w.Advance(10 * time.Minute)
	w.Do(w.Admin, "GET /alerts/history", nil).Expect(200, "[]")

	want := v1.Usage{InputTokens: 300, CostUSD: 0.25}
	for _, span := range []string{"day", "month"} {
		var used []rest.StatsPeriod
		for _, period := range apptest.Get[[]rest.StatsPeriod](w.Perch, "/stats?span="+span) {
			if period.Usage != (v1.Usage{}) {
				used = append(used, period)
			}
		}
		if len(used) != 1 || used[0].Usage != want || used[0].ByModel["m"] != want || len(used[0].ByModel) != 1 {
			t.Errorf("the %s has %+v", span, used)
		}
	}

	w.send(span(model, 5, 9, 10, 11, tokens(2)))
	w.RunJobs("alerts")
	w.Do(w.Admin, "GET /alerts/history", nil).Expect(200, "302 tokens")
}

func TestManyModelsAndHoursAreAllCounted(t *testing.T) {
	w := start(t)
	var spans []trace.Span
	for i := range 60 {
		spans = append(spans, span(model, 2+i, 1, -3600*i, 1-3600*i, tokens(10)))
	}
	w.send(spans...)
	expect(t, "before the parent", w.run().Usage, fleet.Usage{InputTokens: 600, EstimatedUSD: 0.6})
	w.send(span(agent, 1, 0, -3600*60, 9, cost(5)))
	expect(t, "with it", w.run().Usage, fleet.Usage{InputTokens: 600, CostUSD: 5})
}
