// Package mcpolly moves an MCPolly database into a running Perch. It reads a
// copy of the file, row by row, and sends records that each count once, so an
// import that is cut short can be run again.
package mcpolly

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/tempfile"
)

// maxNotes bounds the notes that are kept. The rest are counted.
const maxNotes = 1000

// Count is what became of the rows of one kind.
type Count struct{ Added, Present, Refused int }

// Summary is the outcome of an import.
type Summary struct {
	Agents, Events, Rules, Keys, Documents Count
	// Notes name each row that was not taken, or not whole, and why.
	Notes     []string
	MoreNotes int
}

// Progress is told how many of all rows are done.
type Progress func(done, total int64)

// refusal is why one row cannot be taken. The import goes on without it.
type refusal string

func (r refusal) Error() string { return string(r) }

type importer struct {
	db          *database
	perch       *client.Client
	progress    Progress
	done, total int64
	expired     int
	Summary
}

// Import sends all that the file at path holds.
func Import(ctx context.Context, path string, perch *client.Client, progress Progress) (Summary, error) {
	const pattern = "perch-import-*"
	tempfile.Sweep(os.TempDir(), pattern)
	dir, err := os.MkdirTemp("", pattern)
	if err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(dir)
	copied, err := snapshot(path, dir)
	if err != nil {
		return Summary{}, fmt.Errorf("read %s: %w", path, err)
	}
	db, err := open(copied)
	if err != nil {
		return Summary{}, fmt.Errorf("%s is not an MCPolly database: %w", path, err)
	}
	defer db.conn.Close()
	if !db.tables["agents"] || !db.tables["status_updates"] {
		return Summary{}, fmt.Errorf("%s is not an MCPolly database: it lacks the table agents or status_updates", path)
	}

	im := &importer{db: db, perch: perch, progress: progress}
	for _, table := range []string{"agents", "status_updates", "errors", "tool_calls", "alert_rules", "api_keys", "embedding_documents"} {
		n, err := db.count(table, "")
		if err != nil {
			return Summary{}, fmt.Errorf("%s is damaged: %w", path, err)
		}
		im.total += n
	}
	for _, step := range []func(context.Context) error{im.keys, im.agents, im.rules, im.documents, im.leftovers} {
		if err := step(ctx); err != nil {
			return im.Summary, fmt.Errorf("the import stopped after %d of %d rows, and can be run again: %w", im.done, im.total, err)
		}
	}
	progress(im.total, im.total)
	return im.Summary, nil
}

func (im *importer) advance(rows int) {
	im.done += int64(rows)
	im.progress(im.done, im.total)
}

func (im *importer) note(format string, args ...any) {
	if len(im.Notes) == maxNotes {
		im.MoreNotes++
		return
	}
	im.Notes = append(im.Notes, fmt.Sprintf(format, args...))
}

// skipRow notes a failure that is one row's own, and returns any other.
func (im *importer) skipRow(count *Count, what string, err error) error {
	_, own := errors.AsType[refusal](err)
	if said, ok := errors.AsType[*v1.Error](err); ok {
		own = said.Status == http.StatusBadRequest || said.Status == http.StatusConflict || said.Status == http.StatusRequestEntityTooLarge
	}
	if !own {
		return err
	}
	count.Refused++
	im.note("%s: %v", what, err)
	return nil
}

// send imports n records, and counts them.
func (im *importer) send(ctx context.Context, count *Count, path string, n int, body any) error {
	reply, err := client.Repeat[rest.Added](ctx, im.perch, "/import"+path, body)
	if err == nil {
		count.Added, count.Present = count.Added+reply.Added, count.Present+n-reply.Added-reply.Expired
		count.Refused, im.expired = count.Refused+reply.Expired, im.expired+reply.Expired
	}
	return err
}

// leftovers lists the rows for which Perch has no place.
func (im *importer) leftovers(context.Context) error {
	if im.expired > 0 {
		im.note("%d of the events: they are older than this Perch's PERCH_RETENTION_DAYS", im.expired)
	}
	const orphans = "WHERE agent_id NOT IN (SELECT id FROM agents)"
	for _, left := range []struct{ table, clause, why string }{
		{"status_updates", orphans, "their agent is not in the file"},
		{"errors", orphans, "their agent is not in the file"},
		{"tool_calls", orphans, "their agent is not in the file"},
		{"stop_requests", "", "imported runs have ended; the statuses that the requests wrote are in the history"},
		{"alert_history", "", "past deliveries are not imported"},
	} {
		n, err := im.db.count(left.table, left.clause)
		if err != nil {
			return err
		}
		if n > 0 {
			im.note("%d of the rows in %s: %s", n, left.table, left.why)
		}
		if left.clause == orphans {
			im.Events.Refused += int(n)
		}
	}
	return nil
}
