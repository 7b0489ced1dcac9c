package alert_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault"
	"perch/shared/store/vault/vaulttest"
)

func TestSimulation(t *testing.T) { simulate(t, 1, 1000) }

const (
	// skew is how far the second worker's clock is behind the first's.
	skew = 300 * time.Millisecond
	// A process dies at a random one of its first maxSteps steps.
	maxSteps = 1500
)

// simulation runs the real jobs on a fake clock while everything around them
// fails. The seed fixes the incidents and the stream of faults, though not how
// goroutines interleave: what it checks must hold in any order.
type simulation struct {
	*testing.T
	table table.Table

	mu     sync.Mutex
	random *rand.Rand
	// seen counts the faults and the kinds of step at which a process died.
	seen map[string]int
	// alerts holds what the receivers know, by agent name and "firing" or "recovery".
	alerts map[[2]string]*arrival
	// failing counts each receiver's failures in a row.
	failing map[string]int
}

// arrival is one alert as its receiver saw it.
type arrival struct {
	id       string
	accepted int
	open     bool      // a request for it is being answered
	notUntil time.Time // from Retry-After
	// The latest acceptance: by whom it was sent, when it ended, and whether it was never answered.
	sender *process
	ended  time.Time
	hung   bool
}

func simulate(t *testing.T, seed uint64, incidents int) {
	synctest.Test(t, func(t *testing.T) {
		store := newMemTable(3 * time.Second)
		faulty := tabletest.Inject(store, seed, tabletest.Faults{Conflict: 0.05, LostReply: 0.01})
		s := &simulation{
			T: t, table: faulty, random: rand.New(rand.NewPCG(seed, 0)),
			seen: map[string]int{}, alerts: map[[2]string]*arrival{}, failing: map[string]int{},
		}
		agents, alerts := services(store, http.DefaultTransport, time.Now, false)
		// Chat rules take turns, so that no group has more agents than its message can name.
		const chats = 16
		kinds := map[string]string{"a*": "generic", "b*": "generic"}
		for chat := range chats {
			kinds[fmt.Sprintf("c%02d*", chat)] = "discord"
		}
		for _, condition := range []string{"agent_error", "agent_silent"} {
			for pattern, kind := range kinds {
				f := alert.Fields{Name: &pattern, Condition: &condition, AgentPattern: &pattern, Channel: &kind, URL: new("https://receiver.test/" + kind + pattern)}
				if _, _, err := alerts.CreateRule(t.Context(), access.System(ws, "test"), f); err != nil {
					t.Fatal(err)
				}
			}
		}

		ctx, stop := context.WithCancel(t.Context())
		var workers, runs sync.WaitGroup
		workers.Go(func() { s.work(ctx, 0, true) })
		workers.Go(func() { s.work(ctx, skew, false) })
		plan := rand.New(rand.NewPCG(seed, 1))
		for i := range incidents {
			name := fmt.Sprintf("%c%02d%d", "aaaaabbbbc"[plan.IntN(10)], i*chats/incidents, i)
			trouble, lasts := failure("boom"), time.Duration(plan.IntN(3)*plan.IntN(30))*time.Second
			if plan.IntN(3) == 0 {
				trouble, lasts = fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, ExpectSeconds: new(20)}, 5*time.Minute
			}
			runs.Go(func() {
				for _, r := range []fleet.Report{trouble, status(fleet.Completed)} {
					r.AgentName, r.RunID = name, "r"
					if _, err := agents.Report(ctx, access.System(ws, "test"), r); err != nil {
						t.Error(err)
					}
					time.Sleep(lasts)
				}
			})
			time.Sleep(time.Duration(plan.IntN(500)) * time.Millisecond)
		}
		runs.Wait()
		for minute := 0; minute < 12*60 && !idle(t, store); minute++ {
			time.Sleep(time.Minute)
		}
		stop()
		workers.Wait()
		s.audit(alerts, incidents)
	})
}

// idle reports whether the alerts job has nothing left to do, now or later.
func idle(t *testing.T, store table.Table) bool {
	for _, queue := range []string{fleet.OutboxQueue, "delivery"} {
		if due, err := table.Collect(table.DueItems(t.Context(), store, queue, time.Now().AddDate(1, 0, 0)), 1); err != nil || len(due) > 0 {
			return false
		}
	}
	return true
}

