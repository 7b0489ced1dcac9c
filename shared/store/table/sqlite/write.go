package sqlite

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/ncruces/go-sqlite3"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	maxGroup = 256

	// OR FAIL spares SQLite a journal for each statement. A failure undoes the whole transaction anyway.
	insertItem = `INSERT OR FAIL INTO items (` + columns + `) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (pk, sk) DO NOTHING`
	updateItem = `UPDATE OR FAIL items SET (version, apk, ask, bpk, bsk, cpk, csk, dpk, dsk, expires, data) =
		(?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) WHERE pk = ?1 AND sk = ?2`
	// SQLite rewrites an index's entry whenever its columns are set, even to what they were.
	updateData = `UPDATE OR FAIL items SET version = ?3, data = ?4 WHERE pk = ?1 AND sk = ?2`
	deleteItem = `DELETE FROM items WHERE pk = ? AND sk = ?`
)

// ErrFull means that the disk did not take a write. SQLite cannot always tell why.
var ErrFull = fault.Unavailable("Perch cannot write to its database, most likely because the disk is full; free some space and try again")

// write is one caller's share of a commit. If apply returns ErrConflict it has
// changed nothing; any other error undoes the whole commit.
type write struct {
	apply func(*conn) error
	err   error
	done  chan struct{}
}

// Write implements table.Table.
func (t *Table) Write(ctx context.Context, ops ...table.Op) error {
	if err := table.CheckWrite(ops); err != nil || len(ops) == 0 {
		return err
	}
	return t.submit(ctx, t.writes, func(*conn) error { return t.apply(ops) })
}

func (t *Table) submit(ctx context.Context, queue chan<- *write, apply func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write{apply: apply, done: make(chan struct{})}
	select {
	case queue <- w:
		<-w.done
		return w.err
	case <-t.closing:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Table) commitWrites() {
	ticks := time.NewTicker(quietFor)
	defer ticks.Stop()
	commits := 0
	for {
		select {
		case first := <-t.writes:
			t.commit(first)
			commits++
		case <-ticks.C:
			if commits <= quietCommits {
				_ = t.cutLog() // it is tried again, and a failing disk shows in the next write
			}
			commits = 0
		case w := <-t.chores:
			w.err = w.apply(t.writer)
			close(w.done)
		case <-t.closing:
			return
		}
	}
}

// commit applies first and every write that arrives meanwhile. Even a conflict
// is reported only after the commit, so that the loser can read what beat it.
func (t *Table) commit(first *write) {
	group := []*write{first}
	err := t.writer.transact(func() error {
		for w := first; ; group = append(group, w) {
			w.err = w.apply(t.writer)
			if w.err != nil && !errors.Is(w.err, table.ErrConflict) {
				return w.err
			}
			if len(group) == maxGroup {
				return nil
			}
			w = t.waiting()
			if w == nil {
				return nil
			}
		}
	})
	t.cache.end(err == nil)
	if errors.Is(err, sqlite3.FULL) || errors.Is(err, sqlite3.IOERR_WRITE) || errors.Is(err, sqlite3.IOERR_SHMSIZE) {
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	for _, w := range group {
		if err != nil {
			w.err = fmt.Errorf("write to %s: %w", t.path, err)
		}
		close(w.done)
	}
}

// waiting returns another write for the commit, if there is one. It yields
// once first, since a caller that is ready to run is often about to write.
func (t *Table) waiting() *write {
	for yielded := false; ; yielded = true {
		select {
		case w := <-t.writes:
			return w
		default:
		}
		if yielded {
			return nil
		}
		runtime.Gosched()
	}
}

// apply makes one caller's changes in the open transaction, if all their conditions hold.
func (t *Table) apply(ops []table.Op) error {
	// stored has the items that are known to be there.
	stored := make([]table.Item, len(ops))
	for i, op := range ops {
		if op.If == table.Always && op.Action == table.ActionPut { // most are new, and need no search beforehand
			continue
		}
		var err error
		if stored[i], err = t.head(op.Item.Key); err != nil {
			return err
		}
		if !op.Holds(stored[i].Version) {
			return table.ErrConflict
		}
	}
	for i, op := range ops {
		var err error
		switch {
		case op.Action == table.ActionPut && stored[i].Exists():
			err = t.update(stored[i], op.Item)
		case op.Action == table.ActionPut:
			err = t.insertOrUpdate(op.Item)
		case op.Action == table.ActionDelete && stored[i].Exists():
			err = t.remove(stored[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// head returns an item as the open transaction sees it, perhaps without its data.
func (t *Table) head(key table.Key) (table.Item, error) {
	if it, known := t.cache.latest(key); known {
		return it, nil
	}
	return t.writer.get(selectHead, key)
}

func (t *Table) insertOrUpdate(next table.Item) error {
	if err := t.writer.run(insertItem, func(p *params) { p.item(next) }, nil); err != nil {
		return err
	}
	if inserted := t.writer.db.Changes() > 0; inserted {
		t.cache.change(table.Item{Key: next.Key}, next)
		return nil
	}
	old, err := t.head(next.Key)
	if err != nil {
		return err
	}
	return t.update(old, next)
}

func (t *Table) update(old, next table.Item) error {
	t.cache.change(old, next)
	if !indexedAlike(old, next) {
		return t.writer.run(updateItem, func(p *params) { p.item(next) }, nil)
	}
	return t.writer.run(updateData, func(p *params) {
		p.text(next.PK, next.SK, next.Version)
		p.blob(next.Data)
	}, nil)
}

func indexedAlike(a, b table.Item) bool {
	return a.A == b.A && a.B == b.B && a.C == b.C && a.Due.Queue == b.Due.Queue && a.Due.At.UnixMilli() == b.Due.At.UnixMilli() &&
		a.Expires.Unix() == b.Expires.Unix()
}

func (t *Table) remove(old table.Item) error {
	t.cache.change(old, table.Item{Key: old.Key})
	return t.writer.run(deleteItem, func(p *params) { p.text(old.PK, old.SK) }, nil)
}

// item binds the columns.
func (p *params) item(it table.Item) {
	p.text(it.PK, it.SK, it.Version)
	for index := table.ByA; index <= table.ByDue; index++ {
		if key := it.KeyIn(index); key != (table.Key{}) {
			p.text(key.PK, key.SK)
		} else {
			p.null()
			p.null()
		}
	}
	if it.Expires.IsZero() {
		p.null()
	} else {
		p.integer(it.Expires.Unix())
	}
	p.blob(it.Data)
}
