package prooftest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

func scan(t *testing.T, records table.Table) (items []table.Item) {
	for page := (table.Page{}); ; {
		page = apptest.Must(records.Scan(t.Context(), page.Next))
		items = append(items, page.Items...)
		if page.Next == "" {
			return items
		}
	}
}

func runEveryJob(p *apptest.Perch) {
	p.T.Helper()
	for _, job := range p.Jobs() {
		p.RunJobs(job.Name)
	}
}

// keptLog is a log that a test can read.
type keptLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *keptLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *keptLog) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func TestRestoredRecordsOfUnknownKindAreLeftAloneAndReported(t *testing.T) {
	t.Parallel()
	registry := withRegistry(t)
	from := apptest.Start(t, registry)
	f := furnish(t, from)
	var keys []table.Key
	plant := func(pk, sk, queue string) {
		it := table.Item{Key: table.Key{PK: pk, SK: sk}}.With("from the future")
		if queue != "" {
			it.Due = table.Due{Queue: queue, At: from.Now().Add(-day)}
		}
		must(t, from.Options.Table.Write(t.Context(), table.Put(it)))
		keys = append(keys, it.Key)
	}
	for _, job := range from.Jobs() {
		for _, queue := range job.Queues {
			for _, pk := range []string{"NEW", "default#NEW", "default#TASK#all", "default#R#" + f.agent + "#x", "default#ALERT#" + f.rule, "default#INC#x"} {
				plant(pk, "NEW#"+queue, queue)
			}
		}
	}
	for i := range 250 { // more than a page, at the head of one shard
		plant("default#NEW#many", fmt.Sprint(i), "run")
	}
	for i := range 60 { // more than a batch, before the agent's own events
		plant("default#E#"+f.agent, fmt.Sprint("a#", i), "")
	}
	plant("default#A#"+f.agent, "NEW", "")
	plant("default#CATALOG", "GRANT#known-but-misplaced", "run")
	planted := apptest.Must(from.Table.Get(t.Context(), keys...))

	var log keptLog
	p := apptest.Start(t, registry, func(o *app.Options) {
		o.Settings.Retention, o.Log = 7*day, slog.New(slog.NewTextHandler(&log, nil))
	})
	p.Clock.Add(from.Now().Sub(p.Now()))
	if at := apptest.Get[rest.Health](p, "/health").UnknownRecordAt; at != nil {
		t.Errorf("health reports an unknown record at %s, before there is one", at)
	}
	restore(t, adminOf(p), backUp(t, adminOf(from))).Expect(0, "Restored")
	expectToWork(p)
	p.Do(p.Admin, "DELETE /agents/"+f.agent, nil).Expect(http.StatusNoContent)
	p.Do(p.Admin, "DELETE /alerts/"+f.rule, nil).Expect(http.StatusNoContent)
	p.Clock.Add(30 * day)
	runEveryJob(p)
	runEveryJob(p)

	if diff := cmp.Diff(planted, apptest.Must(p.Table.Get(t.Context(), keys...))); diff != "" {
		t.Error(diff)
	}
	for _, it := range scan(t, p.Table) {
		k := app.RecordKinds.Of(it.Key)
		if k.DeletedWith != "" && (strings.Contains(it.PK, f.agent) || strings.Contains(it.PK, f.rule)) {
			t.Errorf("the %s %v outlived its %s", k.Name, it.Key, k.DeletedWith)
		}
		if k.Queue == "run" && it.Due.Queue != "" && it.Due.At.Before(p.Now()) {
			t.Errorf("the sweep never reached the %s %v", k.Name, it.Key)
		}
	}
	health := apptest.Get[rest.Health](p, "/health")
	if health.UnknownRecordAt == nil || !health.UnknownRecordAt.Equal(p.Now()) || len(health.FailingJobs) > 0 {
		t.Errorf("health is %+v", health)
	}
	for _, queue := range []string{"run", "outbox", "delivery", "doc", "server", "retention"} {
		if n := log.count(`left alone" pk=NEW sk=NEW#` + queue + "\n"); n != 1 {
			t.Errorf("the record in the queue %s was logged %d times", queue, n)
		}
	}
}

