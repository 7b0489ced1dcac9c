package prooftest

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/table"
)

// killAfter runs a command against a Perch, and kills it when it sends a request
// past the first n. It returns the command's machine, or nil if it ended by itself.
func killAfter(t *testing.T, n int64, perch *client.Client, args ...string) *perchtest.Machine {
	proxy := httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(perch.URL)))
	var requests atomic.Int64
	reached, ended := make(chan struct{}), make(chan struct{})
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) <= n {
			proxy.ServeHTTP(w, r)
			return
		}
		close(reached)
		<-ended
	}))
	defer relay.Close()
	m := remote(t, client.New(relay.URL, perch.Key))
	command := m.Command(args...)
	must(t, command.Start())
	go func() {
		defer close(ended)
		_ = command.Wait() // the caller looks at what it did
	}()
	select {
	case <-ended:
		return nil
	case <-reached:
		must(t, command.Process.Kill())
		<-ended
		return m
	}
}

// pad adds enough records for a restore of two parts.
func pad(t *testing.T, p *apptest.Perch) {
	var ops []table.Op
	for i := range 2100 {
		ops = append(ops, table.Overwrite(table.Item{Key: table.Key{PK: fmt.Sprint("default#I#", i), SK: "MARK"}}))
	}
	for batch := range slices.Chunk(ops, table.MaxOps) {
		must(t, p.Table.Write(t.Context(), batch...))
	}
}

func TestARestoreKilledAtAnyStepIsWholeOrSaysSoAndResumes(t *testing.T) {
	t.Parallel()
	registry := withRegistry(t)
	from := apptest.Start(t, registry)
	before := furnish(t, from).look(from)
	pad(t, from)
	file := backUp(t, adminOf(from))
	good := apptest.Must(os.ReadFile(file))

	for requests := int64(1); ; requests++ {
		var late apptest.Clock
		to := apptest.Start(t, registry, func(o *app.Options) {
			o.Now = func() time.Time { return from.Now().Add(late.Now().Sub(apptest.Epoch)) }
		})
		old := to.Register("replaced")
		if killAfter(t, requests, adminOf(to), "restore", "--overwrite", file) == nil {
			if requests < 6 {
				t.Fatalf("the restore took only %d requests", requests)
			}
			return
		}
		to.Do("", "GET //health", nil).Expect(http.StatusOK, "is under way")
		late.Add(time.Hour)
		if requests == 1 { // it had changed nothing
			to.Do(to.Admin, "GET /agents/"+old, nil).Expect(http.StatusOK, "replaced")
			continue
		}

		for _, request := range []string{"GET //health", "GET //", "POST //mcp", "POST //v1/traces", "GET /agents", "POST /status", "GET /backup"} {
			to.Do(to.Admin, request, nil).Expect(http.StatusServiceUnavailable, "was interrupted", "perch restore")
		}
		to.Do(to.Viewer, "GET /health", nil).Expect(http.StatusOK, `"unfinished_restore"`, `"stalled":true`)
		if err := to.Job("retention").Run(t.Context(), nil); err == nil {
			t.Error("no job fails, so no alarm would sound")
		}
		if requests == 4 {
			m := remote(t, adminOf(to))
			m.Run("status").Expect(1, "was interrupted")
			if m.Run("backup", file).Expect(1, "was interrupted"); !bytes.Equal(apptest.Must(os.ReadFile(file)), good) {
				t.Fatal("the good archive was replaced")
			}
		}

		late.Add(-time.Hour)
		result := restore(t, adminOf(to), file).Expect(0, "Restored")
		if requests == 4 {
			result.Expect(0, "Resuming after 2000 of")
		}
		before.ExpectIn(to)
		to.Do(to.Admin, "GET /agents/"+old, nil).Expect(http.StatusNotFound)
	}
}

func TestADaemonKilledInARestoreStartsAgainAndResumesIt(t *testing.T) {
	t.Parallel()
	from := apptest.Start(t)
	from.Register("moved")
	from.RunJobs()
	pad(t, from)
	file := backUp(t, adminOf(from))

	m := perchtest.New(t)
	daemon := m.Serve()
	killAfter(t, 2, daemon.Admin, "restore", file)
	daemon.Kill()
	m.Serve()
	m.Run("status").Expect(1, "incomplete")
	m.Run("agents").Expect(1, "incomplete")
	m.Run("restore", file).Expect(0, "Resuming after 2000")
	m.Run("agents").Expect(0, "moved")
}

func TestAKilledBackupLeavesNoFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file keeps its name there")
	}
	t.Parallel()
	p := apptest.Start(t)
	if left := apptest.Must(os.ReadDir(killAfter(t, 2, adminOf(p), "backup", "perch.gz").Project)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	backUp(t, adminOf(p))
}
