package figure_test

import (
	"testing"

	"perch/shared/base/figure"
)

func TestACostMarksItsEstimateAndItsUnpricedTokens(t *testing.T) {
	for _, c := range []struct {
		cost         figure.Cost
		short, exact string
	}{
		{figure.Cost{}, "–", "–"},
		{figure.Cost{Told: 1.2045}, "$1.20", "$1.2045"},
		{figure.Cost{Estimated: 0.00003}, "$0.00003 est.", "$0.00003 estimated"},
		{figure.Cost{Told: 2, Estimated: 1.2045}, "$3.20 est.", "$2.00 + $1.2045 estimated"},
		{figure.Cost{UnpricedTokens: 1200}, "unpriced", "1,200 unpriced tokens"},
		{figure.Cost{Told: 2, UnpricedTokens: 1}, "$2.00 + unpriced", "$2.00 + 1 unpriced token"},
		// A correction can fall on a later day than what it corrects.
		{figure.Cost{Estimated: -1234.567}, "-$1,234.57 est.", "-$1,234.567 estimated"},
	} {
		if short, exact := c.cost.String(), c.cost.Exact(); short != c.short || exact != c.exact {
			t.Errorf("%#v is %q and %q, want %q and %q", c.cost, short, exact, c.short, c.exact)
		}
	}
}
