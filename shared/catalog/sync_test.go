package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/catalog"
	"perch/shared/catalog/catalogtest"
	"perch/shared/store/table"
)

func (f *fixture) publishMany(n int) {
	for i := range n {
		f.publish(fmt.Sprintf("io.test/s%03d", i), "1", "One of many.")
	}
}

func (f *fixture) answer(status int, body string) {
	f.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	})
}

func (f *fixture) blobKeys(prefix string) (keys []string) {
	for _, info := range must(table.Collect(f.config.Blobs.List(f.Context(), prefix, ""), 0)) {
		keys = append(keys, info.Key)
	}
	return keys
}

func TestNothingIsFetchedUntilTheFirstSearchWhichSaysSo(t *testing.T) {
	f := newFixture(t)
	f.publish("io.test/weather", "1", "Forecasts.")
	f.advance(48 * time.Hour)
	f.wantServers()
	if status := f.turn(); status.State != catalog.Unused {
		t.Errorf("state %q", status.State)
	}
	found := must(f.Search(t.Context(), callerIn(ws), "weather", 0))
	f.wantText(found.Notice, "queued")
	if requests, _ := f.registry.Take(); len(requests) > 0 || len(found.Servers) > 0 {
		t.Fatalf("asked %v and found %v", requests, found.Servers)
	}

	status := f.turn()
	if got := f.search("forecasts", 0); len(got) != 1 || status.PendingChunks != 1 {
		t.Errorf("before the vectors: found %v with %d pending", got, status.PendingChunks)
	}
	f.embed()
	if found := must(f.Search(t.Context(), callerIn(ws), "weather", 0)); found.Notice != "" {
		t.Errorf("notice %q", found.Notice)
	}
}

func TestTheDailySyncReadsOnlyWhatChanged(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"io.test/a", "io.test/b", "io.test/c", "io.test/d"} {
		f.publish(name, "1", "First.")
	}
	f.sync()
	f.embed()
	f.registry.Take()
	f.publish("io.test/a", "2", "Second.")
	f.registry.SetStatus("io.test/b", "deleted")
	f.registry.SetStatus("io.test/c", "deprecated")

	f.advance(24*time.Hour - time.Second)
	f.turn()
	f.wantServers("io.test/a", "io.test/b", "io.test/c", "io.test/d")
	f.advance(time.Second)
	status := f.turn()
	f.wantServers("io.test/a", "io.test/c", "io.test/d")
	if _, rows := f.registry.Take(); rows != 4 || status.PendingChunks != 1 { // both versions of a, then b and c
		t.Errorf("read %d rows, and %d texts want a vector", rows, status.PendingChunks)
	}
	if a, c := f.describe("io.test/a"), f.describe("io.test/c"); a.Version != "2" || !c.Deprecated {
		t.Errorf("a is at %q; c deprecated: %v", a.Version, c.Deprecated)
	}
}

func TestDeletingAnOldVersionKeepsTheServer(t *testing.T) {
	f := newFixture(t)
	f.publish("io.test/a", "2", "Second.")
	f.publish("io.test/b", "2", "Second.")
	f.sync()
	for _, gone := range []string{`{"name":"io.test/a","version":"1"}`, `{"name":"io.test/b","version":"2"}`} {
		row := catalogtest.Row{Server: []byte(gone)}
		row.Meta.Official.Status, row.Meta.Official.UpdatedAt = "deleted", f.now()
		f.registry.Add(row)
	}
	f.sync()
	f.wantServers("io.test/a")
}

func TestAServerRemovedWithoutATraceGoesWithinAWeek(t *testing.T) {
	f := newFixture(t)
	f.publishMany(2)
	f.sync()
	f.registry.Forget("io.test/s000")
	f.advance(7 * 24 * time.Hour)
	f.turn()
	f.wantServers("io.test/s001")
	if keys := f.blobKeys("catalog/"); len(keys) != 1 {
		t.Errorf("copies kept: %v", keys)
	}
}

func TestASyncGoesOnWhereTheLastInvocationStopped(t *testing.T) {
	f := newFixture(t)
	f.publishMany(250)
	f.registry.Intercept(func(http.ResponseWriter, *http.Request) bool {
		f.advance(time.Hour) // each page uses up an invocation
		return false
	})
	must(f.Sync(t.Context(), access.System(access.DefaultWorkspace, "test")))
	var progress []int
	for range 4 {
		f.restart(nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		f.check(f.RunDue(ctx, nil))
		cancel()
		progress = append(progress, must(f.Status(t.Context())).Fetched())
	}
	status := must(f.Status(t.Context()))
	if _, rows := f.registry.Take(); fmt.Sprint(progress) != "[100 200 0 0]" || rows != 250 || status.Servers != 250 || status.State != catalog.Idle {
		t.Errorf("progress %v, %d rows read, status %+v", progress, rows, status)
	}
}

func TestAShutdownMidwayLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.publishMany(150)
	ctx, cancel := context.WithCancel(t.Context())
	f.registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.FormValue("cursor") != "" {
			cancel()
		}
		return false
	})
	must(f.Sync(t.Context(), access.System(access.DefaultWorkspace, "test")))
	f.check(f.RunDue(ctx, nil))
	if status := f.turn(); status.Servers != 150 || status.Sources[0].Error != "" {
		t.Errorf("status %+v", status)
	}
}

