package prooftest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/migrate"
	"perch/shared/store/table"
)

var (
	errKilled     = errors.New("killed")
	format1Backup = apptest.Must(filepath.Abs("testdata/format-1/backup.jsonl.gz"))
)

// dying is the table of a process that is killed at a write, just before it or just after.
type dying struct {
	table.Table
	writesLeft int
	applied    bool
}

func (d *dying) Write(ctx context.Context, ops ...table.Op) error {
	d.writesLeft--
	if d.writesLeft >= 0 {
		return d.Table.Write(ctx, ops...)
	}
	if d.writesLeft == -1 && d.applied {
		return errors.Join(errKilled, d.Table.Write(ctx, ops...))
	}
	return errKilled
}

func TestAMigrationKilledAtEachWriteFinishesOnSQLite(t *testing.T) {
	t.Parallel()
	checkKilledMigration(t, func(*app.Options) {})
}

func checkKilledMigration(t *testing.T, storage func(*app.Options)) {
	p := apptest.Start(t, withRegistry(t), storage)
	restore(t, adminOf(p), format1Backup).Expect(0, "Restored")
	old := scan(t, p.Table)
	stopped := old[slices.IndexFunc(old, func(it table.Item) bool { return strings.Contains(string(it.Data), `"by":"operator"`) })]
	second := stopped
	second.PK += "2"
	task := table.Item{Key: table.Key{PK: "default#TASK#all", SK: "PRUNE"}, Due: table.Due{Queue: "run", At: p.Now()}}.With(struct{}{})

	want := []fleet.Run{apptest.Must(table.Decode[fleet.Run](stopped)), apptest.Must(table.Decode[fleet.Run](second))}
	for i := range want {
		want[i].Stop.By, want[i].Stop.Alias = "", "operator"
	}
	writes := 5 + len(app.Migrations) // two runs in two steps, a task, and the end of each step
	for n := range 2 * writes {
		must(t, p.Table.Write(t.Context(), table.Overwrite(stopped), table.Overwrite(second), table.Overwrite(task), migrate.Restart(p.Now())))
		killed := &dying{Table: p.Table, writesLeft: n / 2, applied: n%2 == 1}
		if err := migrate.Run(t.Context(), killed, app.Migrations, p.Now()); !errors.Is(err, errKilled) {
			t.Fatalf("write %d: got %v", n/2, err)
		}
		apptest.Start(t, p.Beside).RunJobs("migration")

		items := apptest.Must(p.Table.Get(t.Context(), stopped.Key, second.Key, task.Key))
		got := []fleet.Run{apptest.Must(table.Decode[fleet.Run](items[0])), apptest.Must(table.Decode[fleet.Run](items[1]))}
		if diff := cmp.Diff(fmt.Sprintf("%+v", want), fmt.Sprintf("%+v", got)); diff != "" {
			t.Errorf("killed at write %d: %s", n/2, diff)
		}
		if items[0].Due.Queue != stopped.Due.Queue || items[0].Due.At.After(stopped.Due.At) || items[2].Due.Queue != "retention" {
			t.Errorf("killed at write %d: the run is due %v, and the task %v", n/2, items[0].Due, items[2].Due)
		}
		if err := migrate.Run(t.Context(), &dying{Table: p.Table}, app.Migrations, p.Now()); err != nil {
			t.Errorf("killed at write %d: work was left for a third start: %v", n/2, err)
		}
	}
}

func TestARestoredBackupIsMigratedAndNewStopsKeepTheirAuthor(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, withRegistry(t))
	p.RunJobs("migration")
	restore(t, adminOf(p), format1Backup).Expect(0, "Restored")
	agent := p.Register("new")
	p.Status(agent, "", fleet.Running, "")
	p.Do(p.Admin, "POST /agents/"+agent+"/stop", `{"requested_by":"me"}`).Expect(http.StatusOK)
	p.RunJobs("migration")

	old := apptest.Get[[]v1.Agent](p, "/agents?name=nightly")[0].ID
	for id, want := range map[string][2]string{old: {"operator", ""}, agent: {"me", "admin"}} {
		if stop := apptest.Get[rest.StopRequest](p, "/agents/"+id+"/stop"); [2]string{stop.RequestedBy, stop.Author} != want {
			t.Errorf("got %+v, want the alias and author %q", stop, want)
		}
	}
}
