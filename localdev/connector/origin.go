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

// used notes that a call is recorded on the caller's run. The first time, it tells the run's origin.
func (c caller) used(ctx context.Context) {
	if first := c.runs.used(c.on); !first || c.on.given || c.on.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
	defer cancel()
	if err := c.report(ctx, c.on, v1.Report{Kind: fleet.KindHeartbeat, Origin: c.origin()}); err != nil {
		c.Log.Warn("the run's origin was not reported", "err", err)
	}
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
