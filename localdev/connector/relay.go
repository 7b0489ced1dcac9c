package connector

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/yosida95/uritemplate/v3"

	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// callLocalServer answers a tool call if it is about a server that runs here.
func (c caller) callLocalServer(ctx context.Context, m mcp.Message) (result mcp.Object, handled bool, err error) {
	name, args := m.Params.Text("name"), m.Params.Object("arguments")
	if s := c.servers.owning(name); s != nil {
		result, err = c.callTool(ctx, s, name, m.Params)
		return result, true, err
	}
	if name == "search_mcp_tools" && len(c.servers.own) > 0 {
		result, err = c.search(ctx, m)
		return result, true, err
	}
	if name != "call_mcp_tool" && name != "list_mcp_tools" {
		return nil, false, nil
	}
	s := c.servers.own[args.Text("server")]
	if s == nil {
		s, err = c.packageOf(ctx, args.Text("server"))
	}
	switch {
	case name == "list_mcp_tools" && args.Text("server") == "" && len(c.servers.own) > 0:
		result, err = c.overview(ctx, m)
	case s == nil:
		return nil, err != nil, err
	case name == "list_mcp_tools":
		result, err = c.listTools(ctx, s, args.Text("tool"))
	default:
		if c.on, err = c.named(ctx, args); err != nil {
			return nil, true, err
		}
		result, err = c.callTool(ctx, s, args.Text("tool"), m.Params.With("arguments", args.Object("arguments").Without()))
		if refused, ok := mcp.AsError(err); ok {
			result, err = failure(refused), nil
		}
	}
	if err == nil && s != nil && s.public {
		result = gateway.Distrust(s.name, result, c.Limits.MaxChars)
	}
	return result, true, err
}

// callTool calls a tool by its own name or its prefixed one.
func (c caller) callTool(ctx context.Context, s *server, name string, params mcp.Object) (mcp.Object, error) {
	if !s.public { // which may not even start until it is admitted
		var err error
		if name, err = s.find(ctx, "tool", name, func(lists upstream.Lists) []mcp.Object { return lists.Tools }); err != nil {
			return nil, err
		}
	}
	return c.relay(ctx, s, name, upstream.Request{Method: mcpgo.MethodToolsCall, Params: params.With("name", name)})
}

// isNamed reports whether a tool or prompt has this name, with or without the server's prefix.
func (s *server) isNamed(entry mcp.Object, name string) bool {
	return entry.Text("name") == name || mcp.Prefixed(s.name, entry.Text("name")) == name
}

// find returns the server's own name for a tool or prompt, even one that it has added since it was listed.
func (s *server) find(ctx context.Context, kind, name string, of func(upstream.Lists) []mcp.Object) (string, error) {
	for _, list := range []func(context.Context) (upstream.Lists, error){s.list, s.reread} {
		lists, err := list(ctx)
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(of(lists), func(entry mcp.Object) bool { return s.isNamed(entry, name) }); i >= 0 {
			return of(lists)[i].Text("name"), nil
		}
	}
	return "", &mcp.Error{Code: mcpgo.INVALID_PARAMS, Message: fmt.Sprintf("Unknown %s: server %s has none named %.200q", kind, s.name, name)}
}

// relay makes a request that the Perch has admitted, and has it recorded.
func (c caller) relay(ctx context.Context, s *server, name string, request upstream.Request) (mcp.Object, error) {
	target := gateway.LocalTool{Server: s.name, Tool: name}
	if err := c.admit(ctx, c.on, target); err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, gateway.LocalCallTimeout)
	defer cancel()
	began := time.Now()
	result, err := s.do(bounded, request)
	call := gateway.LocalCall{LocalTool: target, Arguments: request.Params["arguments"], DurationMS: time.Since(began).Milliseconds(), Output: clip(gateway.OutcomeText(result, nil))}
	if request.Method != mcpgo.MethodToolsCall {
		call.Arguments = mcp.Encode(request.Params.Without("_meta"))
	}
	if len(call.Arguments) > maxRecorded {
		call.Arguments = mcp.Encode(clip(string(call.Arguments)))
	}
	if err != nil {
		call.Error = clip(err.Error())
	} else if result.Flag("isError") {
		call.Error, call.Output = "Failed: "+call.Output, ""
	}
	if request.Method != mcpgo.MethodCompletionComplete {
		c.record(ctx, c.on, call)
	}
	return result, err
}

// maxRecorded bounds the text that is sent for a record, of which the Perch keeps a summary.
const maxRecorded = 32 << 10

// clip ends what it cuts with a digest, so that texts which only begin alike are not taken for a loop.
func clip(s string) string {
	if len(s) <= maxRecorded {
		return s
	}
	return fmt.Sprintf("%s #%.4x", text.Bytes(s, maxRecorded), sha256.Sum256([]byte(s)))
}

// read answers prompts/get, resources/read and completion/complete.
func (c *connector) read(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	folders := c.likelyFolders(ctx)
	by := caller{connector: c, on: c.runOf(m, folders), folders: folders}
	subject := m.Params
	if m.Method == mcpgo.MethodCompletionComplete {
		subject = m.Params.Object("ref")
	}
	s := c.servers.owning(subject.Text("name"))
	if s != nil {
		name, err := s.find(ctx, "prompt", subject.Text("name"), func(lists upstream.Lists) []mcp.Object { return lists.Prompts })
		if err != nil {
			return nil, err
		}
		subject = subject.With("name", name)
	} else if s = c.servers.holding(ctx, subject.Text("uri")); s == nil {
		return c.perch.forward(ctx, m, by.on)
	}
	if m.Method == mcpgo.MethodCompletionComplete {
		subject = m.Params.With("ref", subject)
	}
	return by.relay(ctx, s, "", upstream.Request{Method: m.Method, Params: subject})
}

// holding returns the first of the user's servers that has a resource or template, or nil.
func (all *servers) holding(ctx context.Context, uri string) *server {
	if uri == "" {
		return nil
	}
	for _, s := range all.listAll(ctx) {
		if slices.ContainsFunc(slices.Concat(s.Resources, s.Templates), func(entry mcp.Object) bool {
			template, err := uritemplate.New(entry.Text("uriTemplate"))
			return entry.Text("uri") == uri || entry.Text("uriTemplate") == uri || (err == nil && entry["uriTemplate"] != nil && template.Regexp().MatchString(uri))
		}) {
			return s.server
		}
	}
	return nil
}
