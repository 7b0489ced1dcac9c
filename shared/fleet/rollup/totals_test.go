package rollup_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table/tabletest"
)

func TestTotalsAreTheMostThatUsageHasEverAddedUpTo(t *testing.T) {
	stored, dice := tabletest.Temp(t), rand.New(rand.NewPCG(1, 2))
	var sum, most int64
	for range 200 {
		tokens := dice.Int64N(100) - 45
		sum += tokens
		most = max(most, sum)
		var batch rollup.Batch
		batch.Used(time.Now(), "m", rollup.Usage{InputTokens: tokens})
		ops, err := batch.Ops(t.Context(), stored, "w", "agent")
		if err == nil {
			err = stored.Write(t.Context(), ops...)
		}
		if err != nil {
			t.Fatal(err)
		}
		totals, err := rollup.ReadTotals(t.Context(), stored, "w")
		if got := totals.Models["m"].InputTokens; got != most || err != nil {
			t.Fatalf("the total is %d, want %d (%v)", got, most, err)
		}
	}
}
