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

func (t *markdown) bill(what string, b Bill) {
	t.row("%s | %.2f | %.2f | %.2f | %.2f | %.2f | **%.2f**", what, b.Gateway, b.Lambda, b.Table, b.Storage, b.Other, b.Total())
}

func newBills(head string) *markdown {
	return newTable(head, "API Gateway", "Lambda", "DynamoDB", "Storage", "Other", "USD a month")
}

// teamTables are the month of a team of engineers, and its parts.
func (m model) teamTables() (months, parts *markdown) {
	const sessions = engineers * workdays * sessionsADay
	parts = newTable("Part", "Requests a session", "Write units a session", "USD a month")
	team := m.idle.Plus(refreshes, m.refresh)
	for _, name := range sessionParts {
		used := m.session[name]
		team = team.Plus(sessions, used)
		parts.row("%s | %.0f | %.0f | %.2f", name, used.Requests, used.WriteUnits, used.Times(sessions).Bill(m.memory).Total())
	}
	parts.row("The dashboard | | | %.2f", m.refresh.Times(refreshes).Bill(m.memory).Total())
	parts.row("The idle stack | | | %.2f", m.idle.Bill(m.memory).Total())

	months = newBills("Month")
	months.bill(fmt.Sprintf("%d engineers who use coding agents all day", engineers), team.Bill(m.memory))
	months.bill("Idle", m.idle.Bill(m.memory))
	return months, parts
}

func (m model) tables() map[string]string {
	months, parts := m.teamTables()
	agentMinute := m.mixed.Plus(callsPerReport, m.waiting(upstreamWait))
	fleets := newBills("Agents")
	for _, agents := range []float64{10, 1_000, 100_000} {
		month := m.idle.Plus(agents*MinutesInMonth, agentMinute).Plus(refreshes, m.refresh)
		fleets.bill(message.NewPrinter(language.English).Sprintf("%.0f", agents), month.Bill(m.memory))
	}

	units := newTable("One of these", "Write units", "Read units", "KB stored", "USD a million")
	for _, r := range []struct {
		what  string
		usage Usage
	}{
		{"Steady report, without storage", m.steady},
		{"Mixed report", m.mixed},
		{"A hook's event, by itself", m.hookEvent},
		{"A hook's event, in a batch of 10", m.batchedHookEvent},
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
	return map[string]string{
		"months": months.String(), "parts": parts.String(), "fleets": fleets.String(), "units": units.String(),
		"waits": waits.String(), "memory": sizes.String(), "quotas": quotas.String(),
	}
}
