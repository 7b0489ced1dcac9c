package connector

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// callGatewayTool answers list_mcp_tools and call_mcp_tool, here if their server runs here.
func (c caller) callGatewayTool(ctx context.Context, m mcp.Message) (result mcp.Object, err error) {
	args, listing := m.Params.Object("arguments"), m.Params.Text("name") == "list_mcp_tools"
	if listing && args.Text("server") == "" && len(c.servers.own) > 0 {
		return c.overview(ctx, m)
	}
	s := c.servers.own[args.Text("server")]
	if s == nil {
		s, err = c.packageOf(ctx, args.Text("server"))
	}
	switch {
	case err != nil:
		return nil, err
	case s == nil:
		return c.forwardCall(ctx, m)
	case listing:
		return c.listTools(ctx, s, args)
	}
	c, err = c.named(ctx, args)
	if err != nil {
		return nil, err
	}
	result, err = c.callTool(ctx, s, args.Text("tool"), m.Params.With("arguments", args.Object("arguments").Without()))
	return result, gateway.Attribute(s.name, err)
}

// callTool calls a tool by its own name or its prefixed one.
func (c caller) callTool(ctx context.Context, s *server, name string, params mcp.Object) (mcp.Object, error) {
	if !s.public { // which may not even start until it is admitted
		var err error
		if name, err = s.find(ctx, gateway.Tools, name); err != nil {
			return nil, err
		}
	}
	params, admission, err := c.admitCall(ctx, s, name, params.With("name", name))
	if err != nil {
		return nil, err
	}
	result, err := c.relay(ctx, s, name, upstream.Request{Method: mcpgo.MethodToolsCall, Params: params})
	if admission.Once && gateway.AsksForInput(result, err) && !s.public {
		c.unfinished.keep(c.callKey(s, params, result.Text("requestState")), admission.Note)
	}
	if s.public {
		result, err = gateway.Distrust(gateway.Route{Name: s.name}, result, err, c.Limits.MaxChars)
	}
	result = c.relink(ctx, s.name, gateway.WithoutMarks(result))
	return gateway.WithNote(result, admission.Note, s.closesOutput(name)), gateway.FailureWithNote(err, admission.Note)
}

// relink makes the links in a server's result lead back to it, now that the user's own servers have resources too.
func (c *connector) relink(ctx context.Context, server string, result mcp.Object) mcp.Object {
	if !gateway.HasLinks(result) || gateway.CheckServerName(server) != nil { // a catalog server's resources are not offered
		return result
	}
	view, _ := c.localView(ctx)
	return view.RelinkLocally(server, result)
}

// find returns the server's own name for a tool or prompt, even one that it has added since it was listed.
func (s *server) find(ctx context.Context, kind gateway.ListKind, name string) (string, error) {
	offer, err := s.list(ctx)
	if err != nil {
		return "", err
	}
	if own, err := offer.OwnName(kind, name); err == nil {
		return own, nil
	}
	if offer, err = s.reread(ctx); err != nil {
		return "", err
	}
	return offer.OwnName(kind, name)
}

// relay makes a request that Perch has admitted, and has it recorded.
func (c caller) relay(ctx context.Context, s *server, name string, request upstream.Request) (mcp.Object, error) {
	target := gateway.LocalTool{Server: s.name, Tool: name}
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
		c.record(ctx, call)
	}
	return result, err
}

// maxRecorded bounds the text that is sent for a record, of which Perch keeps a summary.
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
	s, asked := c.servers.owning(subject.Text("name")), subject.Text("uri")
	if s != nil {
		name, err := s.find(ctx, gateway.Prompts, subject.Text("name"))
		if err != nil {
			return nil, err
		}
		subject = subject.With("name", name)
	} else if asked != "" {
		view, _ := c.localView(ctx)
		name, uri := view.FindResource(asked)
		s, subject = c.servers.own[name], subject.With("uri", uri)
	}
	if s == nil {
		return c.perch.forward(ctx, m, by.on)
	}
	params := subject
	if m.Method == mcpgo.MethodCompletionComplete {
		params = m.Params.With("ref", subject)
	}
	if err := by.admit(ctx, gateway.LocalTool{Server: s.name}); err != nil {
		return nil, err
	}
	result, err := by.relay(ctx, s, "", upstream.Request{Method: m.Method, Params: params})
	return gateway.RestoreURI(result, subject.Text("uri"), asked), err
}
