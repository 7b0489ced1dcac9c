// Package fleetpages is the dashboard's section about agents: the overview, each
// agent and run, activity, errors, charts, usage and first use.
package fleetpages

import (
	"embed"
	"html/template"
	"net/url"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/ask"
	"perch/shared/base/urlpath"
	"perch/shared/fleet"
	"perch/shared/knowledge/fixes"
	"perch/shared/sealing"
	"perch/shared/spend"
	"perch/shared/trace"
	"perch/web/frame"
)

type pages struct {
	fleet   *fleet.Service
	fixes   *fixes.Service
	traces  *trace.Service
	access  *access.Service
	spend   *spend.Service
	alerts  *alert.Service
	secrets sealing.Service
}

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(agents *fleet.Service, known *fixes.Service, traces *trace.Service, keys *access.Service, reports *spend.Service, alerts *alert.Service, secrets sealing.Service) frame.Section {
	p := pages{fleet: agents, fixes: known, traces: traces, access: keys, spend: reports, alerts: alerts, secrets: secrets}
	show := func(path string, page func(*frame.Request) (frame.Page, error)) frame.Route {
		return frame.Route{Pattern: "GET " + path, Need: access.View, Handle: frame.Live(p.version, page)}
	}
	control := func(path string, handle frame.Handler, page func(*frame.Request) (frame.Page, error)) frame.Route {
		return frame.Route{Pattern: "POST " + path, Need: access.Manage, Handle: handle, Back: frame.Live(p.version, page)}
	}
	// The fleet decides which runs a member may change.
	runControl := func(path string, handle frame.Handler) frame.Route {
		return frame.Route{Pattern: "POST " + path, Need: access.Act, Handle: handle, Back: frame.Live(p.version, p.agentOrRun)}
	}
	return frame.Section{
		Templates: templates,
		Funcs: template.FuncMap{
			"ms":         milliseconds,
			"agentURL":   agentURL,
			"answerURL":  answerURL,
			"runURL":     runURL,
			"runLabel":   fleet.RunLabel,
			"runFacts":   runFacts,
			"lastWords":  lastWords,
			"healthLook": healthLook,
			"runLook":    runLook,
			"stopResult": stopResult,
			"eventLook":  eventLook,
			"callTime":   callTime,
			"metadata":   metadataFacts,
			"failRate":   failureRate,
			"sparkline":  newSparkline,
			"kindIcon":   kindIcon,
			"payload":    payload,
			"seconds":    formatSeconds,
		},
		Nav: []frame.NavLink{
			{Label: "Overview", Path: "/", Icon: "grid", Order: 10},
			{Label: "Activity", Path: "/activity", Icon: "activity", Order: 20},
			{Label: "Errors", Path: "/errors", Icon: "warning", Order: 30},
			{Label: "Charts", Path: "/charts", Icon: "chart", Order: 40},
			{Label: "Usage", Path: "/usage", Icon: "coin", Order: 45},
		},
		Routes: []frame.Route{
			{Pattern: "GET /{$}", Need: access.View, Handle: p.liveOverview},
			show("/agents/{id}", p.agent),
			show("/agents/{id}/run", p.run),
			{Pattern: "GET /agents/{id}/runs/{run...}", Need: access.View, Handle: runInPath},
			runControl("/agents/{id}/dismiss", p.dismiss),
			runControl("/agents/{id}/stop", p.stop),
			runControl("/agents/{id}/cancel-stop", p.cancelStop),
			runControl("/agents/{id}/set-status", p.setStatus),
			runControl("/agents/{id}/messages", p.sendMessage),
			control("/agents/{id}/expect", p.expect, p.agent),
			control("/agents/{id}/delete", p.deleteAgent, p.agent),
			show("/activity", p.activity),
			show("/errors", p.errorList),
			show("/errors/{fingerprint}", p.errorGroup),
			{Pattern: "POST /errors/{fingerprint}/resolve", Need: access.Act, Handle: p.resolve, Back: frame.Live(p.version, p.errorGroup)},
			{Pattern: "POST /errors/{fingerprint}/fix", Need: access.Act, Handle: p.saveFix, Back: frame.Live(p.version, p.errorGroup)},
			{Pattern: "POST /errors/{fingerprint}/reopen", Need: access.Act, Handle: p.reopen, Back: frame.Live(p.version, p.errorGroup)},
			show("/charts", p.charts),
			// A report reads whole months, which is too much to do at each of the fleet's changes.
			{Pattern: "GET /usage", Need: access.View, Handle: frame.Live(frame.EachMinute, p.usage)},
			{Pattern: "GET /usage.csv", Need: access.View, Handle: p.usageCSV},
			{Pattern: "GET /setup", Need: access.View, Handle: p.setup},
			{Pattern: "POST /setup", Need: access.Act, Handle: p.setupKey, Back: p.setup},
			{Pattern: "GET /setup/arrival", Need: access.View, Handle: p.arrival},
		},
		Finders: []frame.Finder{
			{Label: "Agents", Find: p.findAgents},
			{Label: "Runs", Find: p.findRuns},
			{Label: "Errors", Find: p.findErrors},
		},
	}
}

func (p pages) version(r *frame.Request) (string, error) {
	return p.fleet.Version(r.Context(), r.Workspace)
}

// runInPath leads from the address that alerts give for a run to its page.
func runInPath(r *frame.Request) (frame.Reply, error) {
	return frame.Redirect{To: runURL(r.PathValue("id"), r.PathValue("run"))}, nil
}

func agentURL(agentID string) string { return "/agents/" + urlpath.Segment(agentID) }

// runURL has the run in its query, because a caller's id may be "a/b" or "..".
// With no run it is the agent's address.
func runURL(agentID, runID string) string {
	if runID == "" {
		return agentURL(agentID)
	}
	return agentURL(agentID) + "/run?run_id=" + url.QueryEscape(runID)
}

// answerURL lists the open questions of a run, as far as the reader may see them.
func answerURL(run fleet.RunView) string {
	return ask.InboxPath + "?" + url.Values{"list": {"all"}, "agent_id": {run.AgentID}, "run_id": {run.ID}}.Encode()
}
