package prooftest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/perchtest"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/knowledge"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// load is mixed work by several agents, with a record of what Perch has promised them.
type load struct {
	t testing.TB
	// perch returns an admin's client of the instance that takes the next request.
	perch func() *client.Client
	// pause comes before a request is sent again.
	pause   time.Duration
	workers []*worker
	inbox   *inbox

	answered, failed atomic.Int64
}

// worker is one agent, which does one thing at a time.
type worker struct {
	*load
	name, id string
	random   *rand.Rand
	runs     []*run
	// documents has the text of each document, which is empty once it is deleted.
	documents map[string]string
}

// run is what a worker knows of one of its runs.
type run struct {
	id    string
	state fleet.State
	// events are in the order that they were sent.
	events []event
}

type event struct {
	// text is the message, or a tool call's name. No two events share one.
	text string
	// acknowledged is false for a report that failed and was not sent again.
	acknowledged bool
}

const (
	tokensPerCall    = 10
	documentsPerName = 6
)

// newLoad registers agents, and rules that send their errors, completions and silences to the inbox.
func newLoad(t testing.TB, agents int, perch func() *client.Client) *load {
	l := &load{t: t, perch: perch, inbox: newInbox(t)}
	for _, condition := range []string{"agent_error", "agent_completed", "agent_silent"} {
		rule := alert.Fields{Name: &condition, Condition: &condition, Channel: new("generic"), URL: &l.inbox.url, SilenceMinutes: new(24 * 60)}
		must(t, l.insist(post("/alerts", rule), nil))
	}
	for i := range agents {
		w := &worker{load: l, name: "agent-" + word(i), random: rand.New(rand.NewPCG(uint64(i), 1)), documents: map[string]string{}}
		var registered v1.Registered
		must(t, l.insist(post("/agents/register", v1.Registration{Name: w.name}), &registered))
		w.id, l.workers = registered.ID, append(l.workers, w)
	}
	return l
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// word spells a number in letters, since errors that differ only in numbers count as one.
func word(n int) string {
	return "q" + strings.Map(func(digit rune) rune { return digit - '0' + 'k' }, fmt.Sprint(n)) + "z"
}

func get(path string) client.Request { return client.Request{Method: http.MethodGet, Path: path} }

func post(path string, body any) client.Request {
	return client.Request{Method: http.MethodPost, Path: path, Body: body}
}

func status(err error) int {
	if refusal, ok := errors.AsType[*v1.Error](err); ok {
		return refusal.Status
	}
	return 0
}

// try sends a request once.
func (l *load) try(r client.Request, reply any) error {
	perch := *l.perch()
	perch.NoRetry = true
	body, _, err := perch.Send(context.Background(), r)
	if retry.Passing(err) {
		l.failed.Add(1)
		return err
	}
	if l.answered.Add(1); err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(body, reply)
}

// insist sends a request until Perch takes it, or refuses it for good.
func (l *load) insist(r client.Request, reply any) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(l.pause) {
		if err := l.try(r, reply); err == nil {
			return nil
		} else if !retry.Passing(err) || time.Now().After(deadline) {
			return fmt.Errorf("%s %s: %w", r.Method, r.Path, err)
		}
	}
}

// start has each agent do runs for as long as more says, given how many it has done.
func (l *load) start(more func(done int) bool) (wait func()) {
	var working sync.WaitGroup
	for _, w := range l.workers {
		working.Go(func() {
			for done := 0; more(done); done++ {
				if err := errors.Join(w.doRun(), w.writeDocument(), w.look()); err != nil {
					l.t.Errorf("%s: %v", w.name, err)
					return
				}
			}
		})
	}
	return working.Wait
}

// work has each agent do a number of runs.
func (l *load) work(runs int) { l.start(func(done int) bool { return done < runs })() }

// during keeps the agents at work until f returns.
func (l *load) during(f func()) {
	var over atomic.Bool
	defer l.start(func(int) bool { return !over.Load() })()
	defer over.Store(true)
	f()
}

