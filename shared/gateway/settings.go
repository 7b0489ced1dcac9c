package gateway

import (
	"cmp"
	"fmt"

	"perch/shared/gateway/account"

	"perch/shared/access"
	"perch/shared/base/egress"
)

// Settings is what an edit of the server can change.
func (s Server) Settings() access.Settings { return s.settingsWith("", "", "") }

func (s Server) settingsWith(url, headers, clientSecret string) access.Settings {
	return access.Settings{
		{Name: "url", Label: "URL", Value: s.URL, Secret: url},
		{Name: "headers", Label: "Headers", Value: s.HeaderNames, Secret: headers},
		{Name: "account", Label: "Account", Value: cmp.Or(s.Account, account.Personal)},
		{Name: "scopes", Label: "Scopes", Value: s.Scopes},
		{Name: "client_id", Label: "Client ID", Value: s.ClientID},
		{Name: "client_secret", Label: "Client secret", Secret: clientSecret},
		{Name: "instructions", Label: "Custom instructions", Value: s.Instructions},
		{Name: "hold_changes", Label: "Hold new and changed tools", Value: s.HoldChanges},
		{Name: "disabled", Label: "Disabled", Value: s.Disabled},
	}
}

func (r record) settings() access.Settings {
	shown := Server{
		URL: egress.Mask(r.Endpoint.ClearURL), HeaderNames: r.Endpoint.headerNames(),
		Instructions: r.Instructions, HoldChanges: r.Hold, Disabled: r.Disabled,
		Account: r.SignIn.Kind, Scopes: r.SignIn.Scopes, ClientID: r.SignIn.ClientID,
	}
	e := r.Endpoint // an edit seals again only what it changes
	return shown.settingsWith(e.ClearURL+e.SealedURL.Sealed, fmt.Sprintf("%q %q", e.ClearHeaders, e.SealedHeaders), r.SignIn.ClientSecret.Sealed)
}

// InstructionSettings describes a workspace's instructions as something to edit.
func InstructionSettings(text string) access.Settings {
	return access.Settings{{Name: "instructions", Label: "Text", Value: text}}
}
