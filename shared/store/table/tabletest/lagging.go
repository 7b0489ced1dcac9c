package tabletest

import (
	"context"
	"sync"
	"testing"

	"perch/shared/store/table"
)

// Lagging is a table whose indexes show writes only after CatchUp: until then
// they miss new entries, and keep old ones with their old contents.
type Lagging struct {
	table.Table
	t       testing.TB
	indexes table.Table

	mu     sync.Mutex
	behind [][]table.Op
}

// Lag wraps an empty table.
func Lag(t testing.TB, inner table.Table) *Lagging {
	return &Lagging{Table: inner, t: t, indexes: Temp(t)}
}

// Write implements table.Table.
func (l *Lagging) Write(ctx context.Context, ops ...table.Op) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.Table.Write(ctx, ops...)
	if err == nil {
		l.behind = append(l.behind, append([]table.Op(nil), ops...))
	}
	return err
}

// Query implements table.Table.
func (l *Lagging) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if q.Index == table.Primary {
		return l.Table.Query(ctx, q)
	}
	return l.indexes.Query(ctx, q)
}

// CatchUp brings the indexes up to date.
func (l *Lagging) CatchUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ops := range l.behind {
		for i := range ops {
			ops[i].If = table.Always
		}
		if err := l.indexes.Write(context.Background(), ops...); err != nil {
			l.t.Errorf("catch up: %v", err)
		}
	}
	l.behind = nil
}
