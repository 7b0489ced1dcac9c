// Package sqlite keeps a table in one SQLite file, for Perch on one machine.
// One goroutine owns the writing connection and commits the writes that are
// waiting together, so they share one sync to disk. Reads use a cache, and
// behind it a small pool. Nothing else may write to the file while it is open.
package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"perch/shared/store/table"
)

// The rows have rowids because items can be large, which makes a b-tree keyed
// on (pk, sk) slow to search. An index entry with no value is NULL.
const schema = `
CREATE TABLE items (
	pk TEXT NOT NULL, sk TEXT NOT NULL, version TEXT NOT NULL,
	apk TEXT, ask TEXT, bpk TEXT, bsk TEXT, cpk TEXT, csk TEXT, dpk TEXT, dsk TEXT,
	expires INTEGER, data BLOB
) STRICT;
CREATE UNIQUE INDEX by_key ON items (pk, sk);
CREATE INDEX by_a ON items (apk, ask) WHERE apk IS NOT NULL;
CREATE INDEX by_b ON items (bpk, bsk) WHERE bpk IS NOT NULL;
CREATE INDEX by_c ON items (cpk, csk) WHERE cpk IS NOT NULL;
CREATE INDEX by_due ON items (dpk, dsk) WHERE dpk IS NOT NULL;
CREATE INDEX by_expiry ON items (expires) WHERE expires IS NOT NULL;`

// synchronous comes before anything is written, as gatheredLog needs it. auto_vacuum
// takes effect in a new file, and in an older one once it is vacuumed.
const writerSettings = `
PRAGMA synchronous = FULL;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -8192;
PRAGMA wal_autocheckpoint = 4000;
PRAGMA journal_size_limit = 67108864;`

var errClosed = errors.New("the table is closed")

// Table is a table.Table in a file.
type Table struct {
	path    string
	readers chan *conn // nil stands for a connection that is not open yet
	writes  chan *write
	chores  chan *write // run by the writer, outside any transaction
	closing chan struct{}
	workers sync.WaitGroup
	writer  *conn
	cache   *cache
	// rewrite runs once at most, as each try holds up writes. It belongs to the writer.
	rewrite func() error
	close   func() error
}

// Open opens the table at path. It creates the file and its folder, readable
// by their owner only, if they are missing.
func Open(path string) (*Table, error) {
	writer, err := openWriter(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	t := &Table{
		path:    path,
		readers: make(chan *conn, min(max(runtime.GOMAXPROCS(0), 2), 8)),
		writes:  make(chan *write),
		chores:  make(chan *write),
		closing: make(chan struct{}),
		writer:  writer,
		cache:   newCache(),
	}
	for range cap(t.readers) {
		t.readers <- nil
	}
	t.rewrite = sync.OnceValue(func() error {
		defer t.cache.forget() // cursors hold rowids, which this changes
		return writer.db.Exec("VACUUM")
	})
	t.close = sync.OnceValue(t.shutDown)
	t.workers.Go(t.commitWrites)
	return t, nil
}

func openWriter(path string) (*conn, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	c, err := connect(uriOf(path)+"?vfs="+gatheringName(), writerSettings)
	if err != nil {
		return nil, err
	}
	err = c.transact(c.prepareSchema)
	for _, name := range files(path) {
		if err == nil {
			err = os.Chmod(name, 0o600)
		}
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *conn) prepareSchema() error {
	format, err := c.number("PRAGMA user_version")
	if err != nil {
		return err
	}
	if format == 0 {
		return c.db.Exec(fmt.Sprintf("%s PRAGMA user_version = %d; %s", schema, table.Format, markScrubbed))
	}
	if format < table.Format {
		return c.db.Exec(fmt.Sprintf("PRAGMA user_version = %d", table.Format))
	}
	return table.CheckFormat(int(format))
}

func files(path string) []string { return []string{path, path + "-wal", path + "-shm"} }

// Size returns the bytes that the table takes on disk.
func (t *Table) Size() int64 {
	var size int64
	for _, name := range files(t.path) {
		if info, err := os.Stat(name); err == nil { // the log comes and goes
			size += info.Size()
		}
	}
	return size
}

// Close waits for the calls in progress. Later calls fail.
func (t *Table) Close() error { return t.close() }

func (t *Table) shutDown() error {
	close(t.closing)
	t.workers.Wait()
	var err error
	for range cap(t.readers) {
		if c := <-t.readers; c != nil {
			err = errors.Join(err, c.close())
		}
	}
	return errors.Join(err, t.writer.close())
}
