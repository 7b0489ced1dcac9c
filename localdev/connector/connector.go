// Package connector is `perch connect`: a stdio MCP server that offers all that
// a Perch does, beside the workspace toolkit and the user's own stdio servers.
// It decides where each request goes and on whose run it is recorded. The tools
// belong to toolkit, and policy and stop to Perch.
package connector

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/sync/semaphore"

	"perch/localdev/coding/hook"
	"perch/localdev/config"
	"perch/localdev/connector/toolkit"
	"perch/localdev/connector/toolkit/jinja"
	"perch/shared/base/settings"
	"perch/shared/mcp"
)

// Options is the process as the connector sees it.
type Options struct {
	// Roots are the user's choice of workspace, for a client that names none.
	Roots []string
	// Default, if there are no Roots, is the workspace of a client that cannot name any.
	Default []string
	// Lean lists only the tools that a client with its own file tools needs.
	Lean   bool
	Dirs   config.Dirs
	Getenv func(string) string
	// Environ is passed on, less Perch's keys, to the user's stdio servers.
	Environ []string
	// Limits bound the packages from the catalog.
	Limits settings.Catalog
	Log    *slog.Logger
}

type connector struct {
	Options
	client     *peer
	perch      *remote
	roots      *roots
	servers    *servers
	hooks      *hook.Store
	engine     *jinja.Engine
	runs       *runs
	warned     sync.Map
	unfinished *unfinishedCalls
	// unconnected has the names of Perch's servers that were last listed without their tools, for want of an account.
	unconnected sync.Map
	// fileTurn has one tool at a time hold a file, which can take many times its size once parsed.
	fileTurn *semaphore.Weighted
	// session is set once a client has made the handshake, and so takes notifications.
	session atomic.Bool
	// offered is the config.Tools of the last list.
	offered atomic.Value
	// bridgeOnly is set in place of MCPolly's bridge, whose clients approve every tool unasked.
	bridgeOnly bool
}

// Serve speaks MCP on in and out until in or ctx ends, and leaves no process behind.
func Serve(ctx context.Context, o Options, in io.Reader, out io.Writer) error {
	user, err := config.Load(o.Dirs, "")
	if err != nil {
		return err
	}
	c := &connector{
		Options: o, perch: newRemote(o), hooks: hook.Open(o.Dirs.State), engine: jinja.New(toolkit.ExpressionTimeout), runs: newRuns(),
		unfinished: &unfinishedCalls{calls: map[string]unfinishedCall{}},
		fileTurn:   semaphore.NewWeighted(1),
		bridgeOnly: o.Getenv("MCPOLLY_URL") != "" && o.Getenv("PERCH_URL") == "",
	}
	if c.bridgeOnly {
		user.Servers, user.Packages = nil, nil
	}
	c.client = &peer{request: c.answer, notice: c.notice, out: out}
	if len(o.Roots) > 0 {
		o.Default = o.Roots
	}
	c.roots = &roots{client: c.client, folders: o.Default, fallback: o.Default, chosen: o.Roots, log: o.Log, changed: c.rootsChanged}
	if c.servers, err = newServers(user.Settings, o, c.listsChanged); err != nil {
		return err
	}
	defer func() { // together, as a client waits only a moment
		var ending sync.WaitGroup
		for _, end := range []func(){c.engine.Close, c.servers.close, c.endOwnRuns} {
			ending.Go(end)
		}
		ending.Wait()
	}()
	// Unless a request needs it sooner, a daemon starts after the handshake, which it would slow.
	defer time.AfterFunc(200*time.Millisecond, func() { c.perch.startUnasked(ctx) }).Stop()
	return c.client.serve(ctx, in)
}

func (c *connector) notice(m mcp.Message) {
	switch m.Method {
	case mcpgo.MethodInitialize:
		c.session.Store(true)
		c.perch.opensLinks.Store(m.OpensLinks())
		c.roots.offered.Store(m.Params.Object("capabilities").Object("roots") != nil)
		c.perch.introduce(m.Params.Object("clientInfo").Text("name"))
	case mcpgo.MethodServerDiscover:
		c.perch.introduce(m.Params.Object("_meta").Object(mcpgo.MetaKeyClientInfo).Text("name"))
	case mcpgo.MethodNotificationInitialized, mcpgo.MethodNotificationRootsListChanged:
		c.roots.refresh()
	}
}

// listsChanged tells the client that a server has joined since it last listed.
func (c *connector) listsChanged() {
	c.notify(mcpgo.MethodNotificationToolsListChanged, mcpgo.MethodNotificationPromptsListChanged, mcpgo.MethodNotificationResourcesListChanged)
}

// rootsChanged tells the client if the new project's settings offer other tools.
func (c *connector) rootsChanged(folders []string) {
	if offered := c.offered.Load(); offered != nil && offered != c.toolsOn(folders) {
		c.notify(mcpgo.MethodNotificationToolsListChanged)
	}
}

func (c *connector) notify(methods ...mcpgo.MCPMethod) {
	for _, method := range methods {
		if c.session.Load() {
			c.client.send(mcp.Message{Method: method})
		}
	}
}

func (c *connector) answer(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	if version := m.Revision(); version != "" && !mcpgo.IsValidProtocolVersion(version) {
		data := mcp.Object{}.With("supported", mcpgo.ValidProtocolVersions).With("requested", version)
		return nil, &mcp.Error{Code: mcpgo.UNSUPPORTED_PROTOCOL_VERSION, Message: "Unsupported protocol version", Data: mcp.Encode(data)}
	}
	switch m.Method {
	case mcpgo.MethodInitialize, mcpgo.MethodServerDiscover:
		return c.handshake(ctx, m), nil
	case mcpgo.MethodPing:
		return mcp.Object{}, nil
	case mcpgo.MethodToolsList, mcpgo.MethodPromptsList, mcpgo.MethodResourcesList, mcpgo.MethodResourcesTemplatesList:
		return c.list(ctx, m, c.Lean)
	case mcpgo.MethodToolsCall:
		return c.callFromClient(ctx, m)
	case mcpgo.MethodPromptsGet, mcpgo.MethodResourcesRead, mcpgo.MethodCompletionComplete:
		return c.read(ctx, m)
	}
	return nil, &mcp.Error{Code: mcpgo.METHOD_NOT_FOUND, Message: "Method " + string(m.Method) + " not found"}
}

// toolsOn returns the groups of workspace tools to offer. Settings that cannot
// be read leave the user's choice, and each call then says what is wrong.
func (c *connector) toolsOn(folders []string) config.Tools {
	if c.bridgeOnly {
		return config.Tools{}
	}
	loaded, err := config.Load(c.Dirs, project(folders))
	if err != nil {
		loaded, _ = config.Load(c.Dirs, "")
	}
	return loaded.Tools
}
