package manual

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/kind"
)

func TestArchitectureListsEveryRecordKind(t *testing.T) {
	jobs := map[string]string{}
	for _, job := range apptest.Start(t).Jobs() {
		for _, queue := range job.Queues {
			jobs[queue] = "`" + job.Name + "`"
		}
	}
	backups := map[kind.Backup]string{kind.Included: "yes", kind.HostOnly: "no", kind.Rebuilt: "rebuilt"}
	retentions := map[kind.Retention]string{kind.History: "history", kind.Inactive: "inactive", kind.Temporary: "temporary"}
	secrets := map[bool]string{true: "yes"}

	const start, end = "<!-- record kinds -->\n", "<!-- end -->\n"
	path := filepath.Join(root, "docs/architecture.md")
	before, rest, _ := bytes.Cut(read(t, path), []byte(start))
	_, after, found := bytes.Cut(rest, []byte(end))
	if !found {
		t.Fatalf("%s has no %q and %q", path, start, end)
	}
	var page bytes.Buffer
	fmt.Fprintf(&page, "%s%s| Kind | Key | Owner | Backup | Retention | Deleted with | Secret | Job |\n|---|---|---|---|---|---|---|---|\n", before, start)
	for _, k := range app.RecordKinds {
		key := fmt.Sprintf("`%s` `%s`", k.PK, k.SK)
		if k.Blob != "" {
			key = fmt.Sprintf("blob `%s`", k.Blob)
		}
		fmt.Fprintf(&page, "| %s | %s | `%s` | %s | %s | %s | %s | %s |\n",
			k.Name, key, k.Owner, backups[k.Backup], retentions[k.Retention], k.DeletedWith, secrets[k.Secret], jobs[k.Queue])
	}
	fmt.Fprintf(&page, "%s%s", end, after)
	expectGenerated(t, path, page.Bytes())
}