type anyURL struct{}

func (anyURL) Check(context.Context, string, string) error { return nil }

func services(t table.Table, network http.RoundTripper, now func() time.Time, linger bool) (*fleet.Service, *alert.Service) {
	log := slog.New(slog.DiscardHandler)
	agents := fleet.New(t, fleet.Config{StopTimeout: time.Minute, RollEvery: 24 * time.Hour}, now, log)
	sender := channel.NewSender(&http.Client{Transport: network}, nil, now)
	secrets := vault.New(vault.Config{Table: t, Given: []string{vaulttest.Key}, Now: now})
	return agents, alert.New(t, secrets, agents, access.New(t, "", now, log), anyURL{}, sender, delivery.Config{Linger: linger}, now, log)
}

// audit checks that nothing was lost, and that history agrees with the receivers.
func (s *simulation) audit(alerts *alert.Service, incidents int) {
	arrived, sent := 0, 0
	for _, a := range s.alerts {
		arrived += min(a.accepted, 1)
	}
	for req, more := (paging.Request{Limit: paging.Whole}), true; more; {
		found, err := alerts.Deliveries.History(s.Context(), admin, false, req)
		if err != nil {
			s.Fatal(err)
		}
		for _, e := range found.Rows {
			if sent++; e.State != delivery.Sent {
				s.Errorf("left %s: %+v", e.State, e)
			}
		}
		req.Cursor, more = found.Next, found.Next != ""
	}
	if arrived != 2*incidents || sent != arrived {
		s.Errorf("%d incidents gave %d alerts in history, and %d arrived", incidents, sent, arrived)
	}
	wanted := []string{"failed", "hung", "rate-limited", "duplicate", "died before read", "died before send", "died after send"}
	for _, write := range []string{"decision", "lease or retry", "outcome"} {
		wanted = append(wanted, "died before "+write, "died after "+write)
	}
	for _, what := range wanted {
		if s.seen[what] == 0 && (incidents >= 10_000 || !strings.HasPrefix(what, "died")) {
			s.Errorf("nothing %s, so the simulation proves less than it should", what)
		}
	}
	s.Logf("%d incidents, %d alerts arrived: %v", incidents, arrived, s.seen)
}

// work is one worker. It starts both jobs every two seconds, gets no wake-ups,
// and comes back with empty memory each time that it dies.
func (s *simulation) work(ctx context.Context, behind time.Duration, linger bool) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for ctx.Err() == nil {
		life, kill := context.WithCancel(ctx)
		s.mu.Lock()
		p := &process{simulation: s, Table: s.table, life: life, kill: kill, steps: 1 + s.random.IntN(maxSteps)}
		s.mu.Unlock()
		agents, alerts := services(p, p, func() time.Time { return time.Now().Add(-behind) }, linger)
		for life.Err() == nil {
			// What a job fails to do stays due, and the audit finds what never got done.
			jobs.Go(func() { _ = agents.Sweep(life, alerts) })
			jobs.Go(func() { _ = alerts.Job(life, nil) })
			time.Sleep(2 * time.Second)
		}
	}
}

// process is one life of a worker: its way to the table and to the network.
type process struct {
	*simulation
	table.Table
	life  context.Context
	kill  context.CancelFunc
	steps int
	died  time.Time
}

// step may kill the process, and fails once it is dead.
func (p *process) step(what string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.steps--; p.steps == 0 {
		p.seen["died "+what]++
		p.died = time.Now()
		p.kill()
	}
	return p.life.Err()
}

func (p *process) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	if err := p.step("before read"); err != nil {
		return nil, err
	}
	return p.Table.Get(ctx, keys...)
}

func (p *process) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if err := p.life.Err(); err != nil {
		return table.Page{}, err
	}
	return p.Table.Query(ctx, q)
}

func (p *process) Write(ctx context.Context, ops ...table.Op) error {
	what := "other write"
	for _, op := range ops {
		switch {
		case strings.HasPrefix(op.Item.SK, "Z#"):
			what = "outcome"
		case strings.HasPrefix(op.Item.SK, "P#") && op.Item.Due.Wake:
			what = "decision"
		case strings.HasPrefix(op.Item.SK, "~#") && what != "outcome":
			what = "lease or retry"
		}
	}
	if err := p.step("before " + what); err != nil {
		return err
	}
	if err := p.Table.Write(ctx, ops...); err != nil {
		return err
	}
	return p.step("after " + what)
}

