// Package table is the port through which Perch stores records. It is the
// part of DynamoDB that Perch relies on, and no more, so that SQLite can stand
// in for it. The backends are in dynamo and sqlite; tabletest defines what
// they must do. What the keys mean belongs to the domains.
package table

import (
	"context"
	"errors"
	"time"

	"perch/shared/base/fault"
)

// Table stores items.
type Table interface {
	// Get reads any number of distinct keys consistently, though not as one
	// snapshot. The result lines up with keys; a missing item has only its Key.
	Get(ctx context.Context, keys ...Key) ([]Item, error)

	// Write applies all of ops, durably, or none. It returns ErrConflict if a
	// condition failed or another write overlapped. After any other error the
	// write may or may not have happened.
	Write(ctx context.Context, ops ...Op) error

	// Query reads one partition in order. A page can be shorter than the limit
	// and still have a successor.
	Query(ctx context.Context, q Query) (Page, error)

	// Scan reads every item, in no promised order. It is for backups: no
	// request scans. The cursor is "" or a page's Next.
	Scan(ctx context.Context, cursor string) (Page, error)
}

var (
	// ErrConflict means that nothing was written: read again and decide again.
	ErrConflict = errors.New("conflicting write")
	// ErrThrottled means that nothing was done because the table is over capacity.
	ErrThrottled = fault.Unavailable("Perch's storage is busy; try again shortly")
	// ErrLimit means that an item or a write is past one of DynamoDB's limits.
	ErrLimit = errors.New("past a limit of the table")
)

// Key places an item in the table or in an index. Sort keys order by bytes.
type Key struct {
	PK, SK string
}

// Index names an order in which items can be read.
type Index int

// The indexes are sparse and eventually consistent. A domain shares one with
// the others by giving its entries their own partition keys.
const (
	Primary Index = iota // the table itself, read consistently
	ByA                  // Item.A; returns whole items
	ByB                  // Item.B; returns whole items
	ByC                  // Item.C; returns whole items
	ByDue                // Item.Due; returns only Key and Due's Queue and At
)

// Item is one record.
type Item struct {
	Key
	// Version is a random token that each put replaces, so a record that was
	// deleted and made again is never mistaken for the old one.
	Version string
	// Data that was read may be shared with other readers, so nobody may change its bytes.
	Data []byte
	// A, B and C place the item in those indexes, unless zero. Each costs a
	// write unit per KB on every put, and twice that when it changes.
	A, B, C Key
	// Due, unless zero, asks a job to visit the item. It costs write units
	// only when it is set, changed or cleared.
	Due Due
	// Expires, unless zero, lets the table delete the item some time after
	// that second. Until then it is read like any other.
	Expires time.Time
}

// Exists reports whether a read found the item.
func (it Item) Exists() bool { return it.Version != "" }

// Query selects items of one partition by sort key.
type Query struct {
	Index Index
	PK    string
	// Prefix keeps the sort keys that start with it.
	Prefix string
	// Min and Max, unless empty, are inclusive bounds on the sort key.
	Min, Max string
	Reverse  bool
	// Limit caps the page. Zero leaves only the cap of 1 MB.
	Limit int
	// Cursor is "" or the Next of the previous page of this same query.
	Cursor string
}

// Page is part of a query's result.
type Page struct {
	Items []Item
	// Next continues the query, and is "" when nothing is left. It may lead to
	// an empty page.
	Next string
}

// KeyIn returns the item's place in an index, which is zero if it has none.
func (it Item) KeyIn(index Index) Key {
	switch index {
	case ByA:
		return it.A
	case ByB:
		return it.B
	case ByC:
		return it.C
	case ByDue:
		return it.dueKey()
	default:
		return it.Key
	}
}
