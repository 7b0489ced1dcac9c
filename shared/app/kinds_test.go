package app_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

func TestEachKindCanBeTreatedAsItDeclares(t *testing.T) {
	p := apptest.Start(t)
	var queues []string
	for _, job := range p.Jobs() {
		queues = append(queues, job.Queues...)
	}
	placeholder := regexp.MustCompile(`\{\w+\}`)
	for _, k := range app.RecordKinds {
		if k.Blob != "" {
			if found := app.RecordKinds.OfBlob(k.Blob); found.Name != k.Name {
				t.Errorf("%s is hidden by %s, which must come after it", k.Name, found.Name)
			}
			if k.Retention == kind.History {
				t.Errorf("%s: only items are deleted as history; an owner deletes its own blobs", k.Name)
			}
			continue
		}
		key := table.Key{PK: placeholder.ReplaceAllString(k.PK, "x"), SK: placeholder.ReplaceAllString(k.SK, "x")}
		for _, other := range app.RecordKinds {
			if other.Matches(key) != (other.Name == k.Name) {
				t.Errorf("%v must be a key of %s alone; see %s", key, k.Name, other.Name)
			}
		}
		if err := p.Table.Write(t.Context(), table.Overwrite(table.Item{Key: key})); err != nil {
			t.Errorf("%s: %v", k.Name, err)
		}
		if k.Queue != "" && !slices.Contains(queues, k.Queue) {
			t.Errorf("%s: no job reads the queue %s", k.Name, k.Queue)
		}
		if k.Backup == kind.Rebuilt {
			t.Errorf("%s: only a blob can be Rebuilt", k.Name)
		}
		rest := strings.NewReplacer("{ws}", "", "{"+string(k.DeletedWith)+"}", "").Replace(k.PK)
		if k.Retention == kind.History && (k.DeletedWith == "" || strings.Contains(rest, "{")) {
			t.Errorf("%s: retention finds History only in the partitions of an agent or a rule", k.Name)
		}
	}
}

func TestMigrationStepsKeepTheirNamesAndOrder(t *testing.T) {
	var names []string
	for _, step := range app.Migrations {
		names = append(names, step.Name)
	}
	if want := []string{"stop-authors", "prune-tasks", "history-expiry", "run-classes", "missed-schedules", "agent-usage", "deleted-agent-usage", "name-index"}; !slices.Equal(names, want) {
		t.Errorf("got %q: stored tables know the steps %q, so add yours last, here too", names, want)
	}
}
