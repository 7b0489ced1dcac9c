package mcp

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
)

// ElicitationHeader is how perch connect, which has no session with Perch, says
// that its client of a legacy revision can open links. Its value is ElicitsURLs.
const ElicitationHeader, ElicitsURLs = "X-Perch-Elicitation", "url"

// OpensLinks reports whether a request declares that its client takes URL
// elicitation. In legacy revisions only initialize can.
func (m Message) OpensLinks() bool {
	capabilities := m.Params.Object("_meta").Object(mcpgo.MetaKeyClientCapabilities)
	if m.Method == mcpgo.MethodInitialize {
		capabilities = m.Params.Object("capabilities")
	}
	return capabilities.Object("elicitation").Object(ElicitsURLs) != nil
}

// linkRequest starts the names of the inputRequests that stand for a legacy server's links.
const linkRequest = "perch link "

// link is a URL elicitation, less the id that only legacy revisions have.
type link struct {
	Mode    string `json:"mode"`
	URL     string `json:"url"`
	Message string `json:"message"`
}

// withoutRetiredElicitation translates error -32042, by which a legacy server
// asks that the user open some links, for a modern client. One that can open
// links is asked to, once. Any other, and one that has been asked, is given them as text.
func (m Message) withoutRetiredElicitation(result Object, err error) (Object, error) {
	refusal, ok := AsError(err)
	if !ok || refusal.Code != mcpgo.URL_ELICITATION_REQUIRED || !m.Modern() {
		return result, err
	}
	var data struct{ Elicitations []link }
	_ = json.Unmarshal(refusal.Data, &data) // the message is passed on even if there are no links
	requests, lines := Object{}, []string{refusal.Message}
	for _, asked := range data.Elicitations {
		if asked.URL == "" {
			continue
		}
		asked.Mode = ElicitsURLs
		requests[linkRequest+strconv.Itoa(len(requests)+1)] = Encode(Object{}.With("method", mcpgo.MethodElicitationCreate).With("params", asked))
		lines = append(lines, strings.TrimSpace(asked.Message+" "+asked.URL))
	}
	if len(requests) == 0 {
		return nil, errors.New(refusal.Message)
	}
	wasAsked := m.Params.Object("inputResponses")[linkRequest+"1"] != nil
	mayAsk := m.Method == mcpgo.MethodToolsCall || m.Method == mcpgo.MethodPromptsGet || m.Method == mcpgo.MethodResourcesRead
	if m.OpensLinks() && mayAsk && !wasAsked {
		return Object{}.With("resultType", mcpgo.ResultTypeInputRequired).With("inputRequests", requests), nil
	}
	lines = append(lines, "The server needs the user to finish at each link. Try again once they have.")
	return nil, errors.New(strings.Join(lines, "\n"))
}
