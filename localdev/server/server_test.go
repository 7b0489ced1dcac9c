package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// machine is a computer from which the registry and the model hub are down.
func machine(t testing.TB) *perchtest.Machine {
	m, down := perchtest.New(t), apptest.Down(t)
	m.Env = append(m.Env, "PERCH_REGISTRY_URL="+down, "HF_ENDPOINT="+down)
	return m
}

func TestEveryAcknowledgedReportOutlivesAKill(t *testing.T) {
	t.Parallel()
	m := machine(t)
	server := m.Serve()
	id := apptest.Must(server.Agent.Register(t.Context(), "worker", v1.Expectation{})).ID
	send := func(c *client.Client, run, n int) (v1.Receipt, error) {
		c = &client.Client{URL: c.URL, Key: c.Key, HTTP: c.HTTP, Now: c.Now, NoRetry: true}
		return client.Do[v1.Receipt](t.Context(), c, client.Request{
			Method: http.MethodPost, Path: "/status", Header: http.Header{"Idempotency-Key": {fmt.Sprint(run, "/", n)}},
			Body: v1.Report{AgentID: id, RunID: fmt.Sprint(run), State: fleet.Running, Message: fmt.Sprint(run, "/", n)},
		})
	}

	var total atomic.Int32
	var senders sync.WaitGroup
	acknowledged := make([]int, 16)
	for run := range acknowledged {
		senders.Go(func() {
			for ; ; acknowledged[run]++ {
				if _, err := send(server.Agent, run, acknowledged[run]); err != nil {
					return
				}
				total.Add(1)
			}
		})
	}
	perchtest.Eventually(t, "some load", func() bool { return total.Load() >= 300 })
	server.Kill()
	senders.Wait()

	// Each sender repeats the report that got no answer, which may or may not have been stored.
	restarted := m.Serve()
	for run, n := range acknowledged {
		apptest.Must(send(restarted.Agent, run, n))
	}
	stored := map[string]int{}
	for _, event := range apptest.Must(client.List[v1.Activity](t.Context(), restarted.Agent, "/agents/"+id+"/activity?limit=100")) {
		stored[event.Message]++
	}
	for run, last := range acknowledged {
		for n := range last + 1 {
			if times := stored[fmt.Sprint(run, "/", n)]; times != 1 {
				t.Errorf("report %d of run %d is stored %d times", n, run, times)
			}
		}
	}
}

// errorRule sends every error to a receiver of signed JSON.
func errorRule(t testing.TB, server *perchtest.Server, url string) rest.Rule {
	return apptest.Must(client.Post[rest.Rule](t.Context(), server.Admin, "/alerts",
		alert.Fields{Name: new("errors"), Condition: new("agent_error"), Channel: new("generic"), URL: &url}))
}

func TestAnAlertOutlivesAKillWhileItsReceiverIsDown(t *testing.T) {
	t.Parallel()
	m, receiver := machine(t), channeltest.New(t, "generic")
	server := m.Serve("--tick", "100ms")
	errorRule(t, server, receiver.URL)
	receiver.Fail(1000, http.StatusServiceUnavailable)
	apptest.Must(client.Post[v1.Receipt](t.Context(), server.Agent, "/errors", v1.Report{Agent: "etl", Message: "disk full"}))
	var history []rest.Delivery
	perchtest.Eventually(t, "a failed attempt", func() bool {
		history = apptest.Must(client.Get[[]rest.Delivery](t.Context(), server.Admin, "/alerts/history"))
		return len(history) == 1 && len(history[0].Attempts) > 0 && strings.Contains(history[0].Attempts[0].Error, "503")
	})
	server.Kill()

	receiver.Heal()
	m.Serve("--tick", "100ms")
	perchtest.Eventually(t, "the alert", func() bool { return len(receiver.Accepted()) > 0 })
	type body struct{ ID, Message string }
	// An attempt that the kill cut short is made again, with the same id.
	if got := slices.Compact(channeltest.Bodies[body](t, receiver)); len(got) != 1 || got[0] != (body{history[0].ID, "disk full"}) {
		t.Errorf("received %+v, want the delivery %s", got, history[0].ID)
	}
}

func TestTheTickerFindsASilentRunAndHealthSaysThatJobsRun(t *testing.T) {
	t.Parallel()
	server, receiver := machine(t).Serve("--tick", "100ms"), channeltest.New(t, "generic")
	apptest.Must(client.Post[rest.Rule](t.Context(), server.Admin, "/alerts",
		alert.Fields{Name: new("silence"), Condition: new("agent_silent"), Channel: new("generic"), URL: &receiver.URL}))
	apptest.Must(server.Agent.Report(t.Context(), v1.Report{Agent: "etl", Kind: fleet.KindStatus, State: fleet.Running, ExpectSeconds: new(1)}))
	perchtest.Eventually(t, "the alert", func() bool { return len(receiver.Accepted()) > 0 })
	if body := receiver.Accepted()[0].Body; !strings.Contains(body, `"agent_silent"`) || !strings.Contains(body, server.URL+"/agents/") {
		t.Errorf("received %s", body)
	}
	perchtest.Eventually(t, "both jobs to have finished", func() bool {
		health := apptest.Must(client.Get[rest.Health](t.Context(), server.Agent, "/health"))
		return health.Jobs["silence"] != nil && health.Jobs["alerts"] != nil
	})
}

func TestOtherSitesAndHostNamesAreRefused(t *testing.T) {
	t.Parallel()
	m := machine(t)
	m.Env = append(m.Env, "PERCH_PUBLIC_URL=https://perch.example.com")
	server := m.Serve()
	own := strings.TrimPrefix(server.URL, "http://")
	for _, c := range []struct {
		host, origin string
		status       int
	}{
		{own, "", 200}, {own, server.URL, 200}, {"localhost:3000", "http://localhost:3000", 200},
		{"perch.example.com", "https://perch.example.com", 200}, {own, "https://perch.example.com", 200},
		{"other.example.com", "", 403}, {own, "https://other.example.com", 403}, {own, "null", 403},
	} {
		r := apptest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/health", nil))
		r.Host = c.host
		r.Header.Set("Origin", c.origin)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != c.status {
			t.Errorf("Host %q, Origin %q: status %d, want %d", c.host, c.origin, response.StatusCode, c.status)
		}
	}
}

func TestTheFirstKeyIsPrintedOnceAndASignalEndsPerchCleanly(t *testing.T) {
	t.Parallel()
	m := machine(t)
	serve := func() (output string, daemon config.Daemon) {
		var printed strings.Builder
		cmd := m.Command("serve", "--port", "0")
		cmd.Stdout, cmd.Stderr = &printed, &printed
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Process.Kill() })
		perchtest.Eventually(t, "perch serve to start", func() bool {
			daemon, _ = config.FindDaemon(m.Dirs.Data)
			return daemon.PID == cmd.Process.Pid
		})
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v: %s", err, &printed)
		}
		return printed.String(), daemon
	}
	first, daemon := serve()
	for _, want := range []string{daemon.URL, "Sign in with this admin key", " setup claude\n", "claude mcp add", daemon.AgentKey} {
		if !strings.Contains(first, want) {
			t.Errorf("the first start does not print %q:\n%s", want, first)
		}
	}
	if second, again := serve(); strings.Contains(second, "mcp_") || strings.Contains(first, daemon.AdminKey) || again.AdminKey != daemon.AdminKey {
		t.Errorf("the second start shows a key, or the commands' key is shown or changed:\n%s", second)
	}
}