// RoundTrip is every receiver. It fails, rate-limits, or accepts; and it may
// hang, whether or not it has accepted.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := p.step("before send"); err != nil {
		return nil, err
	}
	body, _ := io.ReadAll(r.Body)
	reply := httptest.NewRecorder()
	p.mu.Lock()
	roll, takes := p.random.IntN(100), time.Duration(p.random.IntN(200))*time.Millisecond
	if p.failing[r.URL.Path]++; roll >= 30 || p.failing[r.URL.Path] > 5 {
		roll, p.failing[r.URL.Path] = 100, 0
	}
	var pause time.Duration
	switch {
	case roll < 6:
		p.seen["hung"]++
		takes = time.Hour
	case roll < 8:
		p.seen["rate-limited"]++
		pause = 2 * time.Second
		reply.Header().Set("Retry-After", "2")
		reply.WriteHeader(http.StatusTooManyRequests)
	case roll < 100:
		p.seen["failed"]++
		reply.WriteHeader(http.StatusBadGateway)
	}
	accepted := roll == 100 || roll < 3
	carried := p.receive(body, accepted)
	p.mu.Unlock()

	select {
	case <-time.After(takes):
	case <-r.Context().Done():
	}
	p.mu.Lock()
	for _, a := range carried {
		if a.open, a.notUntil = false, time.Now().Add(pause-skew); accepted {
			a.sender, a.ended, a.hung = p, time.Now(), r.Context().Err() != nil
		}
	}
	p.mu.Unlock()
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if err := p.step("after send"); err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

var simulatedAgent = regexp.MustCompile(`\bc\d+\b`)

// receive checks each alert in a request against what came before it.
func (s *simulation) receive(body []byte, accept bool) (carried []*arrival) {
	var m struct {
		channel.Webhook
		Embeds []struct {
			Description string
			Fields      []struct{ Value string }
		}
	}
	if err := json.Unmarshal(body, &m); err != nil {
		s.Error(err)
	}
	lines := []string{m.AgentName + " " + channel.Alert{Condition: m.Condition}.Label()}
	if len(m.Embeds) > 0 {
		e := m.Embeds[0]
		if lines = strings.Split(e.Description, "\n")[1:]; len(lines) == 0 {
			lines = []string{e.Fields[0].Value + " " + e.Fields[1].Value}
		}
	}
	for _, line := range lines {
		names := []string{m.AgentName}
		if m.AgentName == "" {
			line, _, _ = strings.Cut(line, "): ") // what follows may name the agent again
			names = simulatedAgent.FindAllString(line, -1)
		}
		for _, name := range names {
			key := [2]string{name, "firing"}
			if strings.Contains(line, "Recovered") {
				if firing := s.alerts[key]; firing == nil || (firing.accepted == 0 && (!firing.open || m.AgentName != "")) {
					s.Errorf("%s: a recovery before its firing", name)
				}
				key[1] = "recovery"
			} else if recovery := s.alerts[[2]string{name, "recovery"}]; recovery != nil && m.AgentName != "" {
				s.Errorf("%s: a firing after its recovery", name)
			}
			if s.alerts[key] == nil {
				s.alerts[key] = &arrival{id: m.ID}
			}
			a := s.alerts[key]
			s.check(key, a, m.ID, accept)
			carried = append(carried, a)
		}
	}
	return carried
}

func (s *simulation) check(key [2]string, a *arrival, id string, accept bool) {
	switch {
	case a.id != id:
		s.Errorf("%v came as %s and as %s", key, a.id, id)
	case a.open:
		s.Errorf("%v is being sent twice at once", key)
	case time.Now().Before(a.notUntil):
		s.Errorf("%v came before its Retry-After", key)
	case a.accepted > 0 && !a.hung && (a.sender.died.IsZero() || a.sender.died.Sub(a.ended) > time.Second):
		s.Errorf("%v came again, though its sender had seen it accepted and lived", key)
	}
	if a.open = true; accept {
		if a.accepted++; a.accepted > 1 {
			s.seen["duplicate"]++
		}
	}
}
