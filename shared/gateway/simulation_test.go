package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/mcp"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

func TestOnlyApprovedCallsRunAndAtMostOnce(t *testing.T) {
	seen := simulateHolds(t, 1, 6)
	expectSeen(t, seen, "ran", "denied", "second answer", "stop", "died")
}

func expectSeen(t *testing.T, seen map[string]int, events ...string) {
	t.Helper()
	t.Log(seen)
	for _, event := range events {
		if seen[event] == 0 {
			t.Errorf("no %q, so the simulation proves less than it should", event)
		}
	}
}

// holdWorld has agents retry held calls on a fake clock, while people race to
// answer and stop them. Each request is a process of its own, which may die at
// any table call. The seed fixes the plans and the faults, though not how
// goroutines interleave: what it checks must hold in any order.
type holdWorld struct {
	t      *testing.T
	rig    *rig
	faulty table.Table

	mu     sync.Mutex
	random *rand.Rand
	seen   map[string]int
	// approvals has each attempt to approve, oldest first.
	approvals []*approval
	// accepted counts the answers that each question took.
	accepted map[string]int
	// stoppedAt is when a run's stop returned, until its cancellation begins.
	stoppedAt map[string]time.Time
}

// simCall is a call of a tool, on the remote server or on a stdio one.
type simCall struct{ run, label, arguments string }

// approval is what an approver was shown and pressed.
type approval struct {
	simCall
	id           string
	forRun, used bool
	// voidFrom is when a stop returned that began after its question was asked.
	voidFrom time.Time
}

func simulateHolds(t *testing.T, seed uint64, callsPerRun int) (seen map[string]int) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := &holdWorld{
			t: t, rig: r, faulty: tabletest.Inject(r.Table, seed, tabletest.Faults{Conflict: 0.03, Timeout: 0.002, LostReply: 0.03}),
			random: rand.New(rand.NewPCG(seed, 0)), seen: map[string]int{}, accepted: map[string]int{}, stoppedAt: map[string]time.Time{},
		}
		r.Guard.Client().Transport = &process{holdWorld: w}
		r.add("remote", "http://127.0.0.1/mcp")
		must(r.SetServerFilter(t.Context(), admin, "*", policy.Filter{AskUnlessReadOnly: true}))

		ctx, finish := context.WithCancel(t.Context())
		var agents, people sync.WaitGroup
		for i := range 3 {
			run := fmt.Sprint("run-", i)
			receipt := must(r.Fleet.Report(ctx, r.agent.Principal, fleet.Report{Target: fleet.Target{AgentName: "bot", RunID: run}, Kind: fleet.KindStatus, State: fleet.Running}))
			agents.Go(func() { w.work(run, callsPerRun) })
			people.Go(func() { w.stopNowAndThen(ctx, receipt.AgentID, run) })
		}
		for _, name := range []string{"ana", "ben", "cy"} {
			person := must(r.Access.CreateKey(ctx, admin, name, access.Admin)).Principal(access.ViaKey)
			people.Go(func() { w.answer(ctx, person) })
		}
		agents.Wait()
		finish()
		people.Wait()
		w.expectNothingSealedIsLeft()
		seen = w.seen
	})
	return seen
}

func (w *holdWorld) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *holdWorld) note(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[event]++
}

// pause sleeps for up to a time, and reports whether the simulation goes on.
func (w *holdWorld) pause(ctx context.Context, most time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Duration(w.intN(int(most)))):
		return true
	}
}

// work makes each of a run's calls twice at once, as a client does that has given up on a slow request.
func (w *holdWorld) work(run string, calls int) {
	for n := range calls {
		server, tool := []string{"remote", "files"}[w.intN(2)], []string{"deploy", "wipe"}[w.intN(2)]
		var twins sync.WaitGroup
		for range 2 {
			// Runs use the same arguments, and a twin's may differ by one byte.
			call := simCall{run: run, label: server + mcp.Separator + tool, arguments: fmt.Sprintf(`{"n":%d,"force":%d}`, n, w.intN(6)/5)}
			twins.Go(func() { w.retry(call) })
		}
		twins.Wait()
	}
}

// retryBeat has twins call in the same instant, and so race for one approval.
const retryBeat = 5 * time.Second

func (w *holdWorld) retry(call simCall) {
	for range 8 {
		time.Sleep(time.Until(time.Now().Truncate(retryBeat).Add(retryBeat)))
		var err error
		w.request(call, func(ctx context.Context, p *process) { err = p.call(ctx) })
		_, refused := fault.As(err)
		held, isHeld := errors.AsType[*gateway.HeldError](err)
		switch {
		case isHeld && held.Approved:
			w.note("approved too late to run")
		case isHeld, errors.Is(err, errHeldLocally), err != nil && !refused:
		case err != nil && strings.Contains(err.Error(), "denied this call"):
			w.note("denied")
			return
		case err != nil && strings.Contains(err.Error(), "no longer covers"):
			w.note("lost the approval to its twin")
			return
		default:
			return
		}
	}
}

