package terms

import (
	"slices"
	"strings"
)

// These words give a question its grammar and say nothing of its subject. They
// are rare in terse documents, where they would count for a great deal.
var grammar = strings.Fields(`a about am an and any are as at be been being but by can could did do does
	for from had has have he her him his how i if im in into is it its ive m me my of on or our please s
	she should so some t than that the their them then there these they this those to us ve was we
	were what when where which who whom why will with would you your`)

// Query returns the words to look for, one for each stem. Words of grammar are
// left out, unless the text has no others, and so is a letter cut from a word, as the g of gRPC.
func Query(text string) []string {
	typed := strings.FieldsFunc(strings.ToLower(plain(text)), func(r rune) bool { return !spaced(r) })
	words := slices.DeleteFunc(slices.Collect(Words(text)), func(w string) bool { return len(w) == 1 && !slices.Contains(typed, w) })
	subject := slices.DeleteFunc(slices.Clone(words), func(w string) bool { return slices.Contains(grammar, w) })
	if len(subject) > 0 {
		words = subject
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(words, func(w string) bool {
		stem := Stem(w)
		repeat := seen[stem]
		seen[stem] = true
		return repeat
	})
}

// MaxEdits is how many typing mistakes a word may hold and still be recognised.
func MaxEdits(word string) int {
	switch {
	case len(word) < 3 || len(word) > 64:
		return 0
	case len(word) < 8:
		return 1
	default:
		return 2
	}
}

// Within reports whether at most n edits turn a into b. An edit is one byte
// added, dropped or changed, or two neighbours swapped.
func Within(a, b string, n int) bool {
	if max(len(a)-len(b), len(b)-len(a)) > n {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return true
	}
	if n == 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return Within(a[1:], b[1:], n-1) || Within(a[1:], b, n-1) || Within(a, b[1:], n-1) ||
		swapped && Within(a[2:], b[2:], n-1)
}
