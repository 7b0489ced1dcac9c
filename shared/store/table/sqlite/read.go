package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/ncruces/go-sqlite3"

	"perch/shared/store/table"
)

const (
	headColumns = `pk, sk, version, apk, ask, bpk, bsk, cpk, csk, dpk, dsk, expires`
	columns     = headColumns + `, data`
	dueColumns  = `pk, sk, NULL, NULL, NULL, NULL, NULL, NULL, NULL, dpk, dsk, NULL, NULL`
	rowidAt     = 13 // the column after those

	selectItem = `SELECT ` + columns + ` FROM items WHERE pk = ? AND sk = ?`
	selectHead = `SELECT ` + headColumns + `, NULL FROM items WHERE pk = ? AND sk = ?`
	scanItems  = `SELECT ` + columns + `, rowid FROM items WHERE (pk, sk) > (?, ?) ORDER BY pk, sk`
)

// selectRange holds each index's query, forwards and in reverse. Entries with
// one sort key are ordered by rowid, which a put does not change.
var selectRange = [...][2]string{
	table.Primary: rangeQueries(columns, "pk", "sk"),
	table.ByA:     rangeQueries(columns, "apk", "ask"),
	table.ByB:     rangeQueries(columns, "bpk", "bsk"),
	table.ByC:     rangeQueries(columns, "cpk", "csk"),
	table.ByDue:   rangeQueries(dueColumns, "dpk", "dsk"),
}

func rangeQueries(columns, pk, sk string) [2]string {
	const format = `SELECT %[1]s, rowid FROM items WHERE %[2]s = ? AND %[3]s BETWEEN ? AND ?
		AND (%[3]s != ? OR rowid %[4]s ?) ORDER BY %[3]s %[5]s, rowid %[5]s`
	return [2]string{
		fmt.Sprintf(format, columns, pk, sk, ">", "ASC"),
		fmt.Sprintf(format, columns, pk, sk, "<", "DESC"),
	}
}

// usable refuses a call that comes too late.
func (t *Table) usable(ctx context.Context) error {
	select {
	case <-t.closing:
		return errClosed
	default:
		return ctx.Err()
	}
}

