package gateway

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"

	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// hideSecrets takes secrets out of what a server says, as one that repeats its
// request in an error message would otherwise hand them to the model.
func hideSecrets(said mcp.Object, secrets []string) mcp.Object {
	if len(secrets) == 0 {
		return said
	}
	var forms []string
	for _, secret := range secrets {
		forms = append(append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret)), strings.Fields(secret)...)
	}
	concealed := make(mcp.Object, len(said))
	for field, value := range said {
		concealed[field] = jsonString.ReplaceAllFunc(value, func(quoted []byte) []byte {
			var text string
			_ = json.Unmarshal(quoted, &text) // it is part of valid JSON
			if hidden := upstream.Hide(text, forms); hidden != text {
				return mcp.Encode(hidden)
			}
			return quoted
		})
	}
	return concealed
}
