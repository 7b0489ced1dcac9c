package fleet_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// copyAgent stores copies of all that the table holds of an agent, under other
// ids. It fills a table far faster than reports would.
func copyAgent(b *testing.B, p *apptest.Perch, id string, copies int) (ids []string) {
	var items []table.Item
	for cursor, more := "", true; more; more = cursor != "" {
		found := apptest.Must(p.Table.Scan(b.Context(), cursor))
		items = append(items, slices.DeleteFunc(found.Items, func(it table.Item) bool { return !strings.Contains(it.PK, id) })...)
		cursor = found.Next
	}
	var writers errgroup.Group
	writers.SetLimit(64)
	for n := range copies {
		other := fmt.Sprintf("%08x%s", n, id[8:])
		ids = append(ids, other)
		for batch := range slices.Chunk(items, table.MaxOps) {
			writers.Go(func() error {
				ops := make([]table.Op, len(batch))
				for i, it := range batch {
					for _, text := range []*string{&it.PK, &it.A.PK, &it.A.SK} {
						*text = strings.Replace(*text, id, other, 1)
					}
					it.Data = bytes.ReplaceAll(it.Data, []byte(id), []byte(other))
					ops[i] = table.Overwrite(it)
				}
				return p.Table.Write(b.Context(), ops...)
			})
		}
	}
	if err := writers.Wait(); err != nil {
		b.Fatal(err)
	}
	return ids
}

// medianInTurns times a step on each of several Perches, which take turns so
// that all meet the same machine. The step returns the part of itself to time.
func medianInTurns(rounds, perches int, step func(perch, round int) (timed func())) (ms []float64) {
	times := make([][]time.Duration, perches)
	for round := range rounds {
		for i := range perches {
			timed := step(i, round)
			start := time.Now()
			timed()
			times[i] = append(times[i], time.Since(start))
		}
	}
	for _, each := range times {
		slices.Sort(each)
		ms = append(ms, each[rounds/2].Seconds()*1000)
	}
	return ms
}

// BenchmarkHistorySize times a report and a page of 50 agents, over HTTP, in
// tables that hold 1,000 events for each of 100 and of 1,000 agents.
func BenchmarkHistorySize(b *testing.B) {
	const eventsEach = 1000
	sizes := []int{100_000, 1_000_000}
	var perches []*apptest.Perch
	var agents [][]string
	for _, size := range sizes {
		p := apptest.Start(b)
		id := p.Register("worker")
		for range eventsEach {
			p.Clock.Add(time.Millisecond)
			p.Status(id, "run", fleet.Running, steadyMessage)
		}
		p.Advance(5 * time.Minute)
		perches, agents = append(perches, p), append(agents, copyAgent(b, p, id, size/eventsEach-1))
	}
	reports := medianInTurns(1000, len(sizes), func(i, round int) func() {
		return func() { perches[i].Status(agents[i][round%len(agents[i])], "run", fleet.Running, steadyMessage) }
	})
	pages := medianInTurns(100, len(sizes), func(i, _ int) func() {
		return func() {
			if page := apptest.Get[[]v1.Agent](perches[i], "/agents?limit=50"); len(page) != 50 {
				b.Fatalf("a page of %d agents", len(page))
			}
		}
	})
	for i, size := range sizes {
		b.ReportMetric(reports[i], fmt.Sprintf("ms/report@%d-events", size))
		b.ReportMetric(pages[i], fmt.Sprintf("ms/page@%d-events", size))
	}
}

// BenchmarkSweep times a sweep that finds 100 overdue runs among 1,000 and among 100,000 live ones.
func BenchmarkSweep(b *testing.B) {
	const overdue, runsEach = 100, 10
	sizes := []int{1_000, 100_000}
	var perches []*apptest.Perch
	for _, size := range sizes {
		p := apptest.Start(b)
		id := p.Register("patient")
		for run := range runsEach {
			p.Do(p.Agent, "POST /status", fmt.Sprintf(`{"agent_id":%q,"run_id":"%d","state":"running","expect_within_seconds":86400}`, id, run)).Expect(http.StatusOK)
		}
		p.Advance(5 * time.Minute)
		p.Advance(5 * time.Minute)
		copyAgent(b, p, id, (size-overdue)/runsEach-1)
		perches = append(perches, p)
	}
	silent := func(p *apptest.Perch) int {
		p.RunJobs("alerts")
		return apptest.Must(p.Fleet.Counts(b.Context(), access.DefaultWorkspace)).Agents[fleet.Silent]
	}
	sweeps := medianInTurns(7, len(sizes), func(i, round int) func() {
		p := perches[i]
		if round > 0 && silent(p) != overdue {
			b.Fatalf("the sweep found %d silent agents", silent(p))
		}
		for n := range overdue {
			p.Do(p.Agent, "POST /status", fmt.Sprintf(`{"agent":"late-%d","run_id":"run","state":"running","expect_within_seconds":60}`, n)).Expect(http.StatusOK)
		}
		p.RunJobs("alerts")
		p.Clock.Add(time.Minute)
		return func() { p.RunJobs("silence") }
	})
	for i, size := range sizes {
		b.ReportMetric(sweeps[i], fmt.Sprintf("ms/sweep@%d-runs", size))
	}
}
