package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"perch/shared/trace/price"
)

// estimate prices the tokens that came with no cost. Each report is taken for one call to its model.
func (s *Service) estimate(ctx context.Context, workspace string, batches [][]pending, arrived time.Time) error {
	var book *price.Book
	for _, p := range slices.Concat(batches...) {
		if p.Priced || p.Usage.CostUSD != 0 || p.Usage.Tokens() == 0 {
			continue
		}
		if book == nil {
			read, err := s.prices.Book(ctx, workspace)
			if err != nil {
				return err
			}
			book = &read
		}
		p.Usage = book.Estimate(price.Call{Model: p.Model, Provider: p.Provider, At: cmp.Or(p.At, arrived), Usage: p.Usage})
	}
	return nil
}
