package catalog

import (
	"fmt"

	"perch/shared/access"
)

// Settings describes the policy as something to edit.
func (p Policy) Settings() access.Settings {
	return access.Settings{{Name: "policy", Label: "Policy", Value: p}}
}

func (g grant) settings() access.Settings {
	return access.Settings{
		{Name: "approved", Label: "Approved", Value: g.Approved},
		{Name: "url", Label: "Origin", Value: g.Listed},
		{Name: "secrets", Label: "Secrets", Value: g.shown().Secrets, Secret: fmt.Sprintf("%q", g.Secrets)},
	}
}
