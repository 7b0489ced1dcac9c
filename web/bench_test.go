//go:build integration

package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/paging"
	"perch/web/webtest"
)

const eventsEach = 100

func agentID(n int) string { return fmt.Sprintf("%08x-0000-4000-8000-000000000000", n) }

// populate gives each agent a history within the last month, through the
// importer, which keeps the feed, error groups and rollups as reports do. One
// agent in ten then reports from a live run.
func (s *site) populate(agents int) {
	ctx, now := s.T.Context(), s.Clock.Now()
	var writers errgroup.Group
	writers.SetLimit(4)
	for n := range agents {
		writers.Go(func() error {
			start := now.Add(-time.Duration(1+n%720) * time.Hour)
			agent := fleet.Agent{ID: agentID(n), Name: fmt.Sprintf("agent-%05d", n), RegisteredAt: start}
			if _, err := s.Fleet.ImportAgent(ctx, access.System(workspace, "test"), fleet.ImportedAgent{Agent: agent, State: fleet.Completed, LastSeen: start.Add(eventsEach * time.Second)}); err != nil {
				return err
			}
			_, _, err := s.Fleet.ImportEvents(ctx, access.System(workspace, "test"), agent.ID, history(n, start))
			return err
		})
	}
	s.check(writers.Wait())
	live := []fleet.Report{webtest.Status(fleet.Running, "Working"), webtest.Status(fleet.Awaiting, "May I?"), webtest.Failure("Disk is full", "")}
	for n := 0; n < agents; n += 10 {
		report := live[n/10%len(live)]
		report.AgentID = agentID(n)
		writers.Go(func() error {
			_, err := s.Fleet.Report(ctx, access.System(workspace, "test"), report)
			return err
		})
	}
	s.check(writers.Wait())
	s.RunJobs("migration")
	s.rollUp()
}

func history(agent int, start time.Time) []fleet.ImportedEvent {
	events := make([]fleet.ImportedEvent, eventsEach)
	for i := range events {
		e := fleet.Event{Kind: fleet.KindStatus, State: fleet.Running, Message: fmt.Sprintf("Working through item %d", i)}
		if i == 0 {
			e = fleet.Event{Kind: fleet.KindError, Severity: fleet.SeverityError, Message: fmt.Sprintf("The %c%c service timed out", 'g'+agent%10, 'g'+agent/10%10)}
		} else if i%2 == 0 {
			e = fleet.Event{Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: fmt.Sprintf("tool_%d", i%20), Status: fleet.CallSuccess, DurationMS: new(int64(i * 10))}}
		}
		e.ID, e.At = fmt.Sprint(agent, "-", i), start.Add(time.Duration(i)*time.Second)
		events[i] = fleet.ImportedEvent{Event: e}
	}
	return events
}

// fetcher returns a function that gets an address as a signed-in browser does,
// through the Lambda adapter and compressed, and gives the body's size.
func (s *site) fetcher() func(address string) int {
	handler, token := apptest.Must(s.Handler()), apptest.Must(s.Access.SignInWithKey(s.T.Context(), s.Admin)).Token
	return func(address string) int {
		request, reply := httptest.NewRequestWithContext(s.T.Context(), http.MethodGet, address, nil), httptest.NewRecorder()
		request.Header.Set("Accept-Encoding", "gzip")
		request.AddCookie(&http.Cookie{Name: "perch_signin", Value: token})
		if handler.ServeHTTP(reply, request); reply.Code != http.StatusOK {
			s.T.Fatalf("%s has status %d", address, reply.Code)
		}
		return reply.Body.Len()
	}
}

// BenchmarkPages times each page, as the median of 41 loads, with 1,000 agents
// and 100,000 events and with ten times that. The two sizes take turns.
func BenchmarkPages(b *testing.B) {
	const rounds = 41
	sizes := []int{1_000, 10_000}
	var s *site
	var fetchers []func(string) int
	for _, agents := range sizes {
		s = newSite(b)
		s.populate(agents)
		if got := apptest.Must(s.Fleet.Counts(b.Context(), workspace)).Agents.Total(); got != agents {
			b.Fatalf("%d agents are counted, want %d", got, agents)
		}
		fetchers = append(fetchers, s.fetcher())
	}
	groups := apptest.Must(s.Fleet.ErrorGroups(b.Context(), workspace, errorgroup.Filter{Text: "Disk"}, paging.Request{}))

	for _, c := range []struct{ name, address string }{
		{"overview", "/"}, {"attention", "/?health=attention"}, {"agent", "/agents/" + agentID(0)}, {"run", "/agents/" + agentID(0) + "/run?run_id=" + fleet.ImportedRunID},
		{"activity", "/activity"}, {"errors", "/errors"}, {"error-group", "/errors/" + groups.Rows[0].Fingerprint},
		{"charts-day", "/charts"}, {"charts-month", "/charts?span=month"}, {"usage-month", "/usage?span=month"},
		{"alerts", "/alerts"}, {"new-rule", "/alerts/new"}, {"settings", "/settings"},
		{"filter-common-name", "/?q=agent"}, {"filter-rare-name", "/?q=agent-00719"}, {"search-rare-name", "/search?q=agent-00719"},
	} {
		b.Run(c.name, func(b *testing.B) {
			times := make([][]float64, len(sizes))
			for range rounds {
				for i, fetch := range fetchers {
					start := time.Now()
					fetch(c.address)
					times[i] = append(times[i], time.Since(start).Seconds()*1000)
				}
			}
			small, large := slices.Sorted(slices.Values(times[0]))[rounds/2], slices.Sorted(slices.Values(times[1]))[rounds/2]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(small, "ms@1k-agents")
			b.ReportMetric(large, "ms@10k-agents")
			b.ReportMetric(large/small, "ratio")
		})
	}

	b.Run("first-load", func(b *testing.B) {
		addresses := []string{"/"}
		for _, e := range s.admin.Open("/").Find("link, script, use").EachIter() {
			address, _, _ := strings.Cut(e.AttrOr("href", e.AttrOr("src", "")), "#")
			addresses = append(addresses, address)
		}
		total := 0
		for _, address := range slices.Compact(slices.Sorted(slices.Values(addresses))) {
			total += fetchers[1](address)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(total)/1000, "KB-compressed")
	})
}

// BenchmarkIdlePoll counts what DynamoDB would bill for the dearest poll that finds nothing changed.
func BenchmarkIdlePoll(b *testing.B) {
	units, _ := idlePollUnits(b)
	b.ReportMetric(units, "read-units")
}

// BenchmarkOverviewUnits counts what DynamoDB would bill for the overview of 20 working agents.
func BenchmarkOverviewUnits(b *testing.B) {
	load, refresh := overviewUnits(b, 3)
	b.ReportMetric(load, "read-units/load")
	b.ReportMetric(refresh, "read-units/refresh")
}