// doRun reports one run, which completes, is stopped, or goes silent.
func (w *worker) doRun() error {
	n := len(w.runs)
	r := &run{id: w.name + "-" + word(n)}
	w.runs = append(w.runs, r)
	report := func(path string, once bool, body func(text string) any) error {
		text := r.id + " step " + word(len(r.events))
		request, send := post(path, body(text)), w.insist
		request.Header = http.Header{"Idempotency-Key": {text}}
		if once {
			send = w.try
		}
		err := send(request, nil)
		r.events = append(r.events, event{text, err == nil})
		if once && retry.Passing(err) {
			return nil
		}
		return err
	}
	var expectSeconds *int
	say := func(state fleet.State) error {
		r.state = state
		return report("/status", false, func(text string) any {
			return v1.Report{AgentID: w.id, RunID: r.id, State: state, Message: text, ExpectSeconds: expectSeconds}
		})
	}
	call := func(text string) any {
		return v1.Report{AgentID: w.id, RunID: r.id, Usage: v1.Usage{InputTokens: tokensPerCall}, ToolCall: v1.ToolCall{Name: text}}
	}
	fail := func(text string) any { return v1.Report{AgentID: w.id, RunID: r.id, Message: text} }

	err := errors.Join(say(fleet.Starting), report("/tool-calls", false, call), report("/errors", n%2 == 1, fail), report("/tool-calls", false, call), say(fleet.Running))
	// A run that completes makes up for its agent's silent ones, which then need
	// no alert. So only the first agent goes silent, and it never completes.
	switch first := w == w.workers[0]; {
	case n%4 == 1 || (first && n%4 == 3):
		return errors.Join(err, w.stop(r), say(fleet.Stopped))
	case first:
		expectSeconds = new(1)
		return errors.Join(err, say(fleet.Running))
	default:
		return errors.Join(err, say(fleet.Completed))
	}
}

func (w *worker) stop(r *run) error {
	// A conflict says that an attempt whose reply was lost got through.
	if err := w.insist(post("/agents/"+w.id+"/stop", rest.StopOrder{RunID: r.id}), nil); err != nil && status(err) != http.StatusConflict {
		return err
	}
	var signal v1.Signal
	if err := w.insist(get("/stop-signal?agent_id="+w.id+"&run_id="+r.id), &signal); err != nil || signal.StopRequested {
		return err
	}
	return fmt.Errorf("run %s is not told of its stop", r.id)
}

// writeDocument adds, replaces or deletes one of the worker's few documents.
func (w *worker) writeDocument() error {
	name := w.name + "-" + word(w.random.IntN(documentsPerName))
	if w.documents[name] != "" && w.random.IntN(3) == 0 {
		w.documents[name] = ""
		if err := w.insist(client.Request{Method: http.MethodDelete, Path: "/embeddings/sources/" + name}, nil); status(err) != http.StatusNotFound {
			return err
		}
		return nil
	}
	text := fmt.Sprintf("%s%s\n\nRestart the queue, then check its depth.\n", strings.TrimPrefix(w.name, "agent-"), word(len(w.runs)))
	text += strings.Repeat(" ", 3000) // so that it is kept in a blob, and not in its record
	w.documents[name] = text
	return w.insist(post("/embeddings/index", rest.Document{Ref: knowledge.Ref{Type: "note", Name: name}, Content: &text}), nil)
}

// look reads something, as a person or an agent would meanwhile.
func (w *worker) look() error {
	paths := []string{"/agents", "/errors/groups", "/embeddings/search?q=queue+depth", "/agents/" + w.id + "/activity", "/stats", "/alerts/history"}
	return w.insist(get(paths[w.random.IntN(len(paths))]), nil)
}

// inbox receives alerts.
type inbox struct {
	url string
	mu  sync.Mutex
	// ids has the alerts of each run and condition. One that is delivered again keeps its id.
	ids map[alertOf]map[string]bool
}

type alertOf struct{ run, condition string }

func newInbox(t testing.TB) *inbox {
	in := &inbox{ids: map[alertOf]map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		var got channel.Webhook
		if _, err := body.ReadFrom(r.Body); err != nil || json.Unmarshal(body.Bytes(), &got) != nil { // its sender was killed
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		of := alertOf{got.RunID, got.Condition}
		if in.ids[of] == nil {
			in.ids[of] = map[string]bool{}
		}
		in.ids[of][got.ID] = true
	}))
	t.Cleanup(server.Close)
	in.url = server.URL + "/alerts"
	return in
}

func (in *inbox) count(run, condition string) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.ids[alertOf{run, condition}])
}