func TestJobsAtOnceSyncOnce(t *testing.T) {
	f := newFixture(t)
	f.publishMany(3)
	must(f.Sync(t.Context(), access.System(access.DefaultWorkspace, "test")))
	var jobs sync.WaitGroup
	for range 4 {
		jobs.Go(func() {
			if err := f.RunDue(t.Context(), nil); err != nil {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	if requests, rows := f.registry.Take(); len(requests) != 1 || rows != 3 {
		t.Errorf("%d requests for %d rows", len(requests), rows)
	}
}

func TestAThrottledSyncWaitsAsLongAsItIsTold(t *testing.T) {
	for _, retryAfter := range []string{"600", "Sun, 01 Mar 2026 12:10:00 GMT"} {
		f := newFixture(t)
		f.publishMany(150)
		var throttled atomic.Bool
		f.registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.FormValue("cursor") == "" || throttled.Swap(true) {
				return false
			}
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		f.wantText(f.sync().Summary, "asked Perch to wait until 2026-03-01T12:10:00Z")
		f.registry.Take()
		f.advance(10*time.Minute - time.Second)
		if status := f.sync(); status.State != catalog.Waiting {
			t.Errorf("state %q", status.State)
		}
		f.advance(time.Second)
		status := f.turn()
		if requests, rows := f.registry.Take(); len(requests) != 1 || rows != 50 || status.Servers != 150 {
			t.Errorf("%d more requests for %d rows gave %d servers", len(requests), rows, status.Servers)
		}
	}
}

func TestAFailingSourceLeavesTheLastGoodCatalog(t *testing.T) {
	for _, c := range []struct {
		status      int
		body, shown string
	}{
		{503, "", "503 Service Unavailable"},
		{401, "", "401 Unauthorized"},
		{200, "<html>", "not a list of servers"},
		{200, "{}", "not a list of servers"},
		{200, `{"servers":[1,2]}`, "none of its 2 rows could be read"},
		{200, `{"servers":[{"server":{"name":"io.test/new"}}],"metadata":{"nextCursor":"x"}}`, "repeated a cursor on page 2"},
	} {
		t.Run(c.shown, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.publishMany(1)
			f.sync()
			f.answer(c.status, c.body)
			f.advance(8 * 24 * time.Hour)
			f.wantText(f.turn().Sources[0].Error, c.shown)
			f.wantServers("io.test/s000")
			f.wantText(must(f.Search(t.Context(), callerIn(ws), "many", 0)).Notice, c.shown)

			f.registry.Intercept(nil)
			f.advance(time.Hour)
			if failure := f.turn().Sources[0].Error; failure != "" {
				t.Errorf("an hour later: %s", failure)
			}
		})
	}
}

func TestALongCycleOfCursorsEndsTheSync(t *testing.T) {
	f := newFixture(t)
	next := map[string]string{"": "a", "a": "b", "b": "c", "c": "d", "d": "e", "e": "c"}
	f.registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fmt.Fprintf(w, `{"servers":[],"metadata":{"nextCursor":%q}}`, next[r.FormValue("cursor")])
		return true
	})
	f.wantText(f.sync().Sources[0].Error, "repeated a cursor on page 7")
}

func TestMalformedEntriesAreSkippedAndCounted(t *testing.T) {
	f := newFixture(t)
	f.answer(200, `{"servers":[null, 7, {"server":{"name":"no-slash"}}, {"server":{"name":"io.test/a b"}},
		{"server":{"name":"io.test/typed","remotes":"https://example.test"}},
		{"server":{"name":"io.test/huge","description":"`+strings.Repeat("x", 300<<10)+`"}},
		{"server":{"name":"io.test/good","description":"Has enough of a description."}}]}`)
	if status := f.sync(); status.Sources[0].Malformed != 6 || status.Sources[0].Error != "" {
		t.Errorf("status %+v", status)
	}
	f.wantServers("io.test/good")
}

func TestLostFilesAreMadeAgain(t *testing.T) {
	for _, prefixes := range [][]string{{"index/"}, {"catalog/"}, {"index/", "catalog/"}} {
		f := newFixture(t)
		f.publishMany(2)
		f.sync()
		for _, prefix := range prefixes {
			for _, key := range f.blobKeys(prefix) {
				f.check(f.config.Blobs.Delete(t.Context(), key))
			}
		}
		f.publish("io.test/z", "1", "New.")
		if prefixes[0] == "index/" {
			f.wantText(must(f.Search(t.Context(), callerIn(ws), "many", 0)).Notice, "queued")
		} else {
			must(f.Sync(t.Context(), access.System(access.DefaultWorkspace, "test")))
		}
		f.turn()
		f.wantServers("io.test/s000", "io.test/s001", "io.test/z")
	}
}

func TestAnotherRegistryReplacesTheCatalogAtOnce(t *testing.T) {
	f := newFixture(t)
	f.publishMany(1)
	f.sync()
	private := catalogtest.NewRegistry(t)
	private.Publish(`{"name":"corp.test/wiki","description":"The company's own wiki."}`)
	private.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		denied := r.Header.Get("Authorization") != "Bearer t0ken"
		if denied {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return denied
	})
	f.restart(map[string]string{"PERCH_REGISTRY_URL": private.URL, "PERCH_REGISTRY_TOKEN": "t0ken"})
	f.turn()
	f.wantServers("corp.test/wiki")
}

func TestSyncsOnDemandAreRateLimited(t *testing.T) {
	f := newFixture(t)
	f.sync()
	f.advance(catalog.Cooldown - time.Second)
	_, err := f.Sync(t.Context(), access.System("other", "test"))
	f.wantFault(err, fault.KindTooMany, "in 1 s")
	f.advance(time.Second)
	if status := must(f.Sync(t.Context(), access.System("other", "test"))); status.State != catalog.Queued {
		t.Errorf("state %q", status.State)
	}
}
