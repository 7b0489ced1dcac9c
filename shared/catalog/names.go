package catalog

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"perch/shared/search/index/terms"
)

// filler are the words of a name that say only that it is an MCP server.
var filler = []string{"mcp", "server", "servers", "remote", "api"}

// ShortName is what people call a server: the end of its name, with the
// publisher in front where that alone says nothing, as in com.stripe/mcp.
func ShortName(name string) string {
	namespace, short := path.Split(name)
	if essence(short) != "" {
		return short
	}
	labels := words(namespace, func(r rune) bool { return r == '.' || r == '/' || r == '@' })
	labels = slices.DeleteFunc(labels, func(label string) bool { return essence(label) == "" })
	if len(labels) == 0 {
		return short
	}
	return labels[len(labels)-1] + "-" + short
}

func words(text string, separates func(rune) bool) []string {
	return strings.FieldsFunc(strings.ToLower(text), separates)
}

func notAlphanumeric(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// squash is a name without its case and punctuation.
func squash(name string) string { return strings.Join(words(name, notAlphanumeric), "") }

// essence is a squashed name without filler.
func essence(name string) string {
	return strings.Join(slices.DeleteFunc(words(name, notAlphanumeric), func(w string) bool { return slices.Contains(filler, w) }), "")
}

// nameMatch is how nearly a query is one of the server's names, from 0 to 1.
func (e *Entry) nameMatch(query string) (best float64) {
	typed, meant := squash(query), essence(query)
	if typed == "" {
		return 0
	}
	names := []string{e.Title}
	for _, name := range append([]string{e.Name}, e.Aliases...) {
		names = append(names, name, ShortName(name), path.Base(name))
	}
	for _, name := range names {
		switch squashed, core := squash(name), essence(name); {
		case squashed == typed:
			return 1
		case meant != "" && core == meant:
			best = max(best, 0.8)
		case terms.MaxEdits(typed) > 0 && terms.Within(typed, squashed, 1):
			best = max(best, 0.7)
		case terms.MaxEdits(meant) > 0 && terms.Within(meant, core, 1):
			best = max(best, 0.5)
		}
	}
	return best
}
