package alert

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTwoPatternsOverlapOnlyIfANameMatchesBoth(t *testing.T) {
	// Patterns of four elements that share a name share one of at most six characters.
	names := []string{""}
	for i := 0; len(names[i]) < 6; i++ {
		names = append(names, names[i]+"a", names[i]+"b", names[i]+"c")
	}
	elements := []string{"a", "b", "B", `\a`, "*", "*", "?", "[a-b]", "[^a]", "[^a-b]"}
	random := rand.New(rand.NewPCG(1, 1))
	patterns, matches := make([]string, 150), make([][]int, 150)
	for i := range patterns {
		for range 1 + random.IntN(4) {
			patterns[i] += elements[random.IntN(len(elements))]
		}
		for n, name := range names {
			if matched, _ := matchName(patterns[i], name); matched {
				matches[i] = append(matches[i], n)
			}
		}
	}
	for i, a := range patterns {
		for j, b := range patterns {
			want := slices.ContainsFunc(matches[i], func(n int) bool {
				_, both := slices.BinarySearch(matches[j], n)
				return both
			})
			if got := parseGlob(a).overlaps(parseGlob(b)); got != want {
				t.Fatalf("%s and %s overlap: %v, want %v", a, b, got, want)
			}
		}
	}
}

func FuzzPatternsThatMatchOneNameOverlap(f *testing.F) {
	f.Add("etl-*", "*-[0-9]", "ETL-7")
	f.Add(`a\*[*\]]`, "??]", "a*]")
	f.Add("*/x", "[^a]*", "/x")
	f.Fuzz(func(t *testing.T, a, b, name string) {
		inA, _ := matchName(a, name)
		inB, _ := matchName(b, name)
		if overlap := parseGlob(a).overlaps(parseGlob(b)); inA && inB && !overlap {
			t.Errorf("%q and %q both match %q", a, b, name)
		}
	})
}
