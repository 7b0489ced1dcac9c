package trace_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/blob/blobtest"
	"perch/shared/store/table/tabletest"
	"perch/shared/trace"
)

// execution makes up a trace, and knows what it truly used.
type execution struct {
	dice  *rand.Rand
	spans []trace.Span
	clock int
	// modelTokens is the sum over its real requests to a model.
	modelTokens int64
}

// add makes a span with others below it, and returns what they used.
func (e *execution) add(kind trace.Kind, parent, depth int) (used fleet.Usage) {
	at := len(e.spans)
	id, from := at+1, e.clock
	e.spans = append(e.spans, trace.Span{})
	e.clock++
	switch {
	case kind == model && e.dice.IntN(4) == 0 && depth < 6: // a second instrumentation
		used = e.add(model, id, depth+1)
	case kind == model:
		used = fleet.Usage{InputTokens: 1 + e.dice.Int64N(500), OutputTokens: e.dice.Int64N(50), CacheReadTokens: e.dice.Int64N(3) * 100}
		used.CostUSD = float64(e.dice.IntN(2)) / 8
		e.modelTokens += used.Tokens()
	case depth < 4:
		for range e.dice.IntN(5 - depth) {
			used = used.Plus(e.add([]trace.Kind{model, model, tool, step, plain, agent}[e.dice.IntN(6)], id, depth+1))
		}
	}
	e.clock++
	s := span(kind, id, parent, from, e.clock)
	s.LocalParent = parent != 0 && e.dice.IntN(2) == 0
	if kind == model || e.dice.IntN(2) == 0 {
		s.Usage = used
	}
	if kind == agent && e.dice.IntN(3) == 0 {
		s.Usage.CostUSD = used.CostUSD + 1
		used.CostUSD++
	}
	if e.dice.IntN(6) == 0 {
		fails(fmt.Sprint("error ", id))(&s)
	}
	e.spans[at] = s
	return used
}

func newExecution(dice *rand.Rand) *execution {
	e := &execution{dice: dice}
	switch dice.IntN(3) {
	case 0:
		e.add(agent, 0, 0)
	case 1: // under a web request
		e.spans = []trace.Span{span(plain, 1, 0, -1, 500, fails("500"))}
		e.add(agent, 1, 0)
	default: // under another process
		e.add(agent, 1<<20, 0)
		e.spans[0].RemoteParent, e.spans[0].LocalParent = true, false
	}
	return e
}

// exports shuffles the spans, repeats some, and splits them.
func (e *execution) exports() (exports [][]trace.Span) {
	spans := slices.Clone(e.spans)
	for range len(spans) / 3 {
		spans = append(spans, spans[e.dice.IntN(len(spans))])
	}
	e.dice.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	for len(spans) > 0 {
		n := min(len(spans), 1+e.dice.IntN(6))
		exports, spans = append(exports, spans[:n]), spans[n:]
	}
	return append(exports, exports[0])
}

// shown is all that a user sees of the trace's run, apart from its id.
func (w *world) shown() string {
	run, calls := w.run(), w.calls()
	slices.Sort(calls)
	shown := fmt.Sprintln(run.State, run.Health, run.Outcome(), run.Message.Text, run.Failure().Text, run.StartedAt, run.EndedAt, run.Usage, calls)
	for _, n := range w.tree().Nodes {
		shown += fmt.Sprintln(n.Depth, n.Name, n.Start, n.End, n.Failure, n.Counted.Rounded(), n.Total.Rounded(), n.Cuts)
	}
	return shown
}

// Half of the cases go to two instances at once, whose writes fail now and then, before or after they take effect.
func TestAnyOrderBatchingOrRepeatOfExportsGivesTheSameRun(t *testing.T) {
	w := start(t)
	var instances []*trace.Service
	for seed := range uint64(2) {
		o := w.Options
		o.Table = tabletest.Inject(o.Table, seed, tabletest.Faults{Conflict: 0.05, Timeout: 0.02, LostReply: 0.05})
		o.Blobs = blobtest.Flaky(o.Blobs, seed, 0.05)
		flaky := apptest.Must(app.New(o))
		t.Cleanup(flaky.Close)
		instances = append(instances, flaky.Traces)
	}
	for seed := range 30 {
		e := newExecution(rand.New(rand.NewPCG(uint64(seed), 0)))
		w.traceID = traceID(2*seed + 1)
		w.send(e.spans...)
		want := w.shown()
		if run := w.run(); run.Usage.Tokens() != e.modelTokens || run.Live() || len(w.tree().Nodes) != len(e.spans) {
			t.Fatalf("seed %d: want %d tokens and %d spans, got\n%s", seed, e.modelTokens, len(e.spans), want)
		}

		w.traceID = traceID(2*seed + 2)
		var senders sync.WaitGroup
		for i, spans := range e.exports() {
			if seed%2 == 0 {
				w.send(spans...)
				continue
			}
			senders.Go(func() { sendUntilTaken(w, instances[i%2], spans) })
		}
		senders.Wait()
		if got := w.shown(); got != want {
			t.Fatalf("seed %d: in one export it is\n%s\nand in many\n%s", seed, want, got)
		}
	}
	w.Advance(time.Hour)
	counts := apptest.Must(w.Fleet.Counts(t.Context(), w.by.Workspace))
	expect(t, "live runs", counts.LiveRuns.Total(), 0)
}

func sendUntilTaken(w *world, to *trace.Service, spans []trace.Span) {
	var err error
	for range 100 {
		_, err = to.Take(w.T.Context(), w.by, w.export(spans))
		if err == nil {
			return
		}
	}
	w.T.Error(err)
}

// Any parents and times are shown, and the run has the tree's total.
func FuzzSpans(f *testing.F) {
	f.Add([]byte{1, 2, 0, 0, 9, 3, 2, 1, 1, 1, 8, 3, 3, 3, 2, 9, 1, 7})
	f.Add([]byte{1, 2, 0, 0, 9, 3, 3, 4, 5, 1, 5, 3, 5, 0, 9, 0, 255, 1, 4, 1, 0, 2, 3, 9})
	dice := rand.NewChaCha8([32]byte{})
	for range 20 {
		data := make([]byte, 72)
		_, _ = dice.Read(data) // it never fails
		f.Add(data)
	}
	w, traces := start(f), 0
	f.Fuzz(func(t *testing.T, data []byte) {
		traces++
		w.T, w.traceID = t, traceID(traces)
		ids := map[byte]bool{99: true}
		w.send(span(step, 99, 98, 0, 1))
		for b := range slices.Chunk(data[:min(len(data), 120)/6*6], 6) {
			s := span([]trace.Kind{agent, model, tool, step, plain}[b[2]%5], 1+int(b[0]%12), int(b[1]%14), int(b[3]), int(b[4]), tokens(int64(b[5])), cost(float64(b[5]%3)))
			w.send(s)
			ids[b[0]%12] = true
		}
		tree := w.tree()
		expect(t, "spans", len(tree.Nodes), len(ids))
		expect(t, "tokens", tree.Usage.Tokens(), w.run().Usage.Tokens())
		expect(t, "cost", tree.Usage.CostUSD, w.run().Usage.CostUSD)
	})
}
