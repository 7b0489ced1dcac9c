package connector

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"perch/localdev/client/retry"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/mcp"
)

// Perch decides whether a run is stopped. The connector asks it, and remembers
// the answers only for the times when Perch cannot be reached.

// hear remembers what Perch has said of a run's stop.
func (r *runs) hear(on run, signal v1.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if signal.StopInForce {
		r.stops[on.key()] = signal
	} else {
		delete(r.stops, on.key())
	}
}

// hearReceipt is hear for the result of a report, or of check_stop_signal.
func (r *runs) hearReceipt(on run, result mcp.Object) {
	var signal v1.Signal
	if json.Unmarshal(result["structuredContent"], &signal) == nil && signal.RunID != "" && signal.RunID == on.id {
		r.hear(on, signal)
	}
}

func (r *runs) lastHeard(on run) v1.Signal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stops[on.key()]
}

// signal asks whether a run is stopped. If Perch does not say, it is what Perch last said.
func (c *connector) signal(ctx context.Context, on run) v1.Signal {
	if on.id == "" {
		return v1.Signal{}
	}
	signal, err := ask[v1.Signal](ctx, c, on, http.MethodGet, v1.StopSignalPath(on.agent, on.id), nil)
	if err != nil {
		return c.runs.lastHeard(on)
	}
	c.runs.hear(on, signal)
	return signal
}

// errNoAnswer means that Perch did not answer, and that no stop was in force when it last did.
var errNoAnswer = errors.New("the call was not made, as Perch must allow each call of another server")

// admit asks Perch to authorize a local request that no filter can hold.
func (c caller) admit(ctx context.Context, tool gateway.LocalTool) error {
	return refusalOf(c.admission(ctx, gateway.LocalRequest{LocalTool: tool}))
}

// refusalOf is nil if Perch has allowed a call.
func refusalOf(admission gateway.Admission, err error) error {
	switch {
	case err != nil || admission.Allowed:
		return err
	case admission.Hold != nil:
		return heldError{Hold: *admission.Hold, reason: admission.Reason}
	}
	return fault.Forbidden("%s", admission.Reason)
}

// admission is what Perch says of a local call.
func (c caller) admission(ctx context.Context, tool gateway.LocalRequest) (gateway.Admission, error) {
	request := askOrStart[gateway.Admission]
	if tool.Server == "" {
		request = ask[gateway.Admission]
	}
	on, path := cmp.Or(c.sessionRun, c.on), "/gateway/admit"
	named := c.arguments != (fleet.Target{})
	if named {
		path += "?" + url.Values{"agent_id": {c.arguments.AgentID}, "run_id": {c.arguments.RunID}}.Encode()
	}
	admission, err := request(ctx, c.connector, on, http.MethodPost, path, tool)
	switch last := c.runs.lastHeard(on); {
	case ctx.Err() != nil:
		return gateway.Admission{}, ctx.Err()
	case retry.Passing(err) && last.StopInForce:
		return gateway.Admission{}, fault.Forbidden("Perch does not answer, and this run was stopped when it last did: %s", last.Reason)
	case retry.Passing(err):
		c.Log.Warn("Perch does not answer", "err", err)
		return gateway.Admission{}, fmt.Errorf("%w: %w", errNoAnswer, err)
	case err != nil:
		return gateway.Admission{}, err
	case admission.Stopped:
		c.signal(ctx, on) // the stop may be that of the run which the arguments name
	default:
		c.runs.hear(on, v1.Signal{})
	}
	return admission, nil
}
