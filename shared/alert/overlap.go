package alert

import (
	"path"
	"slices"
	"unicode/utf8"

	"perch/shared/base/text"
)

// scope is the runs that a rule can apply to, whether or not it is enabled.
type scope struct {
	ownerID string
	// agentName is set for a rule of one agent, and pattern for any other.
	agentName string
	pattern   string
	parts     glob
	// agentDeleted means that it has no runs.
	agentDeleted bool
}

func (r Rule) scope() *scope {
	s := &scope{ownerID: r.Owner.ID, agentName: r.AgentName, agentDeleted: r.AgentDeleted}
	if r.AgentID == "" {
		s.pattern = r.AgentPattern
		if s.pattern == "" {
			s.pattern = "*"
		}
		s.parts = parseGlob(s.pattern)
	}
	return s
}

// overlaps reports whether one run could be in both scopes.
func (s *scope) overlaps(other *scope) bool {
	switch {
	case s.ownerID != "" && other.ownerID != "" && s.ownerID != other.ownerID:
		return false
	case s.pattern == "" && other.pattern == "":
		return s.agentName == other.agentName
	case s.pattern == "":
		return other.overlaps(s)
	case other.pattern == "":
		matched, _ := matchName(s.pattern, other.agentName) // it was checked when saved
		return matched
	}
	return s.parts.overlaps(other.parts)
}

// mostSharingARun returns a bound on how many of others can hold a run that is in
// own. It sorts those that overlap own into sets in which no two overlap
// each other: a run is then in at most one scope of each set.
func mostSharingARun(own *scope, others []*scope) int {
	var sets [][]*scope
	for _, s := range others {
		if s.agentDeleted || !s.overlaps(own) {
			continue
		}
		i := slices.IndexFunc(sets, func(set []*scope) bool { return !slices.ContainsFunc(set, s.overlaps) })
		if i < 0 {
			i, sets = len(sets), append(sets, nil)
		}
		sets[i] = append(sets[i], s)
	}
	return len(sets)
}

// glob is a pattern cut at its stars. Each element of a stretch matches one character.
type glob [][]string

var globElement = text.LazyRegexp(`(?s)\[(\\.|[^\]\\])+\]|\\.|.`)

// parseGlob takes a pattern that matchName accepts.
func parseGlob(pattern string) glob {
	g := glob{nil}
	for _, element := range globElement().FindAllString(foldName(pattern), -1) {
		if element == "*" {
			g = append(g, nil)
		} else {
			g[len(g)-1] = append(g[len(g)-1], element)
		}
	}
	return g
}

// overlaps reports whether some name matches both patterns.
func (g glob) overlaps(other glob) bool {
	switch {
	case len(g) == 1 && len(other) == 1:
		return len(g[0]) == len(other[0]) && startAlike(g[0], other[0])
	case len(g) == 1:
		return other.overlaps(g)
	case len(other) > 1:
		// The stars of each can take up all that the other has between its ends.
		return startAlike(g[0], other[0]) && endAlike(g[len(g)-1], other[len(other)-1])
	}
	name, first, last := other[0], g[0], g[len(g)-1]
	if len(name) < len(first)+len(last) || !startAlike(first, name) || !endAlike(last, name) {
		return false
	}
	name = name[len(first) : len(name)-len(last)]
	for _, stretch := range g[1 : len(g)-1] {
		for len(name) >= len(stretch) && !startAlike(stretch, name) {
			name = name[1:]
		}
		if len(name) < len(stretch) {
			return false
		}
		name = name[len(stretch):]
	}
	return true
}

// startAlike reports whether two stretches can match the same text, as far as the shorter goes.
func startAlike(a, b []string) bool {
	n := min(len(a), len(b))
	return slices.EqualFunc(a[:n], b[:n], shareACharacter)
}

func endAlike(a, b []string) bool {
	n := min(len(a), len(b))
	return startAlike(a[len(a)-n:], b[len(b)-n:])
}

func shareACharacter(a, b string) bool {
	switch {
	case a == b || a == "?" || b == "?":
		return true
	case utf8.RuneCountInString(a+b) == 2:
		return false
	}
	// If two sets of ranges meet, they meet at an end of a range or next to one.
	for _, end := range a + b {
		for _, c := range []rune{end - 1, end, end + 1} {
			inA, _ := path.Match(a, string(c))
			inB, _ := path.Match(b, string(c))
			if inA && inB {
				return true
			}
		}
	}
	return false
}
