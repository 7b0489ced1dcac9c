package mcpolly

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// snapshot copies a database, with the rows still in its write-ahead log, into
// dir. SQLite writes beside a WAL database even to read it, and MCPolly may be running.
func snapshot(path, dir string) (string, error) {
	path, err := filepath.EvalSymlinks(path) // the log is beside the file, not beside a link to it
	if err != nil {
		return "", err
	}
	copied := filepath.Join(dir, "mcpolly.db")
	for range 3 {
		before, err := os.Stat(path)
		if err != nil {
			return "", err
		}
		if !before.Mode().IsRegular() {
			return "", errors.New("it is not a file; name MCPolly's database, usually mcpolly.db")
		}
		if err := errors.Join(os.RemoveAll(copied+"-wal"), copyFile(path, copied)); err != nil {
			return "", err
		}
		if err := copyFile(path+"-wal", copied+"-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		// The log only grows until a checkpoint, which changes the main file.
		if after, err := os.Stat(path); err == nil && after.ModTime().Equal(before.ModTime()) && after.Size() == before.Size() {
			return copied, nil
		}
	}
	return "", errors.New("it keeps changing; stop MCPolly and try again")
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// database is one goroutine's connection to the snapshot.
type database struct {
	conn   *sqlite3.Conn
	tables map[string]bool
}

func open(path string) (*database, error) {
	conn, err := sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE)
	if err != nil {
		return nil, err
	}
	db := &database{conn, map[string]bool{"sqlite_schema": true}}
	err = conn.BusyTimeout(time.Minute)
	if err == nil {
		err = db.selectFrom("name", "sqlite_schema", "WHERE type = 'table'", func(r row) error {
			db.tables[r.text("name")] = true
			return nil
		})
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return db, nil
}

// row is valid until the next one. Columns go by name, since their order
// depends on the versions that a file has been through; a missing one is null.
type row struct {
	stmt    *sqlite3.Stmt
	columns map[string]int
}

func (r row) optional(name string) *string {
	if i, ok := r.columns[name]; ok && r.stmt.ColumnType(i) != sqlite3.NULL {
		return new(strings.ToValidUTF8(r.stmt.ColumnText(i), "\uFFFD"))
	}
	return nil
}

func (r row) text(name string) string {
	if text := r.optional(name); text != nil {
		return *text
	}
	return ""
}

func (r row) number(name string) int64 {
	if i, ok := r.columns[name]; ok {
		return r.stmt.ColumnInt64(i)
	}
	return 0
}

// time gives the zero time for a null.
func (r row) time(name string) (time.Time, error) {
	text := r.text(name)
	if text == "" {
		return time.Time{}, nil
	}
	at, err := sqlite3.TimeFormatAuto.Decode(text)
	if err != nil {
		return at, refusal(fmt.Sprintf("%s is %.40q, which is not a time", name, text))
	}
	return at.UTC(), nil
}

// selectFrom visits rows until visit returns an error. A table that this version lacks has none.
func (db *database) selectFrom(columns, table, clause string, visit func(row) error, args ...string) error {
	if !db.tables[table] {
		return nil
	}
	stmt, _, err := db.conn.Prepare("SELECT " + columns + " FROM " + table + " " + clause)
	if err != nil {
		return fmt.Errorf("read table %s: %w", table, err)
	}
	defer stmt.Close()
	r := row{stmt, map[string]int{}}
	for i := range stmt.ColumnCount() {
		r.columns[stmt.ColumnName(i)] = i
	}
	for i, arg := range args {
		err = errors.Join(err, stmt.BindText(i+1, arg))
	}
	for err == nil && stmt.Step() {
		if err := visit(r); err != nil {
			return err
		}
	}
	if err := errors.Join(err, stmt.Err()); err != nil {
		return fmt.Errorf("read table %s: %w", table, err)
	}
	return nil
}

// each visits the rows of a table that clause selects.
func (db *database) each(table, clause string, visit func(row) error, args ...string) error {
	return db.selectFrom("rowid AS rowid, *", table, clause, visit, args...)
}

func (db *database) count(table, clause string, args ...string) (n int64, err error) {
	err = db.selectFrom("count(*) AS n", table, clause, func(r row) error {
		n = r.number("n")
		return nil
	}, args...)
	return n, err
}
