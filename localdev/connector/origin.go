package connector

import (
	"context"
	"encoding/json"

	"perch/localdev/coding"
	"perch/localdev/origin"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/mcp"
)

// This file tells Perch where the runs execute that no hook or wrapper speaks for.

func (c caller) origin() v1.Origin {
	from := origin.Of(project(c.folders), c.Dirs.Home).Origin
	from.Client = origin.Name(coding.ProgramOf(c.perch.introduced()))
	return from
}

// used notes that a call is recorded on the caller's run.
func (c caller) used(ctx context.Context) {
	c.runs.used(c.on)
	c.tellOrigin(context.WithoutCancel(ctx))
}

// tellOrigin reports the origin of the caller's run, unless Perch has it. It must
// precede whatever may ask a person, as the alert is made when the question opens.
func (c caller) tellOrigin(ctx context.Context) {
	if c.on.given || c.on.id == "" || c.runs.hasOrigin(c.on) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := c.report(ctx, c.on, v1.Report{Kind: fleet.KindHeartbeat, Origin: c.origin()}); err != nil {
		c.Log.Warn("the run's origin was not reported", "err", err)
		return
	}
	c.runs.toldOrigin(c.on)
}

// mayAskOnOwnRun reports whether a call that Perch runs can put a question to a person on the caller's run.
func (c caller) mayAskOnOwnRun(m mcp.Message) bool {
	name, args := m.Params.Text("name"), m.Params.Object("arguments")
	if name != "ask_person" && name != "call_mcp_tool" {
		_, own := ownTool(name)
		return !own
	}
	agentID, runID := args.Text("agent_id"), args.Text("run_id")
	return (agentID == "" || c.runs.ofReport(agentID) == c.on) && (runID == "" || runID == c.on.id)
}

// withOrigin adds to the arguments of a model's report whatever of the origin they leave out.
func (c caller) withOrigin(args mcp.Object) mcp.Object {
	var fields mcp.Object
	_ = json.Unmarshal(mcp.Encode(c.origin()), &fields) // it was just encoded
	for name, value := range fields {
		if args[name] == nil {
			args = args.With(name, value)
		}
	}
	return args
}
