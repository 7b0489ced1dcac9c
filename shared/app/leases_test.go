package app_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/store/lease"
	"perch/shared/store/table"
)

// wakeLog is a table that counts the wake-ups of the indexer's lease, and can be cut off as a crash would.
type wakeLog struct {
	table.Table
	wakeUps atomic.Int32
	dead    atomic.Bool
}

func (w *wakeLog) wrap(o *app.Options) {
	w.Table, o.Table = o.Table, w
}

func (w *wakeLog) Write(ctx context.Context, ops ...table.Op) error {
	if w.dead.Load() {
		return errors.New("the process is dead")
	}
	if due := ops[0].Item.Due; due.Wake && due.Queue == lease.Queue("indexer") {
		w.wakeUps.Add(1)
	}
	return w.Table.Write(ctx, ops...)
}

// hookedModel calls before ahead of each embedding.
type hookedModel struct {
	embedtest.Fake
	before func()
}

func (m *hookedModel) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	m.before()
	return m.Fake.Embed(ctx, texts)
}

// withPendingChunk starts a Perch with a document that its throttled model has not embedded.
func withPendingChunk(t *testing.T) (*apptest.Perch, *embedtest.Fake, *wakeLog) {
	model, log := &embedtest.Fake{}, &wakeLog{}
	p := apptest.Start(t, log.wrap, func(o *app.Options) { o.Embedder = model })
	model.Fail(embed.ErrThrottled)
	p.Do(p.Admin, "POST /embeddings/index", `{"source_type":"doc","source_name":"a","content":"Invoices are kept."}`).Expect(http.StatusOK)
	return p, model, log
}

func expectIndexer(t *testing.T, p *apptest.Perch, log *wakeLog, wakeUps int32, pending int, failing bool) {
	t.Helper()
	health := apptest.Get[rest.Health](p, "/health")
	if got := log.wakeUps.Load(); got != wakeUps || health.PendingChunks != pending || slices.Contains(health.FailingJobs, "indexer") != failing {
		t.Errorf("%d wake-ups, %d pending chunks and the failing jobs %v; want %d, %d and %t", got, health.PendingChunks, health.FailingJobs, wakeUps, pending, failing)
	}
}

func TestEachJobWithALimitHasItsLeaseDeclared(t *testing.T) {
	for _, job := range apptest.Start(t).Jobs() {
		declared := app.RecordKinds.Of(table.Key{PK: "JOB#" + job.Name, SK: "LEASE"}).Known()
		if declared != (job.AtOnce > 0) {
			t.Errorf("job %s has the limit %d, but its lease is declared: %t", job.Name, job.AtOnce, declared)
		}
	}
}

func TestASecondInstanceLeavesTheChunksToTheIndexerThatHasThem(t *testing.T) {
	p, model, log := withPendingChunk(t)
	model.Fail(nil)
	busy := &hookedModel{before: sync.OnceFunc(func() { p.RunJobs("indexer", "indexer") })}
	apptest.Start(t, p.Beside, func(o *app.Options) { o.Embedder = busy }).RunJobs("indexer")
	if model.Count() != 0 {
		t.Errorf("the second instance embedded %d texts", model.Count())
	}
	expectIndexer(t, p, log, 1, 0, false)
}

// withCrashedIndexer starts a Perch whose indexer has died with its lease held and a chunk pending.
func withCrashedIndexer(t *testing.T) (*apptest.Perch, *wakeLog) {
	p, model, log := withPendingChunk(t)
	model.Fail(nil)
	cutOff := &wakeLog{}
	doomed := &hookedModel{before: func() { cutOff.dead.Store(true) }}
	doomed.Fail(errors.New("killed"))
	crashing := apptest.Start(t, p.Beside, cutOff.wrap, func(o *app.Options) { o.Embedder = doomed })
	if crashing.Job("indexer").Run(t.Context(), nil) == nil {
		t.Fatal("the run did not crash")
	}
	return p, log
}

func TestAHostThatIsAloneNeedNotWaitForADeadHolder(t *testing.T) {
	p, log := withCrashedIndexer(t)
	p.RunJobs("indexer")
	expectIndexer(t, p, log, 0, 1, false)
	apptest.Must(0, p.ClearLeases(t.Context()))
	p.RunJobs("indexer")
	expectIndexer(t, p, log, 0, 0, false)
}

func TestAHostThatIsAloneResumesAnInterruptedSyncAtOnce(t *testing.T) {
	registry, cutOff := catalogtest.NewRegistry(t), &wakeLog{}
	registry.Publish(`{"name":"io.test/weather","version":"1.0.0","description":"Weather for any city on earth"}`)
	registry.Intercept(func(http.ResponseWriter, *http.Request) bool {
		cutOff.dead.Store(true)
		return false
	})
	useRegistry := func(o *app.Options) { o.Settings.RegistryURL = registry.URL }
	p := apptest.Start(t, useRegistry)
	p.Do(p.Admin, "POST /catalog/sync", "").Expect(http.StatusAccepted)
	if apptest.Start(t, p.Beside, useRegistry, cutOff.wrap).Job("catalog").Run(t.Context(), nil) == nil {
		t.Fatal("the run did not crash")
	}
	apptest.Must(0, p.ClearLeases(t.Context()))
	p.RunJobs("catalog")
	p.Do(p.Admin, "GET /catalog", nil).Expect(http.StatusOK, `"servers":1`)
}

func TestACrashedIndexerIsShownAndWokenAfterItsTerm(t *testing.T) {
	p, log := withCrashedIndexer(t)
	p.Advance(lease.Term - time.Second)
	expectIndexer(t, p, log, 0, 1, false)
	p.Advance(time.Second)
	expectIndexer(t, p, log, 1, 1, true)
	p.Clock.Add(time.Second)
	p.RunJobs("indexer")
	expectIndexer(t, p, log, 1, 0, false)
}

func TestAThrottledModelDelaysTheIndexerAndIsNoFailure(t *testing.T) {
	p, model, log := withPendingChunk(t)
	p.RunJobs("indexer")
	p.Advance(time.Minute)
	expectIndexer(t, p, log, 1, 1, false)
	model.Fail(nil)
	p.RunJobs("indexer")
	p.Advance(time.Hour)
	expectIndexer(t, p, log, 1, 0, false)
}
