package oauthclient

import (
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const maxChallengeBytes = 8 << 10

// Challenge is what a server's WWW-Authenticate header says of the token that it wants.
type Challenge struct {
	// MetadataURL is where its protected resource metadata is, if it says.
	MetadataURL string   `json:"metadata_url,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`
	// LacksScope is set if the token was good, but not for this request.
	LacksScope bool `json:"-"`
}

// ParseChallenge reads the values of a WWW-Authenticate header. One that cannot
// be read says nothing, which leaves the well-known addresses.
func ParseChallenge(header []string) Challenge {
	for _, value := range header {
		if len(value) > maxChallengeBytes {
			continue
		}
		challenges, _ := oauthex.ParseWWWAuthenticate([]string{value})
		for _, c := range challenges {
			if c.Scheme == "bearer" {
				return Challenge{MetadataURL: c.Params["resource_metadata"], Scopes: Scopes(c.Params["scope"]), LacksScope: c.Params["error"] == "insufficient_scope"}
			}
		}
	}
	return Challenge{}
}

// Scopes returns the distinct scopes in some lists that are separated by spaces, in order.
func Scopes(lists ...string) []string {
	var scopes []string
	for scope := range strings.FieldsSeq(strings.Join(lists, " ")) {
		if !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}
