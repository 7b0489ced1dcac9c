package prooftest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/knowledge"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

func TestABackupUnderLoadRestoresAStateThatExisted(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkBackupUnderLoad(t, seed, 3, 4, func(*app.Options) {}) })
	}
}

// checkBackupUnderLoad backs up, in many small parts, while agents and jobs work on two instances.
func checkBackupUnderLoad(t *testing.T, seed uint64, agents, runsDuring int, storage func(*app.Options)) {
	const runsBefore = 1
	c := newCluster(t, func(o *app.Options) {
		storage(o)
		o.Table = tabletest.ShortScans(o.Table, 10*agents)
	}, 0, 0)
	l := newLoad(t, agents, func() *client.Client {
		c.clock.Add(100 * time.Millisecond)
		return adminOf(c.next())
	})
	l.work(runsBefore)

	var over atomic.Bool
	wait := l.start(func(done int) bool { return done < runsDuring })
	go func() {
		wait()
		over.Store(true)
	}()
	random := rand.New(rand.NewPCG(seed, 0))
	letWork := func(requests int) {
		for until := l.answered.Load() + int64(requests); l.answered.Load() < until && !over.Load(); {
			time.Sleep(time.Millisecond)
		}
	}
	letWork(agents * (1 + random.IntN(6)))
	var archive []byte
	for cursor, more := "", true; more; more = cursor != "" {
		p := c.next()
		part := p.Do(p.Admin, "GET /backup?cursor="+url.QueryEscape(cursor), nil).Expect(http.StatusOK)
		archive, cursor = append(archive, part.Body...), part.Header.Get(rest.NextPartHeader)
		letWork(agents * (1 + random.IntN(3)))
		if job := []string{"alerts", "silence", "indexer"}[random.IntN(3)]; !over.Load() {
			c.runJobs(job)
		}
	}
	wait()
	l.audit(10, c.settle) // the backup cost the Perch that it was taken of nothing

	file := filepath.Join(t.TempDir(), "perch.jsonl.gz")
	must(t, os.WriteFile(file, archive, 0o600))
	restored := newCluster(t, func(*app.Options) {}, 0)
	restored.clock.Add(c.clock.Now().Sub(apptest.Epoch))
	restore(t, restored.client(), file).Expect(0, "Restored")
	l.perch = restored.client
	l.auditRestored(restored, runsBefore)
}

// auditRestored fails the test unless a Perch holds the first reports of each
// agent, at least minRuns runs of them, and all that follows from just those.
func (l *load) auditRestored(c *cluster, minRuns int) {
	for range 3 {
		c.settle()
	}
	var f findings
	var total tally
	errorAlerts := map[string]int{}
	for _, d := range list[rest.Delivery](l, "/alerts/history?limit=100") {
		if d.Condition == "agent_errored" {
			errorAlerts[d.RunID]++
		}
	}
	for _, w := range l.workers {
		w.auditFirstReports(&f, &total, minRuns, errorAlerts)
	}
	l.auditTotals(&f, total)
	if agents := list[v1.Agent](l, "/agents"); len(agents) != len(l.workers) {
		f.add("%d agents are listed, want %d", len(agents), len(l.workers))
	}
	for _, w := range l.workers {
		w.auditStopAll(&f)
	}
	l.auditTexts(&f, c)
	must(l.t, f.err())
}

func (w *worker) auditFirstReports(f *findings, total *tally, minRuns int, errorAlerts map[string]int) {
	runs := map[string]v1.Run{}
	for _, r := range list[v1.Run](w.load, "/agents/"+w.id+"/runs?limit=100") {
		runs[r.RunID] = r
	}
	events := map[string][]v1.Activity{}
	for _, e := range slices.Backward(list[v1.Activity](w.load, "/agents/"+w.id+"/activity?limit=100")) {
		events[e.RunID] = append(events[e.RunID], e)
	}
	if len(runs) < minRuns || len(runs) != len(events) {
		f.add("%s has %d runs, and events of %d; want at least %d", w.name, len(runs), len(events), minRuns)
	}
	for i, sent := range w.runs[:min(len(runs), len(w.runs))] {
		var own tally
		var state string
		reports := 0
		for _, e := range events[sent.id] {
			if strings.Contains(e.Message, " step ") {
				if reports == len(sent.events) || !strings.Contains(e.Message, sent.events[reports].text) {
					f.add("report %d of run %s is %q", reports, sent.id, e.Message)
					break
				}
				reports++
			}
			switch e.EventType {
			case fleet.KindStatus:
				state = e.Severity
			case fleet.KindError:
				own.errors++
				state = ""
			case fleet.KindToolCall:
				own.calls++
			}
		}
		got, last := runs[sent.id], i == len(runs)-1
		if reports == 0 || (!last && reports != len(sent.events)) {
			f.add("run %s has %d of its %d reports", sent.id, reports, len(sent.events))
		}
		if got.Usage.InputTokens != own.calls*tokensPerCall || (state != "" && string(got.State) != state) || (got.Health == fleet.Failed && own.errors == 0) {
			f.add("run %s is %+v, after the status %q and %+v", sent.id, got, state, own)
		}
		if int64(errorAlerts[sent.id]) != own.errors {
			f.add("run %s has %d errors, and %d alerts of them", sent.id, own.errors, errorAlerts[sent.id])
		}
		*total = tally{runs: total.runs + 1, calls: total.calls + own.calls, errors: total.errors + own.errors, tokens: total.tokens + own.calls*tokensPerCall}
	}
}

// auditStopAll stops the agent, which must reach each of its runs that has not ended.
func (w *worker) auditStopAll(f *findings) {
	runs := list[v1.Run](w.load, "/agents/"+w.id+"/runs?limit=100")
	refusal := w.try(post("/agents/"+w.id+"/stop", rest.StopOrder{}), nil)
	for _, r := range runs {
		var signal v1.Signal
		must(w.t, w.try(get("/stop-signal?agent_id="+w.id+"&run_id="+r.RunID), &signal))
		if r.EndedAt == nil && !signal.StopRequested && r.StopStatus == "" {
			f.add("a stop of %s (%v) misses run %s", w.name, refusal, r.RunID)
		}
	}
}

// auditTexts checks that each document can be read and found, and that no other text stays stored.
func (l *load) auditTexts(f *findings, c *cluster) {
	documents := list[struct {
		Name string `json:"source_name"`
	}](l, "/embeddings/sources")
	for _, document := range documents {
		var text knowledge.Text
		var hits []knowledge.Hit
		if err := l.try(get("/embeddings/sources/"+document.Name), &text); err != nil || text.Content == "" {
			f.add("document %s cannot be read: %v", document.Name, err)
		} else if err := l.try(get("/embeddings/search?q="+strings.Fields(text.Content)[0]), &hits); len(hits) == 0 || hits[0].Name != document.Name {
			f.add("a search does not put %s first: %v", document.Name, err)
		}
	}
	c.clock.Add(2 * day)
	c.next().RunJobs("indexer")
	if texts := apptest.Must(table.Collect(c.next().Blobs.List(l.t.Context(), "docs/", ""), 0)); len(texts) != len(documents) || len(texts) == 0 {
		f.add("%d texts are stored for %d documents", len(texts), len(documents))
	}
}
