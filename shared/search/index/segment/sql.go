package segment

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

// run binds args, and calls each, unless nil, with every row of the result.
func run(stmt *sqlite3.Stmt, each func(row *sqlite3.Stmt), args ...any) error {
	for i, arg := range args {
		var err error
		switch arg := arg.(type) {
		case int:
			err = stmt.BindInt(i+1, arg)
		case int64:
			err = stmt.BindInt64(i+1, arg)
		case string:
			err = stmt.BindText(i+1, arg)
		case []byte:
			err = stmt.BindBlob(i+1, arg)
		default:
			err = fmt.Errorf("cannot bind %T", arg)
		}
		if err != nil {
			return err
		}
	}
	for stmt.Step() {
		if each != nil {
			each(stmt)
		}
	}
	return cmp.Or(stmt.Err(), stmt.Reset())
}

func closeDB(db *sqlite3.Conn) error {
	var err error
	for _, stmt := range slices.Collect(db.Stmts()) {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, db.Close())
}
