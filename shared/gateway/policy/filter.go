package policy

import (
	"strings"

	"perch/shared/base/fault"
)

// Limits on a filter's Allow and Deny.
const (
	maxPatterns     = 500
	MaxPatternChars = 300
)

// Filter allows and denies by pattern, in which * stands for any text and letter
// case does not count. A deny outranks an allow, and an empty Allow allows all.
type Filter struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Empty reports whether the filter has no patterns, and so lets everything pass.
func (f Filter) Empty() bool { return len(f.Allow)+len(f.Deny) == 0 }

// Clean checks the filter's limits, and drops blank and repeated patterns.
func (f Filter) Clean() (Filter, error) {
	allow, allowErr := cleanPatterns("allow", f.Allow)
	deny, denyErr := cleanPatterns("deny", f.Deny)
	return Filter{Allow: allow, Deny: deny}, fault.First(allowErr, denyErr)
}

func cleanPatterns(field string, patterns []string) (clean []string, err error) {
	seen := map[string]bool{"": true}
	for _, pattern := range patterns {
		if err := fault.MaxChars(field, pattern, MaxPatternChars); err != nil {
			return nil, err
		}
		pattern = strings.TrimSpace(pattern)
		if !seen[pattern] {
			seen[pattern] = true
			clean = append(clean, pattern)
		}
		if len(clean) > maxPatterns {
			return nil, fault.Invalid(field, "%s has %d patterns; the limit is %d", field, len(patterns), maxPatterns)
		}
	}
	return clean, nil
}
