package prooftest

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/knowledge"
)

// findings are the ways in which Perch differs from what it has promised.
type findings []error

func (f *findings) add(format string, args ...any) { *f = append(*f, fmt.Errorf(format, args...)) }

func (f findings) err() error {
	if len(f) == 0 {
		return nil
	}
	return fmt.Errorf("%d findings, first:\n%w", len(f), errors.Join(f[:min(len(f), 8)]...))
}

// tally is what the stored events add up to.
type tally struct{ runs, calls, errors, tokens int64 }

// audit fails the test unless Perch holds all that it acknowledged, once and in
// order, and has told the inbox all that it should. What jobs work out has some
// rounds to come right, with a call of settle before each.
func (l *load) audit(rounds int, settle func()) {
	l.t.Helper()
	var stored findings
	var total tally
	failed := map[string]bool{}
	for _, w := range l.workers {
		w.auditRuns(&stored, &total, failed)
	}
	must(l.t, stored.err())

	var derived findings
	for range rounds {
		settle()
		derived = nil
		if l.auditAlerts(&derived, failed); derived != nil {
			continue
		}
		l.auditTotals(&derived, total)
		for _, w := range l.workers {
			w.auditDocuments(&derived)
		}
		if derived == nil {
			break
		}
	}
	must(l.t, derived.err())
}

// auditLive is audit for a Perch that runs its own jobs. It outwaits the leases of one that was killed.
func (l *load) auditLive() {
	l.t.Helper()
	l.audit(480, func() { time.Sleep(250 * time.Millisecond) })
}

func list[T any](l *load, path string) []T {
	l.t.Helper()
	rows, err := client.List[T](l.t.Context(), l.perch(), path)
	must(l.t, err)
	return rows
}

// auditRuns notes in failed the runs whose error is stored.
func (w *worker) auditRuns(f *findings, total *tally, failed map[string]bool) {
	texts := map[string][]string{}
	for _, e := range slices.Backward(list[v1.Activity](w.load, "/agents/"+w.id+"/activity?limit=100")) {
		if start := strings.Index(e.Message, e.RunID+" step "); start >= 0 {
			texts[e.RunID] = append(texts[e.RunID], strings.Join(strings.Fields(e.Message[start:])[:3], " "))
		}
		switch e.EventType {
		case fleet.KindError:
			total.errors++
			failed[e.RunID] = true
		case fleet.KindToolCall:
			total.calls++
			total.tokens += tokensPerCall
		}
	}
	runs := map[string]v1.Run{}
	for _, r := range list[v1.Run](w.load, "/agents/"+w.id+"/runs?limit=100") {
		runs[r.RunID] = r
	}
	if len(runs) != len(w.runs) {
		f.add("%s has %d runs, want %d", w.name, len(runs), len(w.runs))
	}
	for _, r := range w.runs {
		var want []string
		for _, e := range r.events {
			if e.acknowledged || slices.Contains(texts[r.id], e.text) {
				want = append(want, e.text)
			}
		}
		if !slices.Equal(texts[r.id], want) {
			f.add("run %s has the events %q, want %q", r.id, texts[r.id], want)
		}
		got := runs[r.id]
		if got.State != r.state || got.Usage.InputTokens != 2*tokensPerCall || (r.state == fleet.Stopped) != (got.StopStatus == fleet.StopAcknowledged || got.StopStatus == fleet.StopExpired) {
			f.add("run %s was last %s, and is %+v", r.id, r.state, got)
		}
		total.runs++
	}
}

func (l *load) auditAlerts(f *findings, failed map[string]bool) {
	for _, w := range l.workers {
		for _, r := range w.runs {
			for condition, due := range map[string]bool{"agent_errored": failed[r.id], "agent_completed": r.state == fleet.Completed, "agent_silent": r.state == fleet.Running} {
				if n := l.inbox.count(r.id, condition); n > 1 || (n == 1) != due {
					f.add("run %s has %d alerts of %s; was one due? %t", r.id, n, condition, due)
				}
			}
		}
	}
}

// auditTotals checks the charts and the error groups.
func (l *load) auditTotals(f *findings, want tally) {
	var got tally
	for _, w := range l.workers {
		for _, p := range list[rest.StatsPeriod](l, "/stats?span=week&agent_id="+w.id) {
			got = tally{got.runs + p.Runs, got.calls + p.ToolCalls, got.errors + p.Errors, got.tokens + p.Usage.InputTokens}
		}
	}
	if got != want {
		f.add("the charts add up to %+v, want %+v", got, want)
	}
	var grouped int64
	for _, group := range list[rest.ErrorGroup](l, "/errors/groups?limit=100&q=+step+") {
		grouped += int64(group.Count)
	}
	if grouped != want.errors {
		f.add("the error groups count %d errors, want %d", grouped, want.errors)
	}
}

func (w *worker) auditDocuments(f *findings) {
	for name, text := range w.documents {
		var got knowledge.Text
		if err := w.try(get("/embeddings/sources/"+name), &got); got.Content != text || (err != nil && status(err) != http.StatusNotFound) {
			f.add("document %s is %q (%v), want %q", name, got.Content, err, text)
		}
		if text == "" {
			continue
		}
		// Its first word is in no other text, past or present.
		var hits []knowledge.Hit
		err := w.try(get("/embeddings/search?top_k=100&q="+url.QueryEscape(strings.Fields(text)[0])), &hits)
		if err != nil || len(hits) == 0 || hits[0].Name != name {
			f.add("a search does not put %s first: %.300s, %v", name, fmt.Sprint(hits), err)
		}
		for _, hit := range hits {
			if now, own := w.documents[hit.Name]; own && (now == "" || !strings.Contains(hit.Content, strings.Fields(now)[0])) {
				f.add("a search finds an old text of %s: %q", hit.Name, hit.Content)
			}
		}
	}
}