func (w *holdWorld) answer(ctx context.Context, by access.Principal) {
	for w.pause(ctx, 15*time.Second) {
		var answers sync.WaitGroup
		for _, q := range must(w.rig.Ask.List(w.t.Context(), by, ask.Filter{Status: ask.Pending}, paging.Request{})).Rows {
			payload, err := w.rig.Ask.Payload(w.t.Context(), by, q)
			if err != nil {
				continue // it has just been closed
			}
			// Their page is a while old, and they may press two buttons.
			for range 1 + w.intN(2) {
				answers.Go(func() { w.press(by, q, string(payload)) })
			}
		}
		answers.Wait()
	}
}

func (w *holdWorld) press(by access.Principal, q ask.Question, shown string) {
	w.pause(w.t.Context(), 300*time.Millisecond)
	choice := w.intN(20)
	reply := ask.Reply{Approve: new(choice >= 6), ForRun: choice == 19}
	if *reply.Approve {
		w.mu.Lock()
		w.approvals = append(w.approvals, &approval{simCall: simCall{run: q.RunID, label: q.Subject, arguments: shown}, id: q.ID, forRun: reply.ForRun})
		w.mu.Unlock()
	}
	w.request(simCall{}, func(ctx context.Context, p *process) {
		_, err := p.gateway.Ask.Answer(ctx, by, q.ID, reply)
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case err == nil:
			w.accepted[q.ID]++
		case strings.Contains(err.Error(), "already answered"):
			w.seen["second answer"]++
		}
		if w.accepted[q.ID] > 1 {
			w.t.Errorf("question %s took two answers", q.ID)
		}
	})
}

func (w *holdWorld) stopNowAndThen(ctx context.Context, agentID, run string) {
	for w.pause(ctx, time.Minute) {
		w.mu.Lock()
		earlier := w.approvals
		w.mu.Unlock()
		if _, err := w.rig.Fleet.RequestStop(w.t.Context(), admin, fleet.Stop{AgentID: agentID, RunID: run}); err != nil {
			continue // an earlier stop has ended it
		}
		w.mu.Lock()
		w.seen["stop"]++
		w.stoppedAt[run] = time.Now()
		for _, a := range earlier {
			if a.run == run && a.voidFrom.IsZero() {
				a.voidFrom = time.Now()
			}
		}
		w.mu.Unlock()

		w.pause(ctx, 2*time.Second)
		w.mu.Lock()
		delete(w.stoppedAt, run)
		w.mu.Unlock()
		must(w.rig.Fleet.CancelStop(w.t.Context(), admin, agentID, run))
	}
}

