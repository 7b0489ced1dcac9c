package policy

import (
	"slices"
	"strings"

	"perch/shared/base/fault"
)

// Limits on a filter's Allow and Deny.
const (
	maxPatterns     = 500
	MaxPatternChars = 300
)

// Filter allows and denies by pattern, in which * stands for any text. A deny
// outranks an allow, and an empty Allow allows all.
type Filter struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// passes checks a tool or server that has several names.
func (f Filter) passes(names ...string) bool {
	matches := func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return match(pattern, name) })
	}
	return !slices.ContainsFunc(f.Deny, matches) && (len(f.Allow) == 0 || slices.ContainsFunc(f.Allow, matches))
}

// match is a glob in which only * is special: names hold slashes, dots and
// brackets, all of which path.Match would read as syntax.
func match(pattern, name string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		var part string
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Clean checks the filter's limits, and drops blank and repeated patterns.
func (f Filter) Clean() (Filter, error) {
	allow, allowErr := cleanPatterns("allow", f.Allow)
	deny, denyErr := cleanPatterns("deny", f.Deny)
	return Filter{Allow: allow, Deny: deny}, fault.First(allowErr, denyErr)
}

func cleanPatterns(field string, patterns []string) (clean []string, err error) {
	if len(patterns) > maxPatterns {
		return nil, fault.Invalid(field, "%s has %d patterns; the limit is %d", field, len(patterns), maxPatterns)
	}
	for _, pattern := range patterns {
		if err := fault.MaxChars(field, pattern, MaxPatternChars); err != nil {
			return nil, err
		}
		pattern = strings.TrimSpace(pattern)
		if pattern != "" && !slices.Contains(clean, pattern) {
			clean = append(clean, pattern)
		}
	}
	return clean, nil
}
