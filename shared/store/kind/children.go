package kind

import (
	"context"
	"fmt"
	"strings"
	"time"

	"perch/shared/store/table"
)

// Children finds the records of one agent or rule.
type Children struct {
	Kinds         List
	Parent        Parent
	Workspace, ID string
}

// query selects the children of one kind, if the parent's id is enough to find them.
func (c Children) query(k Kind) (q table.Query, ok bool) {
	placeholder := "{" + string(c.Parent) + "}"
	if !strings.Contains(k.PK, placeholder) {
		return table.Query{}, false // the partition holds other parents' records too
	}
	q.PK = strings.Replace(k.PK, "{ws}", c.Workspace, 1)
	q.PK = strings.Replace(q.PK, placeholder, c.ID, 1)
	q.Prefix, _, _ = strings.Cut(k.SK, "{")
	return q, k.DeletedWith == c.Parent && k.Blob == "" && !strings.Contains(q.PK, "{")
}

// First returns up to limit records of the first kind that has any left.
func (c Children) First(ctx context.Context, t table.Table, limit int) ([]table.Item, error) {
	for _, k := range c.Kinds {
		q, ok := c.query(k)
		if !ok {
			continue
		}
		q.Limit = limit
		items, err := table.Collect(table.All(ctx, t, q), limit)
		if err != nil || len(items) > 0 {
			return items, err
		}
	}
	return nil, nil
}

// Old returns as much History from before cutoff as one write can delete.
func (c Children) Old(ctx context.Context, t table.Table, cutoff time.Time) (old []table.Item, err error) {
	ms := max(cutoff.UnixMilli(), 0)
	for _, k := range c.Kinds {
		q, ok := c.query(k)
		if !ok || k.Retention != History {
			continue
		}
		q.Max = fmt.Sprintf("%s%08x-%04x", q.Prefix, ms>>16, ms&0xffff) // the start of a UUIDv7
		q.Limit = table.MaxOps
		for it, err := range table.All(ctx, t, q) {
			if err != nil {
				return nil, err
			}
			old = append(old, it)
			if len(old) == table.MaxOps {
				return old, nil
			}
		}
	}
	return old, nil
}

// WorkspaceOf returns the workspace of an item whose kind's PK starts with {ws}.
func WorkspaceOf(key table.Key) string {
	workspace, _, _ := strings.Cut(key.PK, "#")
	return workspace
}
