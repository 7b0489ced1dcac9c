package prooftest

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/blob"
)

// remote is a machine whose commands go to a Perch elsewhere.
func remote(t *testing.T, perch *client.Client) *perchtest.Machine {
	m := perchtest.New(t)
	m.Env = append(m.Env, "PERCH_URL="+perch.URL, "PERCH_API_KEY="+perch.Key)
	return m
}

func backUp(t *testing.T, perch *client.Client) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "perch.jsonl.gz")
	remote(t, perch).Run("backup", file).Expect(0, "holds secrets")
	return file
}

func restore(t *testing.T, perch *client.Client, args ...string) perchtest.Result {
	t.Helper()
	return remote(t, perch).Run(append([]string{"restore"}, args...)...)
}

func sameTimeAs(p *apptest.Perch) func(*app.Options) { return func(o *app.Options) { o.Now = p.Now } }

func TestARestoredPerchShowsTheSameAndCarriesOn(t *testing.T) {
	t.Parallel()
	registry := withRegistry(t)
	from := apptest.Start(t, registry)
	f := furnish(t, from)
	before, file := f.look(from), backUp(t, adminOf(from))
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("others can read the backup: %v, %v", info, err)
	}
	from.Do(from.Admin, "GET /audit", nil).Expect(http.StatusOK, "took a backup")

	t.Run("in an empty Perch", func(t *testing.T) {
		to := apptest.Start(t, registry, sameTimeAs(from))
		restore(t, adminOf(to), file).Expect(0, "Restored")
		before.ExpectIn(to)
		to.Do(f.teamKey, "GET /agents", nil).Expect(http.StatusOK, "theirs")
		to.Do(to.Admin, "GET /audit", nil).Expect(http.StatusOK, "finished restoring")
		expectToWork(to)
	})
	t.Run("over what came after", func(t *testing.T) {
		from.Status(from.Register("newer"), "", "running", "")
		from.Do(from.Admin, "POST /embeddings/index", `{"source_type":"note","source_name":"newer","content":"More espresso."}`).Expect(http.StatusOK)
		from.Do(from.Admin, "DELETE /embeddings/sources/runbook", nil).Expect(http.StatusNoContent)
		restore(t, adminOf(from), file).Expect(1, "--overwrite")
		from.Do(from.Admin, "GET /agents", nil).Expect(http.StatusOK, "newer")
		restore(t, adminOf(from), "--overwrite", file).Expect(0, "Restored")
		before.ExpectIn(from)
		for info, err := range from.Blobs.List(t.Context(), "docs/", "") {
			if must(t, err); bytes.Contains(apptest.Must(blob.Read(t.Context(), from.Blobs, info.Key)), []byte("More espresso")) {
				t.Errorf("%s outlived the restore", info.Key)
			}
		}
		from.Do(from.Admin, "GET /catalog/search?q=rain", nil).Expect(http.StatusOK, "io.test/weather")
		expectToWork(from)
	})
}

func TestAPerchThatHasOnlyBeenLookedAtCountsAsEmpty(t *testing.T) {
	t.Parallel()
	from := apptest.Start(t)
	from.Register("moved")
	to := apptest.Start(t, withRegistry(t))
	for _, path := range []string{"/agents", "/alerts", "/servers", "/stats", "/embeddings/search?q=x", "/catalog/search?q=x"} {
		to.Do(to.Admin, "GET "+path, nil).Expect(http.StatusOK)
	}
	to.RunJobs("alerts", "silence", "indexer", "catalog")
	restore(t, adminOf(to), backUp(t, adminOf(from))).Expect(0, "Restored")
	to.Do(to.Admin, "GET /agents", nil).Expect(http.StatusOK, "moved")
}

func TestOnlyAnAdminOfDefaultMayBackUpOrRestore(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	file := backUp(t, adminOf(p))
	for _, key := range []string{p.Agent, p.Viewer, p.Workspace("team")} {
		m := remote(t, client.New(p.URL, key))
		m.Run("backup", "mine.gz").Expect(1, "admin")
		m.Run("restore", "--overwrite", file).Expect(1, "admin")
		if left := apptest.Must(os.ReadDir(m.Project)); len(left) > 0 {
			t.Errorf("a refused backup left %v", left)
		}
	}
}

func TestACutOrForeignArchiveChangesNothing(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	p.Register("kept")
	whole := apptest.Must(os.ReadFile(backUp(t, adminOf(p))))
	var foreign bytes.Buffer
	zip := gzip.NewWriter(&foreign)
	apptest.Must(zip.Write([]byte(`{"agents":[]}`)))
	must(t, zip.Close())

	m := remote(t, adminOf(p))
	m.Run("restore", "--overwrite", m.Write("cut.gz", string(whole[:len(whole)-30]))).Expect(1, "cut.gz", "cut short")
	m.Run("restore", "--overwrite", m.Write("foreign.gz", foreign.String())).Expect(1, "foreign.gz", "not a Perch backup")
	m.Run("restore", "--overwrite", m.Write("empty.gz", "")).Expect(1, "empty.gz", "not a Perch backup")
	p.Do(p.Admin, "GET /agents", nil).Expect(http.StatusOK, "kept")
	if audit := p.Do(p.Admin, "GET /audit", nil).Body; bytes.Contains(audit, []byte("restore")) {
		t.Errorf("a restore began: %s", audit)
	}
}
