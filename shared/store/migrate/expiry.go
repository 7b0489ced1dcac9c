package migrate

import (
	"context"
	"time"

	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// HistoryExpiry names the step that ClearHistoryExpiry returns.
const HistoryExpiry = "history-expiry"

// ClearHistoryExpiry returns the step that takes from history the expiry that
// format 1 gave it, by which the table would delete what a longer retention keeps.
func ClearHistoryExpiry(kinds kind.List) Step {
	return Step{Name: HistoryExpiry, AtOnce: 16, Change: func(_ context.Context, it table.Item) ([]table.Op, error) {
		if it.Expires.IsZero() || kinds.Of(it.Key).Retention != kind.History {
			return nil, nil
		}
		it.Expires = time.Time{}
		return []table.Op{table.Put(it)}, nil
	}}
}
