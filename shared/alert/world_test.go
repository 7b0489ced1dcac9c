package alert_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/alert/delivery"
	"perch/shared/base/egress"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault/vaulttest"
)

const ws = "default"

var admin = access.System(ws, "test")

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

// world is a fleet and its alerts on SQLite, with a clock that the test moves.
type world struct {
	*testing.T
	table  table.Table
	fleet  *fleet.Service
	alerts *alert.Service
	log    bytes.Buffer

	mu    sync.Mutex
	clock time.Time
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, table: tabletest.Temp(t), clock: noon}
	w.restart()
	return w
}

func (w *world) restart() {
	guard, err := egress.New([]string{"127.0.0.1"}, nil)
	w.must(err)
	log := slog.New(slog.NewTextHandler(&w.log, nil))
	w.fleet = fleet.New(w.table, fleet.Config{StopTimeout: 5 * time.Minute, RollEvery: time.Hour}, w.now, log)
	w.alerts = alert.New(w.table, vaulttest.New(w, w.table), w.fleet, access.New(w.table, "", w.now, log), guard, channel.NewSender(guard.Client(), nil, w.now), delivery.Config{PublicURL: "https://perch.test"}, w.now, log)
}

func (w *world) now() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.clock
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// check is must for a goroutine other than the test's.
func (w *world) check(err error) {
	if err != nil {
		w.Error(err)
	}
}

func (w *world) move(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clock = w.clock.Add(d)
}

// pass moves the clock and runs the jobs until they have nothing left to do.
func (w *world) pass(d time.Duration) {
	w.Helper()
	w.move(d)
	for range 2 {
		w.must(w.fleet.Sweep(w.Context(), w.alerts))
		w.must(w.alerts.Job(w.Context(), nil))
	}
}

func fields(t testing.TB, text string) (f alert.Fields) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader("{" + text + "}"))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&f); err != nil {
		t.Fatal(err)
	}
	return f
}

// hook is a rule with its receiver.
type hook struct {
	*channeltest.Receiver
	w    *world
	id   string
	read int
}

// rule makes a rule for a channel from fields in JSON.
func (w *world) rule(kind, text string) *hook {
	w.Helper()
	return w.ruleOf(admin, kind, text)
}

func (w *world) ruleOf(by access.Principal, kind, text string) *hook {
	w.Helper()
	r, f := channeltest.New(w, kind), fields(w, text)
	f.Name, f.Channel, f.URL, f.Recipient = new("On call"), &kind, &r.URL, &r.Recipient
	rule, _, err := w.alerts.CreateRule(w.Context(), by, f)
	w.must(err)
	return &hook{Receiver: r, w: w, id: rule.ID}
}

func (h *hook) edit(text string) {
	h.w.Helper()
	_, err := h.w.alerts.UpdateRule(h.w.Context(), access.System(ws, "test"), h.id, fields(h.w, text))
	h.w.must(err)
	h.w.pass(0)
}

// got checks that the messages since the last call are as many as want, and
// that each holds the parts of its own, which are separated by "|".
func (h *hook) got(want ...string) {
	h.w.Helper()
	var bodies []string
	for _, post := range h.Accepted()[h.read:] {
		bodies = append(bodies, post.Body)
	}
	h.read += len(bodies)
	if !slices.EqualFunc(bodies, want, func(body, parts string) bool {
		return !slices.ContainsFunc(strings.Split(parts, "|"), func(part string) bool { return !strings.Contains(body, part) })
	}) {
		h.w.Fatalf("at %s got %d messages:\n%s\nwant %q", h.w.now().Format(time.TimeOnly), len(bodies), strings.Join(bodies, "\n"), want)
	}
}

// send stores a report of "agent/run", and leaves the jobs be.
func (w *world) send(who string, r fleet.Report) fleet.Receipt {
	w.Helper()
	r.AgentName, r.RunID, _ = strings.Cut(who, "/")
	receipt, err := w.fleet.Report(w.Context(), access.System(ws, "test"), r)
	w.must(err)
	return receipt
}

func (w *world) report(who string, r fleet.Report) fleet.Receipt {
	w.Helper()
	defer w.pass(0)
	return w.send(who, r)
}

func status(state fleet.State) fleet.Report {
	return fleet.Report{Kind: fleet.KindStatus, State: state}
}

func failure(message string) fleet.Report {
	return fleet.Report{Kind: fleet.KindError, Message: message}
}

func (w *world) history() []delivery.Entry {
	w.Helper()
	found, err := w.alerts.Deliveries.History(w.Context(), admin, false, paging.Request{Limit: paging.Whole})
	w.must(err)
	return found.Rows
}

func (w *world) equal(got any, want string) {
	w.Helper()
	if fmt.Sprint(got) != want {
		w.Fatalf("got %v, want %s", got, want)
	}
}

func (w *world) refused(err error, want string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), channeltest.Token) {
		w.Errorf("got %v, want %q", err, want)
	}
}