func TestAnUndeclaredKindCannotBeWritten(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	known := table.Item{Key: table.Key{PK: "default#AUDIT", SK: "1"}}
	written := p.Table.Write(t.Context(), table.Put(known), table.Put(table.Item{Key: table.Key{PK: "default#NEW", SK: "1"}}))
	_, swapped := p.Blobs.Swap(t.Context(), "new/a", "", nil)
	for _, err := range []error{written, swapped, p.Blobs.Put(t.Context(), "new/b", strings.NewReader(""))} {
		if !errors.Is(err, kind.ErrUndeclared) {
			t.Errorf("got %v", err)
		}
	}
	if apptest.Must(p.Table.Get(t.Context(), known.Key))[0].Exists() {
		t.Error("a part of the refused write was stored")
	}
}

func TestStoredRecordsAreAsTheirKindsSay(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, withRegistry(t))
	furnish(t, p)
	secrets := 0
	for _, it := range scan(t, p.Table) {
		k := app.RecordKinds.Of(it.Key)
		if !k.Known() || (it.Due.Queue != "" && it.Due.Queue != k.Queue) {
			t.Errorf("%v, in the queue %q, has the kind %+v", it.Key, it.Due.Queue, k)
		}
		if !it.Expires.IsZero() && k.Retention == kind.Forever {
			t.Errorf("the %s %v expires", k.Name, it.Key)
		}
		if bytes.Contains(it.Data, []byte(`"kept"`)) || bytes.Contains(it.Data, []byte("whsec_")) {
			t.Errorf("the %s %v holds a secret in clear", k.Name, it.Key)
		}
		if bytes.Contains(it.Data, []byte(`"$sealed"`)) {
			secrets++
			if !k.Secret {
				t.Errorf("the %s %v holds a secret", k.Name, it.Key)
			}
		}
	}
	if secrets != 2 {
		t.Errorf("%d records hold the header and the signing secrets, want 2", secrets)
	}
}

// panicking is a table that panics when one partition is read.
type panicking struct {
	table.Table
	pk atomic.Pointer[string]
}

func (p *panicking) read(pk string) {
	if bad := p.pk.Load(); bad != nil && *bad == pk {
		panic("bad record")
	}
}

func (p *panicking) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	for _, key := range keys {
		p.read(key.PK)
	}
	return p.Table.Get(ctx, keys...)
}

func (p *panicking) Query(ctx context.Context, q table.Query) (table.Page, error) {
	p.read(q.PK)
	return p.Table.Query(ctx, q)
}

func TestAJobThatPanicsOnOneItemReportsItAndGoesOn(t *testing.T) {
	t.Parallel()
	server := func(workspace string) any {
		return map[string]any{"workspace": workspace, "name": "s", "endpoint": map[string]string{"url": hangingUp(t)}}
	}
	for _, c := range []struct{ job, queue, pk, sk string }{
		{"silence", "run", "#TASK#all", "RECHECK"},
		{"alerts", "outbox", "#R#agent#run", "OUT#1"},
		{"alerts", "delivery", "#ALERT#rule", "~#all"},
		{"alerts", "delivery", "#INC#agent", "DELETED"},
		{"indexer", "doc", "#DOCOLD", "docs/gone"},
		{"catalog", "server", "#MCP", "server#" + table.Hash("s")},
		{"retention", "retention", "#TASK#all", "PRUNE"},
	} {
		t.Run(c.job+" "+c.sk, func(t *testing.T) {
			records := &panicking{}
			p := apptest.Start(t, func(o *app.Options) { records.Table, o.Table = o.Table, records })
			for i, workspace := range []string{"bad", "good"} {
				it := table.Item{Key: table.Key{PK: workspace + c.pk, SK: c.sk}, Due: table.Due{Queue: c.queue, At: p.Now().Add(time.Duration(i-2) * time.Minute)}}
				must(t, p.Table.Write(t.Context(), table.Put(it.With(server(workspace)))))
			}
			records.pk.Store(new("bad" + c.pk))
			if err := p.Job(c.job).Run(t.Context(), nil); !strings.Contains(fmt.Sprint(err), "panic: bad record") {
				t.Errorf("the job returned %v", err)
			}
			if due := apptest.Must(table.Collect(table.DueItems(t.Context(), p.Table, c.queue, p.Now()), 0)); len(due) != 1 || due[0].PK != "bad"+c.pk {
				t.Errorf("still due: %v", due)
			}
			if failing := apptest.Get[rest.Health](p, "/health").FailingJobs; !slices.Equal(failing, []string{c.job}) {
				t.Errorf("failing jobs: %v", failing)
			}
		})
	}
}
