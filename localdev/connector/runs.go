package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/config"
	"perch/shared/api/lambdahttp"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/urlpath"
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
	// leavesMessages is set where hooks show the run's messages, or where no model reads the replies to its reports.
	leavesMessages bool
}

// key is the same for all calls of a run.
func (r run) key() run { return run{agent: r.agent, id: r.id} }

// runs is what the connector remembers of the runs that it has acted for.
type runs struct {
	mu sync.Mutex
	// ownID is the run of calls that nothing else claims.
	ownID string
	// called has the runs on which a call is recorded, and located those whose origin Perch has been told.
	called, located map[run]bool
	// registered holds the model's runs by agent id, and latest the last of them.
	registered map[string]run
	latest     run
	// stops holds each stop that was in force when Perch last spoke of its run.
	stops map[run]v1.Signal
}

func newRuns() *runs {
	return &runs{ownID: fleet.NewRunID(), called: map[run]bool{}, located: map[run]bool{}, registered: map[string]run{}, stops: map[run]v1.Signal{}}
}

// runOf finds the run of a request from the client.
func (c *connector) runOf(m mcp.Message, folders []string) run {
	from := coding.CallerOf(coding.Input{Fields: coding.Fields(m.Params.Object("_meta")), Getenv: c.Getenv})
	joined, ok := c.hooks.Join(hook.Call{
		Tool: m.Params.Text("name"), Arguments: m.Params["arguments"], ToolUseID: from.CallID, SessionID: from.Session, Dir: project(folders),
	})
	if ok {
		return run{agent: joined.Agent, id: joined.RunID, given: true, parent: joined.ParentSpanID, leavesMessages: joined.ShowsMessages}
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
	return run{agent: cmp.Or(settings.Place(c.Dirs, project(folders)).Agent, "perch-connect"), id: c.runs.ownID}
}

// adopt makes the run that the model has registered the one of later calls.
func (r *runs) adopt(agentID string, on run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registered[agentID], r.latest = on, on
}

// registeredAs returns the run that the model last registered under a name, or the zero run.
func (r *runs) registeredAs(name string) run {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, on := range r.registered {
		if strings.TrimSpace(on.agent) == strings.TrimSpace(name) {
			return on
		}
	}
	return run{}
}

// follow moves an agent's later calls to the run that the model now reports under.
func (r *runs) follow(agentID, runID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.registered[agentID]
	r.registered[agentID] = run{agent: was.agent, id: runID}
	if r.latest == was {
		r.latest = r.registered[agentID]
	}
}

// ofReport returns the run for a report that names an agent but may name no run.
func (r *runs) ofReport(agentID string) run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.registered[agentID]
}

// named returns the caller on the run that the arguments of call_mcp_tool name,
// as the gateway would take them. A stop of the run that it was on still binds it.
func (c caller) named(ctx context.Context, args mcp.Object) (caller, error) {
	was := c.on
	c.arguments = fleet.Target{AgentID: args.Text("agent_id"), RunID: args.Text("run_id")}
	if was.given {
		return c, nil
	}
	if id := c.arguments.AgentID; id != "" {
		c.on = c.runs.ofReport(id)
		if c.on.agent == "" {
			agent, err := ask[v1.Agent](ctx, c.connector, c.on, http.MethodGet, "/agents/"+urlpath.Segment(id), nil)
			if err != nil {
				return c, err
			}
			c.on.agent = agent.Name
		}
	}
	c.on.id = cmp.Or(c.arguments.RunID, c.on.id)
	if c.arguments.AgentID != "" {
		c.arguments.RunID = c.on.id
	}
	c.sessionRun = was
	return c, nil
}

// used notes that a call is recorded on a run.
func (r *runs) used(on run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.called[on.key()] = true
}

// toldOrigin notes that a run's origin was reported. That may have begun the run, so it counts as a use.
func (r *runs) toldOrigin(on run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.called[on.key()], r.located[on.key()] = true, true
}

func (r *runs) hasOrigin(on run) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.located[on.key()]
}

// endOwnRuns completes what the connector itself began, which would otherwise go silent.
func (c *connector) endOwnRuns() {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	ending := c.abandonedRuns(ctx)
	for on := range c.runs.called {
		if on.id == c.runs.ownID {
			ending = append(ending, on)
		}
	}
	for _, on := range ending {
		last := v1.Report{Kind: fleet.KindStatus, State: fleet.Completed, Message: "Session ended"}
		last.End = true
		if c.signal(ctx, on).StopInForce {
			last.State = fleet.Stopped
		}
		if err := c.report(ctx, on, last); err != nil {
			c.Log.Warn("the session's end was not reported", "err", err)
		}
	}
}

// abandonedRuns lists the runs that a coding client's model registered and left under way. They end with
// its session. Another program's may go on without the connector, or have crashed, which silence then shows.
func (c *connector) abandonedRuns(ctx context.Context) (abandoned []run) {
	if !coding.IsHandshake(c.perch.introduced()) {
		return nil
	}
	for agentID, on := range c.runs.registered {
		recent, _ := ask[[]v1.Run](ctx, c, on, http.MethodGet, "/agents/"+urlpath.Segment(agentID)+"/runs", nil) // without Perch, no end could be reported
		underWay := func(r v1.Run) bool { return r.RunID == on.id && r.EndedAt == nil && r.Health != fleet.Failed }
		if on.id != c.runs.ownID && slices.ContainsFunc(recent, underWay) {
			abandoned = append(abandoned, on)
		}
	}
	return abandoned
}

func (c *connector) report(ctx context.Context, on run, r v1.Report) error {
	perch, err := c.perch.client(ctx, false)
	if err == nil {
		r.Agent, r.RunID, r.IdempotencyKey = on.agent, on.id, rand.Text()
		r.LeaveMessages = true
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
		brief, cancel := context.WithTimeout(ctx, timeoutFor(body))
		reply, err = client.Do[T](brief, &once, client.Request{Method: method, Path: path, Body: body, Header: c.perch.header(on, mcp.Message{})})
		late := brief.Err() != nil
		cancel()
		if late || !c.perch.unsent(err) {
			break
		}
	}
	return reply, err
}

// timeoutFor gives a held call, which waits in Perch and may be large, all the time that a request has there.
func timeoutFor(body any) time.Duration {
	if request, admits := body.(gateway.LocalRequest); admits && request.Held != nil {
		return lambdahttp.Timeout
	}
	return askTimeout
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

// record puts a call on the caller's run. A failure to do so never fails the call.
func (c caller) record(ctx context.Context, call gateway.LocalCall) {
	if _, err := ask[rest.Recorded](context.WithoutCancel(ctx), c.connector, c.on, http.MethodPost, "/gateway/calls", call); err != nil {
		c.Log.Warn("a call was not recorded", "tool", call.Tool, "err", err)
		return
	}
	c.used(ctx)
}
