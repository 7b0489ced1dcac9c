package tabletest

import (
	"context"

	"perch/shared/store/table"
)

type shortScans struct {
	table.Table
	limit int
}

// ShortScans cuts each page of a scan to limit items, so that a small table takes many.
func ShortScans(inner table.Table, limit int) table.Table {
	return shortScans{Table: inner, limit: limit}
}

func (s shortScans) Scan(ctx context.Context, cursor string) (table.Page, error) {
	page, err := s.Table.Scan(ctx, cursor)
	if len(page.Items) > s.limit {
		last := page.Items[s.limit-1]
		page = table.Page{Items: page.Items[:s.limit], Next: table.Cursor(last.PK, last.SK)}
	}
	return page, err
}
