package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/coding/hook"
	"perch/localdev/config"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/mcp"
)

// askTimeout is how long Perch has to admit or record a local call.
const askTimeout = 5 * time.Second

// run is whose calls these are.
type run struct {
	agent, id string
	// given is set where hooks, perch run or a workflow made the run, so that
	// the model's own reports must join it.
	given bool
	// parent is the span of the subagent that makes the call, if one does.
	parent string
}

// key is the same for all calls of a run.
func (r run) key() run { return run{agent: r.agent, id: r.id} }

// runs is what the connector remembers of the runs that it has acted for.
type runs struct {
	mu sync.Mutex
	// ownID is the run of calls that nothing else claims, and ownAgents are those that have used it.
	ownID     string
	ownAgents map[string]bool
	// registered holds the model's runs by agent id, and latest the last of them.
	registered map[string]run
	latest     run
	// stops holds the reason of each stop that was in force when Perch last answered.
	stops map[run]string
}

func newRuns() *runs {
	return &runs{ownID: fleet.NewRunID(), ownAgents: map[string]bool{}, registered: map[string]run{}, stops: map[run]string{}}
}

// runOf finds the run of a request from the client.
func (c *connector) runOf(m mcp.Message, folders []string) run {
	joined, ok := c.hooks.Join(hook.Call{
		Tool: m.Params.Text("name"), Arguments: m.Params["arguments"], ToolUseID: m.Params.Object("_meta").Text("claudecode/toolUseId"),
		SessionID: c.Getenv("CLAUDE_CODE_SESSION_ID"), Dir: project(folders),
	})
	if ok {
		return run{agent: joined.Agent, id: joined.RunID, given: true, parent: joined.ParentSpanID}
	}
	if wrapped := (run{agent: c.Getenv("PERCH_AGENT_NAME"), id: c.Getenv("PERCH_RUN_ID"), given: true}); wrapped.agent != "" && wrapped.id != "" {
		return wrapped
	}
	c.runs.mu.Lock()
	defer c.runs.mu.Unlock()
	if c.runs.latest.id != "" {
		return c.runs.latest
	}
	settings, _ := config.Load(c.Dirs, project(folders)) // a workspace tool says what is wrong with them
	return run{agent: cmp.Or(agentName(settings.Agent), agentName(filepath.Base(project(folders))), "perch-connect"), id: c.runs.ownID}
}

// agentName makes of any text a name that a header can carry and Perch
// takes, or "". A project must not be able to choose one that escapes the record.
func agentName(name string) string {
	if name == "." {
		return ""
	}
	return strings.TrimSpace(text.FirstChars(strings.Join(strings.FieldsFunc(name, unicode.IsControl), " "), fleet.MaxName))
}

// adopt makes the run that the model has registered the one of later calls.
func (r *runs) adopt(agentID string, on run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registered[agentID], r.latest = on, on
}

// ofReport returns the run for a report that names an agent but may name no run.
func (r *runs) ofReport(agentID string) run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.registered[agentID]
}

// named returns the run that the arguments of call_mcp_tool name, as the gateway would take them.
func (c caller) named(ctx context.Context, args mcp.Object) (run, error) {
	on := c.on
	if id := args.Text("agent_id"); id != "" && !on.given {
		on = c.runs.ofReport(id)
		if on.agent == "" {
			agent, err := ask[v1.Agent](ctx, c.connector, on, http.MethodGet, "/agents/"+url.PathEscape(id), nil)
			if err != nil {
				return on, err
			}
			on.agent = agent.Name
		}
	}
	if !on.given {
		on.id = cmp.Or(args.Text("run_id"), on.id)
	}
	return on, nil
}

// used notes that a call is recorded on a run.
func (r *runs) used(on run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if on.id == r.ownID {
		r.ownAgents[on.agent] = true
	}
}

