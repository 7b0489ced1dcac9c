package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ncruces/go-sqlite3"

	"perch/shared/store/table"
)

const (
	expireBatch   = 500
	selectExpired = `SELECT pk, sk FROM items WHERE expires < ? LIMIT ?`

	// The file shrinks once this many pages, and a tenth of it, are free.
	minFreePages = 256
	freeSome     = `PRAGMA incremental_vacuum(1024)`

	// A log of over maxQuietLog is cut after quietFor with at most quietCommits.
	maxQuietLog  = 512 << 10
	quietFor     = 500 * time.Millisecond
	quietCommits = 5

	// markScrubbed sets a field of the file's header, which format 1 left at zero, to "Prch".
	markScrubbed = `PRAGMA application_id = 0x50726368`
)

// Expire deletes the items that expired before now, a few in each commit so
// that other writes do not wait.
func (t *Table) Expire(ctx context.Context, now time.Time) error {
	for more := true; more; {
		err := t.submit(ctx, t.writes, func(c *conn) error {
			var removals []table.Op
			err := c.run(selectExpired, func(p *params) {
				p.integer(now.Unix())
				p.integer(expireBatch)
			}, func(s *sqlite3.Stmt) bool {
				removals = append(removals, table.Remove(table.Key{PK: s.ColumnText(0), SK: s.ColumnText(1)}))
				return true
			})
			if err != nil {
				return err
			}
			more = len(removals) == expireBatch
			return t.apply(removals)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// cutLog empties the write-ahead log, which a burst of writes leaves at 16 MiB.
// It waits for no reader, and so may do nothing.
func (t *Table) cutLog() error {
	info, err := os.Stat(t.path + "-wal")
	if err != nil || info.Size() <= maxQuietLog {
		return err
	}
	db := t.writer.db
	return errors.Join(db.BusyTimeout(0), db.Exec("PRAGMA wal_checkpoint(TRUNCATE)"), db.BusyTimeout(busyTimeout))
}

// Shrink gives the disk the space that deleted items have left, a little at a
// time so that writes do not wait.
func (t *Table) Shrink(ctx context.Context) error {
	for more, first := true, true; more; first = false {
		err := t.submit(ctx, t.chores, func(c *conn) (err error) {
			more, err = t.shrinkSome(c, first)
			return err
		})
		if err != nil {
			return fmt.Errorf("shrink %s: %w", t.path, err)
		}
	}
	return nil
}

func (t *Table) shrinkSome(c *conn, first bool) (more bool, err error) {
	free, freeErr := c.number("PRAGMA freelist_count")
	pages, pagesErr := c.number("PRAGMA page_count")
	vacuum, vacuumErr := c.number("PRAGMA auto_vacuum")
	err = errors.Join(freeErr, pagesErr, vacuumErr)
	switch {
	case err != nil || (first && (free < minFreePages || free < pages/10)):
		return false, err
	case free < minFreePages: // the file is cut when the log is moved into it
		return false, c.db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	case vacuum != 0:
		return true, c.db.Exec(freeSome)
	default: // a file of format 1, until Scrub has rewritten it
		return false, nil
	}
}

// Scrub rewrites a file of format 1, so that nothing is left of deleted and
// replaced items in its free space or its log. Writes wait meanwhile. It does
// nothing to a file that it has scrubbed, or that was made in a later format.
func (t *Table) Scrub(ctx context.Context) error {
	err := t.submit(ctx, t.chores, func(c *conn) error {
		mark, err := c.number("PRAGMA application_id")
		if err != nil || mark != 0 {
			return err
		}
		if err := t.rewrite(); err != nil {
			return fmt.Errorf("rewrite it, which is tried at each start, and needs free space of twice its size: %w", err)
		}
		busy, err := c.number("PRAGMA wal_checkpoint(TRUNCATE)")
		if err != nil {
			return err
		}
		if busy != 0 {
			return errors.New("another program is reading it")
		}
		return c.db.Exec(markScrubbed)
	})
	if err != nil {
		return fmt.Errorf("scrub %s: %w", t.path, err)
	}
	return nil
}