// read lends work a connection.
func (t *Table) read(ctx context.Context, work func(*conn) error) (err error) {
	var c *conn
	select {
	case c = <-t.readers:
	case <-t.closing:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { t.readers <- c }()
	if c == nil {
		c, err = connect(uriOf(t.path), "PRAGMA query_only = ON")
	}
	if err == nil {
		err = work(c)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", t.path, err)
	}
	return nil
}

// Get implements table.Table.
func (t *Table) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	items := make([]table.Item, len(keys))
	misses := t.cache.get(keys, items)
	if len(misses) == 0 {
		return items, nil
	}
	err := t.read(ctx, func(c *conn) (err error) {
		if len(misses) > 1 { // one transaction takes the file's locks once
			if err := c.run("BEGIN", nil, nil); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, c.run("ROLLBACK", nil, nil)) }()
		}
		for i := range misses {
			if items[i], err = c.get(selectItem, keys[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.cache.keepItems(misses, items)
	return items, nil
}

// get runs selectItem or selectHead.
func (c *conn) get(sql string, key table.Key) (table.Item, error) {
	it := table.Item{Key: key}
	var bad error
	err := c.run(sql, func(p *params) { p.text(key.PK, key.SK) }, func(s *sqlite3.Stmt) bool {
		it, bad = readItem(s)
		return false
	})
	return it, errors.Join(err, bad)
}

// Query implements table.Table.
func (t *Table) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if err := t.usable(ctx); err != nil {
		return table.Page{}, err
	}
	page, miss, found := t.cache.query(q)
	if found {
		return page, nil
	}
	page, err := t.queryFile(ctx, q)
	if err != nil {
		return table.Page{}, err
	}
	t.cache.keepPage(miss, q, page)
	return page, nil
}

func (t *Table) queryFile(ctx context.Context, q table.Query) (table.Page, error) {
	lo, hi, err := q.Bounds()
	if err != nil {
		return table.Page{}, err
	}
	lastSK, lastRow, err := position(q)
	if err != nil {
		return table.Page{}, err
	}
	if lastSK != "" && (lastSK < lo || lastSK > hi) {
		return table.Page{}, table.ErrCursor
	}
	sql := selectRange[q.Index][0]
	if q.Reverse {
		sql = selectRange[q.Index][1]
	}
	if lastSK != "" && q.Reverse {
		hi = lastSK
	} else if lastSK != "" {
		lo = lastSK
	}
	bind := func(p *params) {
		p.text(q.PK, lo, hi, lastSK)
		p.integer(lastRow)
	}
	return t.page(ctx, sql, bind, q.Limit, func(last table.Item, rowid int64) string {
		return table.Cursor(last.KeyIn(q.Index).SK, strconv.FormatInt(rowid, 10))
	})
}

// position returns the entry after which a query goes on.
func position(q table.Query) (sk string, rowid int64, err error) {
	if q.Cursor == "" {
		return "", 0, nil
	}
	parts, err := table.ParseCursor(q.Cursor, 2)
	if err != nil {
		return "", 0, err
	}
	if rowid, err = strconv.ParseInt(parts[1], 10, 64); err != nil {
		return "", 0, table.ErrCursor
	}
	if q.Index == table.Primary { // a key that was deleted and put again is still behind the cursor
		rowid = math.MaxInt64
		if q.Reverse {
			rowid = 0
		}
	}
	return parts[0], rowid, nil
}

// Scan implements table.Table.
func (t *Table) Scan(ctx context.Context, cursor string) (table.Page, error) {
	if err := t.usable(ctx); err != nil {
		return table.Page{}, err
	}
	after := []string{"", ""}
	if cursor != "" {
		var err error
		if after, err = table.ParseCursor(cursor, 2); err != nil {
			return table.Page{}, err
		}
	}
	return t.page(ctx, scanItems, func(p *params) { p.text(after...) }, 0, func(last table.Item, _ int64) string {
		return table.Cursor(last.PK, last.SK)
	})
}

// page reads rows up to a limit. Like DynamoDB, it gives a cursor whenever it
// stops at one, without looking whether anything follows.
func (t *Table) page(ctx context.Context, sql string, bind func(*params), limit int, cursor func(table.Item, int64) string) (table.Page, error) {
	var page table.Page
	err := t.read(ctx, func(c *conn) error {
		var bad error
		size := 0
		err := c.run(sql, bind, func(s *sqlite3.Stmt) bool {
			var it table.Item
			it, bad = readItem(s)
			page.Items = append(page.Items, it)
			size += it.Size()
			if len(page.Items) == limit || size >= table.MaxPageBytes {
				page.Next = cursor(it, s.ColumnInt64(rowidAt))
			}
			return bad == nil && page.Next == ""
		})
		return errors.Join(err, bad)
	})
	if err != nil {
		return table.Page{}, err
	}
	return page, nil
}

func readItem(s *sqlite3.Stmt) (it table.Item, err error) {
	key := func(column int) table.Key {
		if pk := s.ColumnText(column); pk != "" {
			return table.Key{PK: pk, SK: s.ColumnText(column + 1)}
		}
		return table.Key{}
	}
	it = table.Item{Key: key(0), Version: s.ColumnText(2), A: key(3), B: key(5), C: key(7), Data: slices.Clip(s.ColumnBlob(12, nil))}
	if s.ColumnType(11) != sqlite3.NULL {
		it.Expires = time.Unix(s.ColumnInt64(11), 0).UTC()
	}
	it.Due, err = table.ParseDue(key(9))
	return it, err
}

// asStored returns what readItem would give for an item that has been put.
func asStored(it table.Item) table.Item {
	it.Data = slices.Clip(append([]byte(nil), it.Data...))
	if !it.Expires.IsZero() {
		it.Expires = time.Unix(it.Expires.Unix(), 0).UTC()
	}
	it.Due, _ = table.ParseDue(it.KeyIn(table.ByDue)) // one undoes the other
	return it
}
