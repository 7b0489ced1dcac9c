package document

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/text"

	"perch/localdev/config/datafile"
	"perch/shared/base/fault"
)

// step is one part of a key such as servers[0].name.
type step struct {
	name string
	// index is set when the step was written as [0], and so can only mean an item of a list.
	index bool
	// bare is set when it was written without brackets or quotes. The dot between two such steps may be part of a name.
	bare bool
}

const maxKeyBytes = 16 << 10

var stepSyntax = regexp.MustCompile(`^(?:\.?\[(\d+)\]|\.?\[?"((?:[^"\\]|\\.)*)"\]?|\.?\[?'([^']*)'\]?|\.?([^.\[\]"]+))`)

func parseKey(key string) (steps []step, err error) {
	if err := fault.MaxBytes("key", key, maxKeyBytes); err != nil || key == "$" || key == "." {
		return nil, err
	}
	for rest := strings.TrimPrefix(key, "$."); rest != ""; {
		m := stepSyntax.FindStringSubmatch(rest)
		if m != nil && m[2] != "" {
			m[2], err = strconv.Unquote(`"` + m[2] + `"`)
		}
		if m == nil || err != nil || len(steps) == datafile.MaxDepth {
			return nil, fault.Invalid("key", `%.200q is not a key like server.ports[0] or scripts["build.prod"], of at most %d parts`, key, datafile.MaxDepth)
		}
		steps = append(steps, step{name: m[1] + m[2] + m[3] + m[4], index: m[1] != "", bare: m[4] != ""})
		rest = rest[len(m[0]):]
	}
	return steps, nil
}

func spell(steps []step) string {
	var b strings.Builder
	for _, s := range steps {
		switch {
		case s.index:
			b.WriteString("[" + s.name + "]")
		case strings.Contains(s.name, "."):
			b.WriteString("[" + strconv.Quote(s.name) + "]")
		default:
			b.WriteString("." + s.name)
		}
	}
	if b.Len() == 0 {
		return "the top level"
	}
	return strings.TrimPrefix(b.String(), ".")
}

func names(steps []step) (path []string) {
	for _, s := range steps {
		path = append(path, s.name)
	}
	return path
}

// readings returns the names that steps can start with: for a.b.c[0], these are a, a.b and a.b.c.
func readings(steps []step) []string {
	joined := []string{steps[0].name}
	for i := 1; i < len(steps) && steps[0].bare && steps[i].bare; i++ {
		joined = append(joined, joined[i-1]+"."+steps[i].name)
	}
	return joined
}

// place is as far as a key leads in a document.
type place struct {
	node
	// path leads to the node, by the names that the document has.
	path []step
	// rest is the steps that the node lacks.
	rest []step
}

// find follows steps. If a name with dots and nested names both lead to a value, the nested ones count.
func (p place) find() place {
	if len(p.rest) == 0 {
		return p
	}
	candidates := readings(p.rest)
	members := make([]node, len(candidates))
	for name, member := range p.entries() {
		if i := slices.Index(candidates, name); i >= 0 {
			members[i] = member
			if p.shape() == list { // which has each index once
				break
			}
		}
	}
	best := p
	for i, member := range members {
		if member == nil {
			continue
		}
		path := append(slices.Clip(p.path), step{name: candidates[i], index: p.shape() == list})
		if found := (place{node: member, path: path, rest: p.rest[i+1:]}).find(); len(found.rest) < len(best.rest) {
			best = found
		}
	}
	return best
}

// likeItsNeighbours makes one name of the missing steps if that is how the
// object names its members, as an editor's settings do.
func (p place) likeItsNeighbours() place {
	if len(p.rest) < 2 {
		return p
	}
	all, dotted, related := 0, 0, false
	for name := range p.entries() {
		all++
		if first, _, found := strings.Cut(name, "."); found && first != "" {
			dotted++
			related = related || first == p.rest[0].name
		}
	}
	if joined := readings(p.rest); related || 2*dotted > all {
		p.rest = append([]step{{name: joined[len(joined)-1]}}, p.rest[len(joined):]...)
	}
	return p
}

// missing says why the key leads no further.
func (p place) missing() error {
	var first []string // in alphabetical order
	count := 0
	for name := range p.entries() {
		count++
		if i, _ := slices.BinarySearch(first, name); i < mostListed {
			first = slices.Insert(first, i, text.Chars(name, mostChars))
			first = first[:min(len(first), mostListed)]
		}
	}
	where, name := spell(p.path), p.rest[0].name
	switch p.shape() {
	case object:
		return fault.NotFound("%s has no key %q. Its keys are: %s", where, name, listSome(first, count))
	case list:
		return fault.NotFound("%s has no item %s: it is a list of %d, counted from 0", where, name, count)
	}
	return fault.NotFound("%s has no key %q: it is a single value", where, name)
}
