package manual

import (
	"bytes"
	"fmt"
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

	var page bytes.Buffer
	page.WriteString("| Kind | Key | Owner | Backup | Retention | Deleted with | Secret | Job |\n|---|---|---|---|---|---|---|---|\n")
	for _, k := range app.RecordKinds {
		key := fmt.Sprintf("`%s` `%s`", k.PK, k.SK)
		if k.Blob != "" {
			key = fmt.Sprintf("blob `%s`", k.Blob)
		}
		fmt.Fprintf(&page, "| %s | %s | `%s` | %s | %s | %s | %s | %s |\n",
			k.Name, key, k.Owner, backups[k.Backup], retentions[k.Retention], k.DeletedWith, secrets[k.Secret], jobs[k.Queue])
	}
	expectSection(t, "docs/architecture.md", "record kinds", page.String())
}
