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
	short := path.Base(name)
	if essence(short) != "" {
		return short
	}
	labels := slices.DeleteFunc(publisher(name), func(label string) bool { return essence(label) == "" })
	if len(labels) == 0 {
		return short
	}
	return labels[len(labels)-1] + "-" + short
}

// sharedNamespaces start the names of many publishers, and say only where those have an account.
var sharedNamespaces = [][]string{{"io", "github"}, {"io", "gitlab"}, {"com", "pulsemcp", "mirror"}}

// publisher returns the labels of a name's namespace that say who made the
// server: "acme" in io.github.acme/pdf, com.acme/pdf and npm/@acme/pdf.
func publisher(name string) []string {
	namespace, _ := path.Split(name)
	labels := words(namespace, func(r rune) bool { return r == '.' || r == '/' || r == '@' })
	for _, shared := range sharedNamespaces {
		if len(labels) >= len(shared) && slices.Equal(labels[:len(shared)], shared) {
			return labels[len(shared):]
		}
	}
	return labels[min(1, len(labels)):] // the first is a top-level domain, or a source
}

// keywords are the words of a server's names by which it is found. They leave out
// what many unrelated servers share: the start of a namespace, and a package's host.
func (e *Entry) keywords() string {
	var keywords []string
	for _, name := range append([]string{e.Name}, e.Aliases...) {
		keywords = append(append(keywords, publisher(name)...), path.Base(name))
	}
	for _, p := range e.Packages {
		if strings.Contains(p.Identifier, "://") {
			continue
		}
		first, rest, hasPath := strings.Cut(p.Identifier, "/")
		if isHost := hasPath && strings.Contains(first, ".") && !strings.HasPrefix(first, "@"); isHost {
			keywords = append(keywords, rest)
		} else {
			keywords = append(keywords, p.Identifier)
		}
	}
	return strings.Join(keywords, " ")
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

// minNameStart letters can stand for a name, as "elastic" does for elasticsearch.
const minNameStart = 5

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
		case len(meant) >= minNameStart && strings.HasPrefix(core, meant):
			best = max(best, 0.2)
		}
	}
	return best
}
