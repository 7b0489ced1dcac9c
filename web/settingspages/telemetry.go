package settingspages

import (
	"perch/shared/access"
	"perch/shared/trace"
	"perch/web/frame"
)

const telemetryPath = "/settings/telemetry"

type telemetryPages struct{ traces *trace.Service }

func telemetryRoutes(traces *trace.Service) []frame.Route {
	p := telemetryPages{traces}
	return []frame.Route{
		{Pattern: "GET /settings/telemetry", Need: access.Manage, Handle: p.show},
		{Pattern: "POST /settings/telemetry", Need: access.Manage, Handle: p.save, Back: p.show},
	}
}

func (p telemetryPages) show(r *frame.Request) (frame.Reply, error) {
	settings, err := p.traces.Settings(r.Context(), r.Workspace)
	return frame.Page{Template: "telemetry", Title: "Telemetry", Data: settings}, err
}

func (p telemetryPages) save(r *frame.Request) (frame.Reply, error) {
	settings := trace.Settings{KeepContent: r.Field("keep_content") != ""}
	notice := "Content is no longer kept. What is stored stays until its run is deleted."
	if settings.KeepContent {
		notice = "Content is kept for the spans that arrive from now on."
	}
	return frame.Redirect{To: telemetryPath, Notice: notice}, p.traces.Configure(r.Context(), r.Principal, settings)
}
