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

	selectVersion = `SELECT version FROM items WHERE pk = ? AND sk = ?`
	deleteItem    = `DELETE FROM items WHERE pk = ? AND sk = ?`
	putItem       = `INSERT INTO items (` + columns + `) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (pk, sk) DO UPDATE SET (version, apk, ask, bpk, bsk, cpk, csk, dpk, dsk, expires, data) =
		(?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)`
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
	return t.submit(ctx, t.writes, func(c *conn) error { return c.apply(ops) })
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

func (c *conn) apply(ops []table.Op) error {
	for _, op := range ops {
		if err := c.check(op); err != nil {
			return err
		}
	}
	for _, op := range ops {
		var err error
		switch op.Action {
		case table.ActionPut:
			err = c.run(putItem, func(p *params) { p.item(op.Item) }, nil)
		case table.ActionDelete:
			err = c.run(deleteItem, func(p *params) { p.text(op.Item.PK, op.Item.SK) }, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) check(op table.Op) error {
	if op.If == table.Always {
		return nil
	}
	var stored string
	err := c.run(selectVersion, func(p *params) { p.text(op.Item.PK, op.Item.SK) }, func(s *sqlite3.Stmt) bool {
		stored = s.ColumnText(0)
		return false
	})
	if err == nil && !op.Holds(stored) {
		return table.ErrConflict
	}
	return err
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
