package gateway

import (
	"context"
	"encoding/json"
	"strconv"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// maxPageBytes fits a Lambda reply even if escaping doubles it. Lists are
// paged only past it, because some clients read just the first page.
const maxPageBytes = 2500 << 10

var errBadCursor = fault.Invalid("cursor", "cursor is not valid; start again from the first page")

// Page is one page of a list, as JSON that is ready to send.
type Page struct {
	Entries []json.RawMessage
	Next    string
}

// List answers one of MCP's four list methods from the stored copies, with
// what the key may use. It never contacts a server.
func (s *Service) List(ctx context.Context, key access.Principal, method mcpgo.MCPMethod, cursor string, modern bool) (Page, error) {
	view, err := s.usable(ctx, key)
	if err != nil {
		return Page{}, err
	}
	return pageOf(view.List(method, modern), cursor, maxPageBytes)
}

// List returns every entry for one of MCP's four list methods.
func (v View) List(method mcpgo.MCPMethod, modern bool) (all []json.RawMessage) {
	switch method {
	case mcpgo.MethodPromptsList:
		return v.listPrompts()
	case mcpgo.MethodResourcesList:
		return v.resourceServers().list("uri", func(srv Offer) entryList { return srv.resources })
	case mcpgo.MethodResourcesTemplatesList:
		return v.resourceServers().list("uriTemplate", func(srv Offer) entryList { return srv.templates })
	}
	for _, srv := range v.servers {
		if srv.unlisted() {
			all = append(all, srv.connectTool())
		}
		for _, e := range srv.allowedTools(v.grant) {
			if modern {
				all = append(all, e.listed)
			} else {
				all = append(all, e.legacy)
			}
		}
	}
	return all
}

func (v View) listPrompts() (all []json.RawMessage) {
	custom := func(name, server string) json.RawMessage {
		return mcp.Encode(mcpgo.Prompt{Name: name, Description: describeInstructions(server)})
	}
	if v.instructions != "" {
		all = append(all, custom(InstructionsPrompt, ""))
	}
	for _, srv := range v.servers {
		own := srv.customPrompt()
		if own != "" {
			all = append(all, custom(own, srv.Name))
		}
		if v.grant.Decide(srv.target("")).Listed() {
			for _, e := range srv.prompts.entries {
				all = append(all, e.listed)
			}
		}
	}
	return all
}

// customPrompt names the prompt with a server's custom instructions, clear of
// the server's own prompts. It is "" if there are none.
func (srv Offer) customPrompt() string {
	if srv.Instructions == "" {
		return ""
	}
	name := InstructionsPrompt
	for srv.prompts.byKey[mcp.Prefixed(srv.Name, name)] != nil {
		name += "_"
	}
	return mcp.Prefixed(srv.Name, name)
}

func pageOf(all []json.RawMessage, cursor string, budget int) (Page, error) {
	start := 0
	if cursor != "" {
		var err error
		if start, err = strconv.Atoi(cursor); err != nil || start < 1 {
			return Page{}, errBadCursor
		}
	}
	rest := all[min(start, len(all)):]
	for i, entry := range rest {
		budget -= len(entry)
		if budget < 0 && i > 0 {
			return Page{Entries: rest[:i], Next: strconv.Itoa(start + i)}, nil
		}
	}
	return Page{Entries: rest}, nil
}
