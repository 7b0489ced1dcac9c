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
	requests := Object{}
	for i, asked := range refusal.links() {
		requests[linkRequest+strconv.Itoa(i+1)] = Encode(Object{}.With("method", mcpgo.MethodElicitationCreate).With("params", asked))
	}
	if len(requests) == 0 {
		return nil, errors.New(refusal.Message)
	}
	wasAsked := m.Params.Object("inputResponses")[linkRequest+"1"] != nil
	mayAsk := m.Method == mcpgo.MethodToolsCall || m.Method == mcpgo.MethodPromptsGet || m.Method == mcpgo.MethodResourcesRead
	if m.OpensLinks() && mayAsk && !wasAsked {
		return Object{}.With("resultType", mcpgo.ResultTypeInputRequired).With("inputRequests", requests), nil
	}
	return nil, errors.New(refusal.Message + refusal.LinksAsText())
}

// links returns what error -32042 asks the user to open, and nothing for another error.
func (e *Error) links() (links []link) {
	if e.Code != mcpgo.URL_ELICITATION_REQUIRED {
		return nil
	}
	var data struct{ Elicitations []link }
	_ = json.Unmarshal(e.Data, &data) // the message is passed on even if there are no links
	for _, asked := range data.Elicitations {
		if asked.URL != "" {
			asked.Mode = ElicitsURLs
			links = append(links, asked)
		}
	}
	return links
}

// LinksAsText returns the lines that follow an error's message for a reader who
// is not given its data. It is empty unless the error asks the user to open links.
func (e *Error) LinksAsText() string {
	var text strings.Builder
	for _, asked := range e.links() {
		text.WriteString("\n" + strings.TrimSpace(asked.Message+" "+asked.URL))
	}
	if text.Len() == 0 {
		return ""
	}
	return text.String() + "\nThe server needs the user to finish at each link. Try again once they have."
}
