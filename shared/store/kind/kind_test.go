package kind_test

import (
	"regexp"
	"strings"
	"testing"

	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// A regular expression says the same as a pattern, slowly.
func FuzzMatches(f *testing.F) {
	for _, pk := range []string{"w#R#a#b", "w#R#a", "w#R#a#b#c", "w#R#a#", "#R#a#b", "w#RUNS#a#b", "w#R#{agent}#b", ""} {
		for _, sk := range []string{"RUN", "RUN#1", "RU", "OUT#1#2", "OUT", ""} {
			f.Add(pk, sk)
		}
	}
	partition := regexp.MustCompile(`^[^#]+#R#[^#]+#[^#]+$`)
	exact, open := kind.Kind{PK: "{ws}#R#{agent}#{run}", SK: "RUN"}, kind.Kind{PK: "{ws}#R#{agent}#{run}", SK: "OUT#{order}"}
	f.Fuzz(func(t *testing.T, pk, sk string) {
		key, inside := table.Key{PK: pk, SK: sk}, partition.MatchString(pk)
		if exact.Matches(key) != (inside && sk == "RUN") || open.Matches(key) != (inside && strings.HasPrefix(sk, "OUT#")) {
			t.Errorf("%q: exact %t, open %t", key, exact.Matches(key), open.Matches(key))
		}
	})
}
