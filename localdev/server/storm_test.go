package server_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/alert/channel"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

const (
	stormErrors, stormRuns, stormRules = 5600, 1000, 3
	probeError                         = "card declined"
)

// BenchmarkStorm has one agent report 5,600 errors over 1,000 runs, with three
// rules. Meanwhile another workspace, and another agent under the same rules,
// each report an error at a time, and wait for its alert.
func BenchmarkStorm(b *testing.B) {
	// Each run alerts once, and its other errors are repeats.
	b.Run("one-error", func(b *testing.B) {
		storm(b, stormRuns*stormRules, func(int) string { return message })
	})
	// No error is a repeat, so each is sent by each rule.
	b.Run("all-different", func(b *testing.B) {
		storm(b, stormErrors*stormRules, func(n int) string {
			return fmt.Sprintf("no table named %c%c%c", 'g'+n%20, 'g'+n/20%20, 'g'+n/400)
		})
	})
}

func storm(b *testing.B, alerts int, errorText func(n int) string) {
	var stormAlerts atomic.Int32
	bystanders := map[string]chan struct{}{"workspace": make(chan struct{}, 1), "agent": make(chan struct{}, stormRules)}
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body channel.Webhook
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			b.Error(err)
		}
		if arrived := bystanders[body.AgentName]; arrived != nil {
			arrived <- struct{}{}
		} else {
			stormAlerts.Add(1)
		}
	}))
	defer webhook.Close()
	server := machine(b).Serve()
	defer server.Kill()
	for range stormRules {
		errorRule(b, server, webhook.URL)
	}
	calm := anotherWorkspace(b, server)
	errorRule(b, &perchtest.Server{Admin: calm}, webhook.URL)

	began := time.Now()
	drained := func() bool { return int(stormAlerts.Load()) >= alerts || time.Since(began) > 5*time.Minute }
	waits := map[string]*timings{"workspace": {}, "agent": {}}
	var probes errgroup.Group
	for name, c := range map[string]*client.Client{"workspace": calm, "agent": server.Agent} {
		probes.Go(func() error { return probe(b, c, name, bystanders[name], waits[name], drained) })
	}
	sendStorm(b, server.Agent, errorText)
	sent := time.Since(began)
	for !drained() || groupedErrors(b, server) < stormErrors {
		time.Sleep(50 * time.Millisecond)
	}
	b.ReportMetric(time.Since(began).Seconds(), "s-until-drained")
	b.ReportMetric(sent.Seconds(), "s-to-report")
	if err := probes.Wait(); err != nil || int(stormAlerts.Load()) != alerts {
		b.Fatalf("%d alerts of %d; %v", stormAlerts.Load(), alerts, err)
	}
	for name, took := range waits {
		b.ReportMetric(took.percentile(95), "p95-ms-other-"+name)
		b.ReportMetric(float64(len(took.each)), "probes-other-"+name)
	}
}

func anotherWorkspace(b *testing.B, server *perchtest.Server) *client.Client {
	made := apptest.Must(client.Post[struct{ Key string }](b.Context(), server.Admin, "/workspaces", json.RawMessage(`{"name": "calm"}`)))
	return client.New(server.URL, made.Key)
}

// sendStorm reports the errors in batches, as fast as Perch takes them.
func sendStorm(b *testing.B, c *client.Client, errorText func(n int) string) {
	const batch = 50
	var senders errgroup.Group
	senders.SetLimit(8)
	for first := 0; first < stormErrors; first += batch {
		senders.Go(func() error {
			var reports []v1.Report
			for n := first; n < first+batch; n++ {
				reports = append(reports, v1.Report{Kind: fleet.KindError, Agent: "pool", RunID: fmt.Sprint("run-", n%stormRuns), Message: errorText(n)})
			}
			results, err := c.Report(b.Context(), reports...)
			for _, result := range results {
				if result.Error != "" {
					return errors.New(result.Error)
				}
			}
			return err
		})
	}
	if err := senders.Wait(); err != nil {
		b.Fatal(err)
	}
}

// groupedErrors counts the storm's errors that have left the outbox.
func groupedErrors(b *testing.B, server *perchtest.Server) (n int) {
	for _, group := range apptest.Must(client.List[rest.ErrorGroup](b.Context(), server.Admin, "/errors/groups?limit=100")) {
		if group.Title != probeError {
			n += group.Count
		}
	}
	return n
}

// probe times one error after another, until each of its rules has sent it.
func probe(b *testing.B, c *client.Client, agent string, arrived chan struct{}, took *timings, done func() bool) error {
	for n := 0; !done(); n++ {
		start := time.Now()
		report := v1.Report{Agent: agent, RunID: fmt.Sprint("run-", n), Message: probeError}
		if _, err := client.Post[v1.Receipt](b.Context(), c, "/errors", report); err != nil {
			return err
		}
		for range cap(arrived) {
			select {
			case <-arrived:
			case <-time.After(time.Minute):
				return fmt.Errorf("no alert for the other %s", agent)
			}
		}
		took.each = append(took.each, time.Since(start))
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}
