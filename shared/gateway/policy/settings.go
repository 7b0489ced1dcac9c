package policy

import (
	"cmp"

	"perch/shared/access"
)

// Settings is what an edit of the filter can change.
func (f Filter) Settings() access.Settings {
	return access.Settings{
		{Name: "allow", Label: "Allow", Value: f.Allow},
		{Name: "deny", Label: "Deny", Value: f.Deny},
		{Name: "ask", Label: "Ask", Value: f.Ask},
		{Name: "ask_unless_read_only", Label: "Ask unless read-only", Value: f.AskUnlessReadOnly},
		{Name: "approvers", Label: "Approvers", Value: cmp.Or(f.Approvers, Owner)},
	}
}