// endOwnRuns completes what the connector itself began, which would otherwise go silent.
func (c *connector) endOwnRuns() {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	for agent := range c.runs.ownAgents {
		on, last := run{agent: agent, id: c.runs.ownID}, v1.Report{Kind: fleet.KindStatus, State: fleet.Completed, Message: "Session ended"}
		last.End = true
		if c.signal(ctx, on).StopInForce {
			last.State = fleet.Stopped
		}
		if err := c.report(ctx, on, last); err != nil {
			c.Log.Warn("the session's end was not reported", "err", err)
		}
	}
}

// signal asks whether a run is stopped. It is zero if Perch does not say.
func (c *connector) signal(ctx context.Context, on run) v1.Signal {
	signal, _ := ask[v1.Signal](ctx, c, on, http.MethodGet, "/stop-signal?"+url.Values{"agent": {on.agent}, "run_id": {on.id}}.Encode(), nil)
	return signal
}

func (c *connector) report(ctx context.Context, on run, r v1.Report) error {
	perch, err := c.perch.client(ctx, false)
	if err == nil {
		r.Agent, r.RunID, r.IdempotencyKey = on.agent, on.id, rand.Text()
		_, err = perch.Report(ctx, r)
	}
	return err
}

// ask makes one request to Perch's REST API for a run. It starts no
// daemon, but finds one that has come back on another port.
func ask[T any](ctx context.Context, c *connector, on run, method, path string, body any) (reply T, err error) {
	for range 2 {
		var perch *client.Client
		if perch, err = c.perch.client(ctx, false); err != nil {
			break
		}
		once := *perch
		once.NoRetry = true
		brief, cancel := context.WithTimeout(ctx, askTimeout)
		reply, err = client.Do[T](brief, &once, client.Request{Method: method, Path: path, Body: body, Header: c.perch.header(on, mcp.Message{})})
		late := brief.Err() != nil
		cancel()
		if late || !c.perch.unsent(err) {
			break
		}
	}
	return reply, err
}

// askOrStart is ask for what cannot go on without Perch, and so starts a local one that has ended.
func askOrStart[T any](ctx context.Context, c *connector, on run, method, path string, body any) (reply T, err error) {
	if reply, err = ask[T](ctx, c, on, method, path, body); errors.Is(err, config.ErrNoDaemon) {
		if _, err = c.perch.client(ctx, true); err == nil {
			return ask[T](ctx, c, on, method, path, body)
		}
	}
	return reply, err
}

// errNoAnswer means that Perch did not answer, and that no stop was in force when it last did.
var errNoAnswer = errors.New("the call was not made, as Perch must allow each call of another server")

// admit asks Perch to authorize a local call.
func (c *connector) admit(ctx context.Context, on run, tool gateway.LocalTool) error {
	request := askOrStart[gateway.Admission]
	if tool.Server == "" {
		request = ask[gateway.Admission]
	}
	admission, err := request(ctx, c, on, http.MethodPost, "/gateway/admit", tool)
	c.runs.mu.Lock()
	defer c.runs.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case retry.Passing(err) && c.runs.stops[on.key()] != "":
		return fault.Forbidden("%s", c.runs.stops[on.key()])
	case retry.Passing(err):
		c.Log.Warn("Perch does not answer", "err", err)
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	case err != nil:
		return err
	case admission.Allowed:
		delete(c.runs.stops, on.key())
		return nil
	case tool.Server == "": // only a stop refuses the connector's own tools
		c.runs.stops[on.key()] = admission.Reason
	}
	return fault.Forbidden("%s", admission.Reason)
}

// record puts a call on a run. A failure to do so never fails the call.
func (c *connector) record(ctx context.Context, on run, call gateway.LocalCall) {
	if _, err := ask[rest.Recorded](context.WithoutCancel(ctx), c, on, http.MethodPost, "/gateway/calls", call); err != nil {
		c.Log.Warn("a call was not recorded", "tool", call.Tool, "err", err)
		return
	}
	c.runs.used(on)
}
