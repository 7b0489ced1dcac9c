// Package fleetpages is the dashboard's section about agents: the overview, each
// agent and run, activity, errors, charts, usage and first use.
package fleetpages

import (
	"embed"
	"html/template"
	"net/url"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/web/frame"
)

type pages struct {
	fleet  *fleet.Service
	access *access.Service
}

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(agents *fleet.Service, keys *access.Service) frame.Section {
	p := pages{fleet: agents, access: keys}
	show := func(path string, page func(*frame.Request) (frame.Page, error)) frame.Route {
		return frame.Route{Pattern: "GET " + path, Need: access.View, Handle: frame.Live(p.pulse, page)}
	}
	control := func(path string, handle frame.Handler, back func(*frame.Request) (frame.Page, error)) frame.Route {
		return frame.Route{Pattern: "POST " + path, Need: access.Manage, Handle: handle, Back: frame.Live(p.pulse, back)}
	}
	return frame.Section{
		Templates: templates,
		Funcs: template.FuncMap{
			"ms":         milliseconds,
			"agentURL":   agentURL,
			"runURL":     runURL,
			"healthLook": healthLook,
			"eventLook":  eventLook,
			"callTime":   callTime,
			"metadata":   metadataFacts,
			"failRate":   failureRate,
			"sparkline":  newSparkline,
		},
		Nav: []frame.NavLink{
			{Label: "Overview", Path: "/", Icon: "grid", Order: 10},
			{Label: "Activity", Path: "/activity", Icon: "activity", Order: 20},
			{Label: "Errors", Path: "/errors", Icon: "warning", Order: 30},
			{Label: "Charts", Path: "/charts", Icon: "chart", Order: 40},
			{Label: "Usage", Path: "/usage", Icon: "coin", Order: 45},
		},
		Routes: []frame.Route{
			show("/{$}", p.overview),
			show("/agents/{id}", p.agent),
			show("/agents/{id}/run", p.run),
			{Pattern: "GET /agents/{id}/runs/{run...}", Need: access.View, Handle: runInPath},
			control("/agents/{id}/stop", p.stop, p.agentOrRun),
			control("/agents/{id}/cancel-stop", p.cancelStop, p.agentOrRun),
			control("/agents/{id}/set-status", p.setStatus, p.agentOrRun),
			control("/agents/{id}/expect", p.expect, p.agent),
			control("/agents/{id}/delete", p.deleteAgent, p.agent),
			show("/activity", p.activity),
			show("/errors", p.errorList),
			show("/errors/{fingerprint}", p.errorGroup),
			control("/errors/{fingerprint}/resolve", p.resolve, p.errorGroup),
			control("/errors/{fingerprint}/reopen", p.reopen, p.errorGroup),
			show("/charts", p.charts),
			show("/usage", p.usage),
			{Pattern: "GET /setup", Need: access.View, Handle: p.setup},
			{Pattern: "POST /setup", Need: access.Manage, Handle: p.setupKey, Back: p.setup},
			{Pattern: "GET /setup/arrival", Need: access.View, Handle: p.arrival},
		},
		Finders: []frame.Finder{
			{Label: "Agents", Order: 10, Find: p.findAgents},
			{Label: "Errors", Order: 20, Find: p.findErrors},
		},
	}
}

func (p pages) pulse(r *frame.Request) (string, error) {
	return p.fleet.Pulse(r.Context(), r.Workspace)
}

// runInPath leads from the address that alerts give for a run to its page.
func runInPath(r *frame.Request) (frame.Reply, error) {
	return frame.Redirect{To: runURL(r.PathValue("id"), r.PathValue("run"))}, nil
}

func agentURL(agentID string) string { return "/agents/" + url.PathEscape(agentID) }

// runURL has the run in its query, because a caller's id may be "a/b" or "..".
// With no run it is the agent's address.
func runURL(agentID, runID string) string {
	if runID == "" {
		return agentURL(agentID)
	}
	return agentURL(agentID) + "/run?run_id=" + url.QueryEscape(runID)
}

// look is how a health or an event is drawn. Each has a word and a shape
// beside its colour.
type look struct {
	Word, Tone, Icon string
}

var healthLooks = map[fleet.Health]look{
	fleet.Failed:  {"failed", "bad", "cross"},
	fleet.Looping: {"looping", "odd", "loop"},
	fleet.Silent:  {"silent", "warn", "clock"},
	fleet.Waiting: {"waiting", "info", "pause"},
	fleet.Working: {"working", "ok", "dot"},
	fleet.Done:    {"done", "plain", "check"},
}

func healthLook(h fleet.Health) look { return healthLooks[h] }

func eventLook(e fleet.Event) look {
	switch {
	case e.Kind == fleet.KindError && e.Severity == fleet.SeverityWarning, e.State == fleet.Warning:
		return look{"warning", "warn", "warning"}
	case e.Kind == fleet.KindError:
		return look{string(e.Severity), "bad", "cross"}
	case e.Kind == fleet.KindUsage:
		return look{"usage", "plain", "coin"}
	case e.Call.Refused:
		return look{"refused", "warn", "stop"}
	case e.Kind == fleet.KindToolCall && e.Call.Status != fleet.CallSuccess:
		return look{"tool " + string(e.Call.Status), "bad", "terminal"}
	case e.Kind == fleet.KindToolCall:
		return look{"tool", "plain", "terminal"}
	case e.State == fleet.Stopping || e.State == fleet.Stopped:
		return look{string(e.State), "warn", "stop"}
	}
	shown := healthLook(e.State.Health())
	shown.Word = string(e.State)
	return shown
}