// ran checks a call that a server is running against what people have approved.
func (w *holdWorld) ran(call simCall, began time.Time) {
	stored := map[string]ask.Question{}
	for _, q := range must(w.rig.Ask.List(w.t.Context(), admin, ask.Filter{RunID: call.run, Status: ask.Answered}, paging.Request{Limit: paging.Whole})).Rows {
		stored[q.ID] = q
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if at, stopped := w.stoppedAt[call.run]; stopped && began.After(at) {
		w.t.Errorf("%+v ran, though it began after its run's stop", call)
	}
	var once *approval
	for _, a := range w.approvals {
		q := stored[a.id]
		void := !a.voidFrom.IsZero() && began.After(a.voidFrom)
		switch {
		case !q.Approved || void || a.run != call.run || a.label != call.label:
		case a.forRun && q.ForRun:
			w.seen["ran by an approval for its run"]++
			return
		case once == nil && !a.used && a.arguments == call.arguments:
			once = a
		}
	}
	if once == nil {
		w.t.Errorf("%+v ran with no approval left", call)
		return
	}
	w.seen["ran"]++
	for _, a := range w.approvals { // several people may have pressed Approve on one question
		a.used = a.used || a.id == once.id
	}
}

func (w *holdWorld) expectNothingSealedIsLeft() {
	time.Sleep(ask.DefaultExpiry + ask.ApprovalLasts)
	must(0, w.rig.Ask.Tend(w.t.Context(), nil))
	for cursor, more := "", true; more; more = cursor != "" {
		page := must(w.rig.Table.Scan(w.t.Context(), cursor))
		for _, item := range page.Items {
			if ask.RecordKinds.Of(item.Key).Secret {
				w.t.Errorf("%v is still stored", item.Key)
			}
		}
		cursor = page.Next
	}
}

// process handles one request, with Lambda's limits. It is its own table and its own network.
type process struct {
	*holdWorld
	simCall
	gateway *gateway.Service
	began   time.Time
	// steps counts down to its death, after which it reaches nothing.
	steps atomic.Int64
}

var (
	errDead        = errors.New("the process has died")
	errHeldLocally = errors.New("held")
)

func (w *holdWorld) request(call simCall, handle func(context.Context, *process)) {
	p := &process{holdWorld: w, simCall: call, began: time.Now()}
	p.steps.Store(1 << 30)
	if w.intN(4) == 0 {
		p.steps.Store(int64(1 + w.intN(40)))
	}
	log, config := slog.New(slog.DiscardHandler), w.rig.config
	config.Table, config.Guard = p, must(egress.New([]string{"127.0.0.1"}, nil))
	config.Guard.Client().Transport = p
	config.Fleet = fleet.New(p, fleet.Config{StopTimeout: time.Minute, RollEvery: time.Hour, BilledByUnit: true}, time.Now, log)
	config.Ask = ask.New(ask.Config{Table: p, Vault: config.Vault, Access: config.Access, Fleet: config.Fleet, Now: time.Now, Log: log})
	config.CallTimeout, config.HoldWait = gateway.LambdaCallTimeout, gateway.HoldWait
	p.gateway = gateway.New(config)
	defer p.gateway.Close(w.t.Context())
	ctx, cancel := context.WithTimeout(w.t.Context(), 29*time.Second)
	defer cancel()
	handle(ctx, p)
}

// call makes the process's call, through the gateway or as perch connect does.
func (p *process) call(ctx context.Context) error {
	caller := p.rig.as("bot", p.run)
	server, tool, _ := strings.Cut(p.label, mcp.Separator)
	if server == "remote" {
		_, err := p.gateway.CallTool(ctx, caller, gateway.ToolCall{Server: server, Tool: tool, Params: object(`{"arguments":` + p.arguments + `}`)})
		return err
	}
	admission, err := p.gateway.AdmitLocal(ctx, caller, gateway.LocalRequest{
		LocalTool: gateway.LocalTool{Server: server, Tool: tool}, Held: &gateway.HeldLocalCall{Arguments: json.RawMessage(p.arguments)},
	})
	switch {
	case err != nil:
		return err
	case admission.Hold != nil:
		return errHeldLocally
	case !admission.Allowed:
		return fault.Forbidden("%s", admission.Reason)
	}
	p.ran(p.simCall, p.began)
	return nil
}

// step takes a little time, and returns errDead once the process has had its last.
func (p *process) step(name string) error {
	p.pause(p.t.Context(), 20*time.Millisecond)
	left := p.steps.Add(-1)
	if left == 0 {
		p.note("died")
		p.note("died " + name)
	}
	if left <= 0 {
		return errDead
	}
	return nil
}

func (p *process) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	if err := p.step("before a read"); err != nil {
		return nil, err
	}
	return p.faulty.Get(ctx, keys...)
}

func (p *process) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if err := p.step("before a read"); err != nil {
		return table.Page{}, err
	}
	return p.faulty.Query(ctx, q)
}

func (p *process) Scan(context.Context, string) (table.Page, error) {
	return table.Page{}, errors.New("no request may scan")
}

func (p *process) Write(ctx context.Context, ops ...table.Op) error {
	if err := p.step("before a write"); err != nil {
		return err
	}
	if err := p.faulty.Write(ctx, ops...); err != nil {
		return err
	}
	return p.step("after a write")
}

// RoundTrip is the remote server.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	var m mcp.Message
	must(0, json.NewDecoder(r.Body).Decode(&m))
	w, reply := httptest.NewRecorder(), upstreamtest.Call{ID: m.ID}.Reply
	switch m.Method {
	case "initialize":
		reply(w, `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"remote","version":"1"}}`)
	case "tools/list":
		reply(w, `{"tools":[`+upstreamtest.Tool("deploy", "")+`,`+upstreamtest.Tool("wipe", "")+`]}`)
	case "tools/call":
		if lastStep := p.intN(12); lastStep < 2 { // few deaths would otherwise come so late
			p.steps.Store(int64(lastStep + 1))
		}
		if err := p.step("before the call"); err != nil {
			return nil, err
		}
		if deadline, _ := r.Context().Deadline(); time.Until(deadline) < gateway.LambdaCallTimeout-time.Second {
			p.t.Errorf("%+v has only %v", p.simCall, time.Until(deadline))
		}
		p.ran(simCall{run: p.run, label: "remote" + mcp.Separator + m.Params.Text("name"), arguments: string(m.Params["arguments"])}, p.began)
		if err := p.step("after the call"); err != nil {
			return nil, err
		}
		reply(w, `{"content":[]}`)
	case "notifications/initialized":
		w.WriteHeader(http.StatusAccepted)
	default:
		w.WriteHeader(http.StatusBadRequest)
	}
	response := w.Result()
	response.Request = r
	return response, nil
}
