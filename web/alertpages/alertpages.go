// Package alertpages is the dashboard's section for alert rules and their history.
package alertpages

import (
	"cmp"
	"embed"
	"html/template"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/delivery"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/web/frame"
)

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(alerts *alert.Service, agents *fleet.Service, people *access.Service) frame.Section {
	p := pages{alerts: alerts, agents: agents, people: people}
	list, history := frame.Live(p.version, p.list), frame.Live(p.version, p.history)
	return frame.Section{
		Templates: templates,
		Funcs:     template.FuncMap{"condition": conditionLabel},
		Nav:       []frame.NavLink{{Label: "Alerts", Path: "/alerts", Icon: "bell", Order: 50}},
		Routes: []frame.Route{
			{Pattern: "GET /alerts", Need: access.View, Handle: list},
			{Pattern: "GET /alerts/history", Need: access.View, Handle: history},
			{Pattern: "POST /alerts/history/{id}/resend", Need: access.Act, Handle: p.resend, Back: history},
			{Pattern: "GET /alerts/new", Need: access.Act, Handle: p.form},
			{Pattern: "GET /alerts/{id}", Need: access.Act, Handle: p.form},
			{Pattern: "POST /alerts", Need: access.Act, Handle: p.create, Back: p.form},
			{Pattern: "POST /alerts/{id}", Need: access.Act, Handle: p.update, Back: p.form},
			{Pattern: "POST /alerts/{id}/test", Need: access.Act, Handle: p.test, Back: list},
			{Pattern: "POST /alerts/{id}/mute", Need: access.Act, Handle: p.mute, Back: list},
			{Pattern: "POST /alerts/{id}/enabled", Need: access.Act, Handle: p.enable, Back: list},
			{Pattern: "POST /alerts/{id}/secret", Need: access.Act, Handle: p.rotate, Back: list},
			{Pattern: "POST /alerts/{id}/delete", Need: access.Act, Handle: p.delete, Back: list},
		},
	}
}

type pages struct {
	alerts *alert.Service
	agents *fleet.Service
	people *access.Service
}

const deletedAgent = "a deleted agent"

type listView struct {
	Rules   []ruleView
	History paging.Of[entryView]
	// Secret is the signing secret just made, if any.
	Secret string
}

type ruleView struct {
	alert.Rule
	// Changeable is set if the reader may edit the rule.
	Changeable bool
}

// Scope names the agents that the rule covers.
func (v ruleView) Scope() string {
	if v.AgentDeleted {
		return deletedAgent
	}
	return cmp.Or(v.AgentName, v.AgentPattern, "every agent")
}

// After is how long a run has to wait before the rule fires.
func (v ruleView) After() time.Duration { return time.Duration(v.AfterSeconds) * time.Second }

// Where is as much of the target as may be shown.
func (v ruleView) Where() string {
	if v.Target.URL == "" {
		return v.Target.Recipient
	}
	return strings.TrimPrefix(strings.TrimSuffix(v.Target.URL, "/…"), "https://")
}

type entryView struct {
	delivery.Entry
	Label, Path string
	NextIn      time.Duration
}

// HadFailures reports whether any attempt failed, which makes them worth showing.
func (v entryView) HadFailures() bool {
	return slices.ContainsFunc(v.Attempts, func(a delivery.Attempt) bool { return a.Error != "" })
}

// version follows the newest alert. Repeats of an older one, and what another
// admin does to a rule, show within five minutes.
func (p pages) version(r *frame.Request) (string, error) {
	newest, err := p.alerts.Deliveries.History(r.Context(), r.Principal, false, paging.Request{Limit: 1})
	return table.Hash(string(table.Encode(newest.Rows)), table.Stamp(r.Now().Truncate(5*time.Minute))), err
}

func anyPending(entries paging.Of[entryView]) bool {
	return slices.ContainsFunc(entries.Rows, func(e entryView) bool { return e.State == delivery.Pending && !e.Held })
}

func (p pages) list(r *frame.Request) (frame.Page, error) { return p.listWith(r, "") }

func (p pages) listWith(r *frame.Request, secret string) (frame.Page, error) {
	rules, err := p.alerts.Rules(r.Context(), r.Principal)
	if err != nil {
		return frame.Page{}, err
	}
	view := listView{Secret: secret}
	for _, rule := range rules {
		view.Rules = append(view.Rules, ruleView{Rule: rule, Changeable: rule.ChangeableBy(r.Principal)})
	}
	view.History, err = p.entries(r, false, paging.Request{Limit: 20})
	return frame.Page{Template: "alerts", Title: "Alerts", Data: view, Changing: anyPending(view.History)}, err
}

func (p pages) history(r *frame.Request) (frame.Page, error) {
	entries, err := p.entries(r, r.Field("state") == string(delivery.Failed), r.Paging())
	return frame.Page{Template: "alerts-history", Title: "Alert history", Data: entries, Changing: anyPending(entries)}, err
}

func (p pages) entries(r *frame.Request, onlyFailed bool, request paging.Request) (paging.Of[entryView], error) {
	entries, err := p.alerts.Deliveries.History(r.Context(), r.Principal, onlyFailed, request)
	return paging.Map(entries, func(e delivery.Entry) entryView {
		nextIn := max(0, e.NextAttempt.Sub(r.Now())).Round(time.Second)
		return entryView{Entry: e, Label: e.Alert.Label(), Path: delivery.PagePath(e.Alert), NextIn: nextIn}
	}), err
}

func (p pages) resend(r *frame.Request) (frame.Reply, error) {
	err := p.alerts.Deliveries.Resend(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: "/alerts/history", Notice: "Alert queued again."}, err
}

func (p pages) test(r *frame.Request) (frame.Reply, error) {
	attempt, err := p.alerts.TestRule(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: "/alerts", Notice: "The channel accepted the test message."}, testFailure(attempt, err)
}

func testFailure(attempt delivery.Attempt, err error) error {
	if err == nil && attempt.Error != "" {
		return fault.Conflict("The test message failed: %s", attempt.Error)
	}
	return err
}

func (p pages) mute(r *frame.Request) (frame.Reply, error) {
	minutes, err := r.Int("minutes", 0)
	if err != nil {
		return nil, err
	}
	if minutes <= 0 {
		return p.change(r, alert.Fields{MutedUntil: new("")}, "unmuted")
	}
	until := r.Now().Add(time.Duration(minutes) * time.Minute).Format(time.RFC3339)
	return p.change(r, alert.Fields{MutedUntil: &until}, "muted")
}

func (p pages) enable(r *frame.Request) (frame.Reply, error) {
	if r.Field("enabled") == "true" {
		return p.change(r, alert.Fields{Enabled: new(true)}, "enabled")
	}
	return p.change(r, alert.Fields{Enabled: new(false)}, "disabled")
}

func (p pages) change(r *frame.Request, f alert.Fields, done string) (frame.Reply, error) {
	_, err := p.alerts.UpdateRule(r.Context(), r.Principal, r.PathValue("id"), f)
	return frame.Redirect{To: "/alerts", Notice: "Rule " + done + "."}, err
}

// rotate answers with the page itself: a redirect would have to carry the secret.
func (p pages) rotate(r *frame.Request) (frame.Reply, error) {
	_, secret, err := p.alerts.RotateSecret(r.Context(), r.Principal, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return p.listWith(r, secret)
}

func (p pages) delete(r *frame.Request) (frame.Reply, error) {
	_, err := p.alerts.DeleteRule(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: "/alerts", Notice: "Rule deleted."}, err
}
