package policy

import "perch/shared/access"

// Settings is what an edit of the filter can change.
func (f Filter) Settings() access.Settings {
	return access.Settings{
		{Name: "allow", Label: "Allow", Value: f.Allow},
		{Name: "deny", Label: "Deny", Value: f.Deny},
	}
}
