package sqlite

import (
	"errors"
	"net/url"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// busyTimeout is how long to wait for another process that has the file open.
const busyTimeout = 10 * time.Second

// conn is a connection that prepares each statement once.
type conn struct {
	db         *sqlite3.Conn
	statements map[string]*sqlite3.Stmt
}

func uriOf(path string) string {
	uri := url.URL{Scheme: "file", OmitHost: true, Path: filepath.Clean(path)}
	return uri.String()
}

// connect opens a database by its URI.
func connect(name, settings string) (*conn, error) {
	db, err := sqlite3.OpenFlags(name, sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(db.BusyTimeout(busyTimeout), db.Exec(settings)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &conn{db: db, statements: map[string]*sqlite3.Stmt{}}, nil
}

func (c *conn) close() error {
	for _, s := range c.statements {
		_ = s.Close() // it could only repeat the error of the statement's last run
	}
	return c.db.Close()
}

// run binds a statement's parameters and calls row for each row of its result
// until that returns false. Either function may be nil.
func (c *conn) run(sql string, bind func(*params), row func(*sqlite3.Stmt) bool) error {
	s, ok := c.statements[sql]
	if !ok {
		var err error
		if s, _, err = c.db.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT); err != nil {
			return err
		}
		c.statements[sql] = s
	}
	if bind != nil {
		p := params{stmt: s}
		bind(&p)
		if p.err != nil {
			return p.err
		}
	}
	for s.Step() && row != nil && row(s) {
	}
	err := s.Err()
	if reset := s.Reset(); err == nil {
		err = reset
	}
	return err
}

// number runs a statement that returns one integer.
func (c *conn) number(sql string) (n int64, err error) {
	err = c.run(sql, nil, func(s *sqlite3.Stmt) bool {
		n = s.ColumnInt64(0)
		return false
	})
	return n, err
}

// transact commits all that work writes, or nothing.
func (c *conn) transact(work func() error) error {
	err := c.run("BEGIN IMMEDIATE", nil, nil)
	if err == nil {
		err = work()
	}
	if err == nil {
		err = c.run("COMMIT", nil, nil)
	}
	if err != nil && !c.db.GetAutocommit() {
		err = errors.Join(err, c.run("ROLLBACK", nil, nil))
	}
	return err
}

// params binds a statement's parameters from left to right.
type params struct {
	stmt *sqlite3.Stmt
	n    int
	err  error
}

func (p *params) next() int {
	p.n++
	return p.n
}

func (p *params) note(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *params) null()           { p.note(p.stmt.BindNull(p.next())) }
func (p *params) integer(n int64) { p.note(p.stmt.BindInt64(p.next(), n)) }
func (p *params) blob(b []byte)   { p.note(p.stmt.BindBlob(p.next(), b)) }

func (p *params) text(values ...string) {
	for _, value := range values {
		p.note(p.stmt.BindText(p.next(), value))
	}
}
