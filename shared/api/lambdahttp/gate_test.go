package lambdahttp

import (
	"testing"
	"testing/synctest"
)

func TestAFinishedReadGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		for n := range 3 * maxReads {
			leave, err := g.enter(t.Context(), true, 0)
			if err != nil {
				t.Fatalf("read %d: %v", n+1, err)
			}
			leave()
		}
	})
}
