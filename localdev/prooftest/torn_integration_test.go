//go:build integration

package prooftest

import (
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table"
)

// A backup reads one partition after another while Perch goes on, so it can miss
// one that was made meanwhile and still hold the records that refer to it.
func TestIntegrationABackupThatMissedAPartitionStillWorks(t *testing.T) {
	t.Parallel()
	registry := withRegistry(t)
	folder := t.TempDir()
	storage, _ := inFolder(t, folder)
	from := apptest.Start(t, registry, storage)
	f := furnish(t, from)
	paths := f.look(from)
	all := apptest.Must(from.Table.Scan(t.Context(), ""))
	if all.Next != "" {
		t.Fatal("the furniture no longer fits a page")
	}
	for _, missed := range slices.CompactFunc(slices.Clone(all.Items), func(a, b table.Item) bool { return a.PK == b.PK }) {
		t.Run(missed.PK, func(t *testing.T) {
			blobs := t.TempDir()
			p := apptest.Start(t, registry, func(o *app.Options) {
				var ops []table.Op
				for _, it := range all.Items {
					if it.PK != missed.PK {
						ops = append(ops, table.Overwrite(it))
					}
				}
				for batch := range slices.Chunk(ops, table.MaxOps) {
					must(t, o.Table.Write(t.Context(), batch...))
				}
				must(t, os.CopyFS(blobs, os.DirFS(folder+"/blobs")))
				o.Blobs = apptest.Must(dir.Open(blobs))
				o.Now = func() time.Time { return from.Now().Add(time.Hour) }
			})
			p.Do(p.Agent, "POST /status", `{"agent":"assistant","state":"running"}`).Expect(http.StatusOK)
			for _, name := range []string{"nightly ✓", "assistant"} {
				p.Status(p.Register(name), "stopping", "completed", "")
				p.Do(p.Agent, "POST /errors", `{"agent":"`+name+`","message":"Connection refused"}`).Expect(http.StatusOK)
			}
			p.RunJobs()
			for path := range paths {
				if reply := p.Do(p.Admin, "GET "+path, nil); reply.Status >= http.StatusInternalServerError {
					t.Errorf("%s: %d", path, reply.Status)
				}
			}
		})
	}
}
