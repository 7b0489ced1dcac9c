package gateway

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
)

// maxPageBytes fits a Lambda reply even if escaping doubles it. Lists are
// paged only past it, because some clients read just the first page.
const maxPageBytes = 2500 << 10

// Listing is one page of a list, as JSON that is ready to send.
type Listing struct {
	Entries []json.RawMessage
	Next    string
}

// usable returns the servers of which a key may use anything.
func (s *Service) usable(ctx context.Context, key access.Principal) (workspaceView, policy.Grant, error) {
	view, err := s.loadView(ctx, key.Workspace)
	grant := view.policy.Grant(key)
	view.servers = slices.DeleteFunc(view.servers, func(srv offered) bool {
		return srv.Disabled || !key.Can(access.Report) || !grant.Reaches(srv.Name)
	})
	return view, grant, err
}

// List answers one of MCP's four list methods from the stored copies, with
// what the key may use. It never contacts a server.
func (s *Service) List(ctx context.Context, key access.Principal, method mcpgo.MCPMethod, cursor string, modern bool) (Listing, error) {
	view, grant, err := s.usable(ctx, key)
	if err != nil {
		return Listing{}, err
	}
	var all []json.RawMessage
	switch method {
	case mcpgo.MethodToolsList:
		all = view.listTools(grant, modern)
	case mcpgo.MethodPromptsList:
		all = view.listPrompts(grant)
	case mcpgo.MethodResourcesList:
		all = view.library(grant).list("uri", func(o *offer) shelf { return o.resources })
	case mcpgo.MethodResourcesTemplatesList:
		all = view.library(grant).list("uriTemplate", func(o *offer) shelf { return o.templates })
	}
	return pageOf(all, cursor, maxPageBytes)
}

func (v workspaceView) listTools(grant policy.Grant, modern bool) (all []json.RawMessage) {
	for _, srv := range v.servers {
		for _, e := range srv.tools.entries {
			switch {
			case !grant.Allows(srv.Name, e.name):
			case modern:
				all = append(all, e.listed)
			default:
				all = append(all, e.legacy)
			}
		}
	}
	return all
}

func (v workspaceView) listPrompts(grant policy.Grant) (all []json.RawMessage) {
	custom := func(name, server string) json.RawMessage {
		return mcp.Encode(mcpgo.Prompt{Name: name, Description: describeInstructions(server)})
	}
	if v.instructions != "" {
		all = append(all, custom(instructionsPrompt, ""))
	}
	for _, srv := range v.servers {
		own := srv.customPrompt()
		if own != "" {
			all = append(all, custom(own, srv.Name))
		}
		for _, e := range srv.prompts.entries {
			if grant.Allows(srv.Name, "") {
				all = append(all, e.listed)
			}
		}
	}
	return all
}

// customPrompt names the prompt with a server's custom instructions, clear of
// the server's own prompts. It is "" if there are none.
func (srv offered) customPrompt() string {
	if srv.Instructions == "" {
		return ""
	}
	name := instructionsPrompt
	for srv.prompts.byKey[mcp.Prefixed(srv.Name, name)] != nil {
		name += "_"
	}
	return mcp.Prefixed(srv.Name, name)
}

func pageOf(all []json.RawMessage, cursor string, budget int) (Listing, error) {
	start := 0
	if cursor != "" {
		var err error
		if start, err = strconv.Atoi(cursor); err != nil || start < 1 {
			return Listing{}, fault.Invalid("cursor", "cursor is not valid; start again from the first page")
		}
	}
	rest := all[min(start, len(all)):]
	for i, entry := range rest {
		if budget -= len(entry); budget < 0 && i > 0 {
			return Listing{rest[:i], strconv.Itoa(start + i)}, nil
		}
	}
	return Listing{Entries: rest}, nil
}
