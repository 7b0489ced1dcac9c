package workspace

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"
)

func TestADiffOfTheChangedLinesIsThatOfTheWholeFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := make([]string, rapid.IntRange(0, 20).Draw(t, "lines"))
		for i := range lines {
			lines[i] = fmt.Sprintln("line", i)
		}
		from := rapid.IntRange(0, len(lines)).Draw(t, "from")
		to := rapid.IntRange(from, len(lines)).Draw(t, "to")
		before := strings.Join(lines, "")
		after := strings.Join(slices.Replace(lines, from, to, rapid.SampledFrom([]string{"", "new\n", "a\nb"}).Draw(t, "text")), "")
		if got, cut := unified("f", before, after); got != udiff.Unified("f", "f", before, after) || cut {
			t.Errorf("got:\n%s\nwant:\n%s", got, udiff.Unified("f", "f", before, after))
		}
	})
}

func TestADiffOfFarApartChangesShowsTheFirstAndSaysSo(t *testing.T) {
	var middle strings.Builder
	for i := range maxComparedLines + 10 {
		fmt.Fprintln(&middle, i)
	}
	got, cut := unified("f", middle.String()+"old\n", "new\n"+middle.String())
	if want := "--- f\n+++ f\n@@ -1,3 +1,4 @@\n+new\n 0\n 1\n 2\n"; got != want || !cut {
		t.Errorf("got %q, %v", got, cut)
	}
}
