package upstream

import (
	"context"
	"encoding/json"
	"fmt"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

// Limits on what one server may list.
const (
	MaxListEntries = 10_000
	MaxListBytes   = 4 << 20 // of all its lists together
)

// Lists is all that a server offers, in its own order and words.
type Lists struct {
	About     About        `json:"about"`
	Tools     []mcp.Object `json:"tools,omitempty"`
	Prompts   []mcp.Object `json:"prompts,omitempty"`
	Resources []mcp.Object `json:"resources,omitempty"`
	Templates []mcp.Object `json:"templates,omitempty"`
	// Skipped explains each entry that was left out, because a client that met
	// it would reject the whole list, other servers' entries included.
	Skipped []string `json:"skipped,omitempty"`
}

// listing describes one of the four lists.
type listing struct {
	method  mcpgo.MCPMethod
	key     string
	check   func(mcp.Object) error
	into    *[]mcp.Object
	offered bool
}

// Lists reads every page of every list that the server announces.
func (c *Client) Lists(ctx context.Context) (Lists, error) {
	s, err := c.session(ctx)
	if err != nil {
		return Lists{}, err
	}
	lists := Lists{About: s.about}
	reader := listReader{client: c, bytes: len(s.about.Instructions)}
	for _, list := range []listing{
		{method: mcpgo.MethodToolsList, key: "name", check: checkTool, into: &lists.Tools, offered: s.about.Tools},
		{method: mcpgo.MethodPromptsList, key: "name", check: checkPrompt, into: &lists.Prompts, offered: s.about.Prompts},
		{method: mcpgo.MethodResourcesList, key: "uri", check: checkResource, into: &lists.Resources, offered: s.about.Resources},
		{method: mcpgo.MethodResourcesTemplatesList, key: "uriTemplate", check: checkResource, into: &lists.Templates, offered: s.about.Resources},
	} {
		if !list.offered {
			continue
		}
		if *list.into, err = reader.read(ctx, list); err != nil {
			return Lists{}, fmt.Errorf("%w (%s)", err, list.method)
		}
	}
	lists.Skipped = reader.skipped
	return lists, nil
}

type listReader struct {
	client  *Client
	bytes   int
	skipped []string
}

func (r *listReader) read(ctx context.Context, list listing) ([]mcp.Object, error) {
	var entries []mcp.Object
	var params mcp.Object
	field := mcp.ListFields[list.method]
	keys, cursors, count := map[string]bool{}, map[string]bool{}, 0
	for {
		page, err := r.client.Do(ctx, Request{Method: list.method, Params: params})
		if refusal, ok := mcp.AsError(err); ok && refusal.Code == mcpgo.METHOD_NOT_FOUND {
			return entries, nil // servers with resources often lack templates
		} else if err != nil {
			return nil, err
		}
		var raw []json.RawMessage
		if json.Unmarshal(page[field], &raw) != nil {
			return nil, fmt.Errorf("%w: it has no list of %s", ErrMalformed, field)
		}
		cursor := page.Text("nextCursor")
		r.bytes += len(page[field]) + len(cursor)
		if r.bytes > MaxListBytes {
			return nil, tooLarge("its lists", MaxListBytes)
		}
		count += max(len(raw), 1)
		if count > MaxListEntries {
			return nil, fmt.Errorf("%w: the limit for a list is %d entries", ErrTooLarge, MaxListEntries)
		}
		for _, data := range raw {
			if entry, err := list.parse(data, keys); err != nil {
				r.skipped = append(r.skipped, fmt.Sprintf("%s: %.80q %s", list.method, entry.Text(list.key), err))
			} else {
				entries = append(entries, entry)
			}
		}
		if cursor == "" {
			return entries, nil
		}
		if cursors[cursor] {
			return nil, fmt.Errorf("%w: its cursor repeats", ErrMalformed)
		}
		cursors[cursor], params = true, mcp.Object{"cursor": page["nextCursor"]}
	}
}
