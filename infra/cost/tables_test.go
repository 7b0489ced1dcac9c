package cost

import (
	"fmt"
	"math"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// model is all that the tables of docs/cost.md are made of.
type model struct {
	counts
	idle     Usage
	memory   map[string]int
	throttle float64
}

type markdown struct{ strings.Builder }

func newTable(heads ...string) *markdown {
	t := &markdown{}
	fmt.Fprintf(t, "| %s |\n|---|%s\n", strings.Join(heads, " | "), strings.Repeat("--:|", len(heads)-1))
	return t
}

func (t *markdown) row(format string, args ...any) {
	t.WriteString("| " + message.NewPrinter(language.English).Sprintf(format, args...) + " |\n")
}

func (m model) waiting(seconds float64) Usage {
	return m.gatewayCall.Plus(1, Usage{Functions: map[string]Work{"Mcp": {Wait: seconds}}})
}

func (m model) tables() map[string]string {
	agentMinute := m.mixed.Plus(callsPerReport, m.waiting(upstreamWait))
	fleets := newTable("Agents", "API Gateway", "Lambda", "DynamoDB", "Storage", "Other", "USD a month")
	for _, agents := range []float64{0, 10, 1_000, 100_000} {
		b := m.idle.Plus(agents*MinutesInMonth, agentMinute).Plus(min(agents, 1)*refreshes, m.refresh).Bill(m.memory)
		fleets.row("%.0f | %.2f | %.2f | %.2f | %.2f | %.2f | **%.2f**", agents, b.Gateway, b.Lambda, b.Table, b.Storage, b.Other, b.Total())
	}

	units := newTable("One of these", "Write units", "Read units", "KB stored", "USD a million")
	for _, r := range []struct {
		what  string
		usage Usage
	}{
		{"Steady report, without storage", m.steady},
		{"Mixed report", m.mixed},
		{"Gateway call, upstream takes 0.1 s", m.waiting(0.1)},
		{"Gateway call, upstream takes 1 s", m.waiting(1)},
		{"Gateway call, upstream takes 10 s", m.waiting(10)},
		{"Span, in exports of 500 in 25 traces, with content", m.span},
		{"Search, on a warm instance", m.search},
		{fmt.Sprintf("Overview page with %d agents", fleetSize), m.refresh},
	} {
		units.row("%s | %.1f | %.1f | %.1f | %.2f", r.what, r.usage.WriteUnits, r.usage.ReadUnits, r.usage.TableBytes/1024, r.usage.Times(million).Bill(m.memory).Total())
	}

	waits := newTable("An hour's wait", "Requests", "Read units", "Write units", "USD")
	for _, r := range []struct {
		what  string
		usage Usage
	}{{"For an answer", m.questionHour}, {"At a held call", m.heldHour}} {
		waits.row("%s | %.0f | %.0f | %.0f | %.3f", r.what, r.usage.Requests, r.usage.ReadUnits, r.usage.WriteUnits, r.usage.Bill(m.memory).Total())
	}

	sizes := newTable("Function: its hardest task", "CPU s", "Waiting s", "Holds MB", "Within s", "Memory MB")
	for _, task := range Tasks {
		sizes.row("%s: %s | %v | %v | %d | %v | **%d**", strings.ToLower(strings.Join(task.Functions, ", ")), task.What,
			task.Work.CPU, task.Work.Wait, task.Holds, task.Within, task.Memory())
	}

	quotas := newTable("Limit", "Default", "100,000 agents use", "Met at about (agents)")
	for _, q := range Quotas(agentMinute.Times(1.0/60), m.busiest/60, m.throttle, m.memory) {
		quotas.row("%s | %.0f | %.0f | %.0f", q.What, q.Limit, q.PerAgent*100_000, math.Round(q.Agents()/100)*100)
	}
	return map[string]string{"fleets": fleets.String(), "units": units.String(), "waits": waits.String(), "memory": sizes.String(), "quotas": quotas.String()}
}
