package policy

import (
	"slices"
	"strings"

	"perch/shared/base/fault"
)

// Limits on each of a filter's lists.
const (
	maxPatterns     = 500
	MaxPatternChars = 300
)

// Approvers says who may approve a held call.
type Approvers string

// The approvers. The empty value means Owner.
const (
	// Owner is the run's owner or an admin, or any member if the run has no owner.
	Owner  Approvers = "owner"
	Admins Approvers = "admins"
)

// Filter allows, denies and holds by pattern, in which * stands for any text and letter
// case does not count. A deny outranks an allow, and an empty Allow allows all.
// Asking opens nothing: it holds only what would otherwise be allowed.
type Filter struct {
	Allow             []string  `json:"allow,omitempty"`
	Deny              []string  `json:"deny,omitempty"`
	Ask               []string  `json:"ask,omitempty" doc:"Calls of these tools wait for a person's approval. Patterns match as in deny."`
	AskUnlessReadOnly bool      `json:"ask_unless_read_only,omitempty" doc:"Also ask for every tool that its server does not mark read-only."`
	Approvers         Approvers `json:"approvers,omitempty" enum:"owner,admins" doc:"Who may approve what this filter holds. By default, the run's owner or an admin."`
}

// Empty reports whether the filter lets everything pass.
func (f Filter) Empty() bool { return len(f.Allow)+len(f.Deny)+len(f.Ask) == 0 && !f.AskUnlessReadOnly }

// restrictions are the patterns that keep a call back, for good or until it is approved.
func (f Filter) restrictions() []string { return slices.Concat(f.Deny, f.Ask) }

// Narrowed returns the filter with another's Deny and Ask added, and with that one's Allow if it has none.
func (f Filter) Narrowed(by Filter) Filter {
	if len(f.Allow) == 0 {
		f.Allow = by.Allow
	}
	f.Deny, f.Ask = slices.Concat(f.Deny, by.Deny), slices.Concat(f.Ask, by.Ask)
	return f
}

// Clean checks the filter's limits, and drops blank and repeated patterns.
func (f Filter) Clean() (Filter, error) {
	allow, allowErr := cleanPatterns("allow", f.Allow)
	deny, denyErr := cleanPatterns("deny", f.Deny)
	ask, askErr := cleanPatterns("ask", f.Ask)
	var approversErr error
	if f.Approvers != "" {
		approversErr = fault.OneOf("approvers", f.Approvers, []Approvers{Owner, Admins})
	}
	f.Allow, f.Deny, f.Ask = allow, deny, ask
	return f, fault.First(allowErr, denyErr, askErr, approversErr)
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
