package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Alerts is the section for rules and the history of their deliveries.
func Alerts(alerts *alert.Service, agents *fleet.Service) Section {
	p := alertPages{alerts, agents}
	list, history := live(p.pulse, p.list), live(p.pulse, p.history)
	return Section{
		Nav: []NavLink{{Label: "Alerts", Path: "/alerts", Icon: "bell", Order: 50}},
		Routes: []Route{
			{Pattern: "GET /alerts", Need: access.View, Handle: list},
			{Pattern: "GET /alerts/history", Need: access.View, Handle: history},
			{Pattern: "POST /alerts/history/{id}/resend", Need: access.Manage, Handle: p.resend, Back: history},
			{Pattern: "GET /alerts/new", Need: access.Manage, Handle: p.form},
			{Pattern: "GET /alerts/{id}", Need: access.Manage, Handle: p.form},
			{Pattern: "POST /alerts", Need: access.Manage, Handle: p.create, Back: p.form},
			{Pattern: "POST /alerts/{id}", Need: access.Manage, Handle: p.update, Back: p.form},
			{Pattern: "POST /alerts/{id}/test", Need: access.Manage, Handle: p.test, Back: list},
			{Pattern: "POST /alerts/{id}/mute", Need: access.Manage, Handle: p.mute, Back: list},
			{Pattern: "POST /alerts/{id}/enabled", Need: access.Manage, Handle: p.enable, Back: list},
			{Pattern: "POST /alerts/{id}/secret", Need: access.Manage, Handle: p.rotate, Back: list},
			{Pattern: "POST /alerts/{id}/delete", Need: access.Manage, Handle: p.delete, Back: list},
		},
	}
}

type alertPages struct {
	alerts *alert.Service
	agents *fleet.Service
}

type alertsView struct {
	Rules   []alertRuleView
	History paging.Of[alertEntryView]
	// Secret is the signing secret just made, if any.
	Secret string
}

type alertRuleView struct {
	alert.Rule
	Scope    string
	MutedNow bool
}

// When says what the rule waits for.
func (v alertRuleView) When() string {
	switch r := v.Rule; {
	case r.Condition.Silence():
		return fmt.Sprintf("%s for %s", alertConditionLabel(r.Condition), plural(int64(r.SilenceMinutes), "minute"))
	case r.MinSeverity != "":
		return fmt.Sprintf("%s (%s or worse)", alertConditionLabel(r.Condition), r.MinSeverity)
	case r.AfterSeconds > 0:
		return fmt.Sprintf("%s for %s", alertConditionLabel(r.Condition), duration(time.Duration(r.AfterSeconds)*time.Second))
	case r.MaxCostUSD > 0:
		return fmt.Sprintf("%s of %s", alertConditionLabel(r.Condition), dollars(r.MaxCostUSD))
	case r.MaxTokens > 0:
		return fmt.Sprintf("%s of %s tokens", alertConditionLabel(r.Condition), compact(float64(r.MaxTokens)))
	}
	return alertConditionLabel(v.Condition)
}

// Where is as much of the target as may be shown.
func (v alertRuleView) Where() string {
	if v.Target.URL == "" {
		return v.Target.Recipient
	}
	return strings.TrimPrefix(strings.TrimSuffix(v.Target.URL, "/…"), "https://")
}

type alertEntryView struct {
	alert.Entry
	Label, Path string
	NextIn      time.Duration
}

// Troubled reports whether any attempt failed, which makes them worth showing.
func (v alertEntryView) Troubled() bool {
	return slices.ContainsFunc(v.Attempts, func(a alert.Attempt) bool { return a.Error != "" })
}

// pulse follows the newest alert. Repeats of an older one, and what another
// admin does to a rule, show within five minutes.
func (p alertPages) pulse(r *Request) (string, error) {
	newest, err := p.alerts.History(r.Context(), r.Workspace, false, paging.Request{Limit: 1})
	return table.Hash(string(table.Encode(newest.Rows)), table.Stamp(r.dashboard.Now().Truncate(5*time.Minute))), err
}

func anyPending(entries paging.Of[alertEntryView]) bool {
	return slices.ContainsFunc(entries.Rows, func(e alertEntryView) bool { return e.State == alert.Pending })
}

func (p alertPages) list(r *Request) (Page, error) { return p.listWith(r, "") }

func (p alertPages) listWith(r *Request, secret string) (Page, error) {
	rules, err := p.alerts.Rules(r.Context(), r.Workspace)
	if err != nil {
		return Page{}, err
	}
	view := alertsView{Secret: secret}
	for _, rule := range rules {
		shown, err := p.ruleView(r, rule)
		if err != nil {
			return Page{}, err
		}
		view.Rules = append(view.Rules, shown)
	}
	view.History, err = p.entries(r, false, paging.Request{Limit: 20})
	return Page{Template: "alerts", Title: "Alerts", Data: view, unsettled: anyPending(view.History)}, err
}

func (p alertPages) ruleView(r *Request, rule alert.Rule) (alertRuleView, error) {
	view := alertRuleView{Rule: rule, Scope: cmp.Or(rule.AgentPattern, "every agent"), MutedNow: rule.Muted(r.dashboard.Now())}
	if rule.AgentID == "" {
		return view, nil
	}
	agent, err := p.agents.Profile(r.Context(), r.Workspace, rule.AgentID)
	if view.Scope = agent.Name; fault.Is(err, fault.KindNotFound) {
		view.Scope, err = "an agent that was deleted", nil
	}
	return view, err
}

func (p alertPages) history(r *Request) (Page, error) {
	entries, err := p.entries(r, r.Field("state") == string(alert.Failed), r.Paging())
	return Page{Template: "alerts-history", Title: "Alert history", Data: entries, unsettled: anyPending(entries)}, err
}

func (p alertPages) entries(r *Request, givenUp bool, request paging.Request) (paging.Of[alertEntryView], error) {
	entries, err := p.alerts.History(r.Context(), r.Workspace, givenUp, request)
	return paging.Map(entries, func(e alert.Entry) alertEntryView {
		return alertEntryView{e, channel.Label(e.Alert.Condition), alert.PagePath(e.Alert), max(0, e.NextAttempt.Sub(r.dashboard.Now())).Round(time.Second)}
	}), err
}

func (p alertPages) resend(r *Request) (Reply, error) {
	if err := p.alerts.Resend(r.Context(), r.Principal, r.PathValue("id")); err != nil {
		return nil, err
	}
	return Redirect{To: "/alerts/history", Notice: "The alert is queued again."}, nil
}

func (p alertPages) test(r *Request) (Reply, error) {
	attempt, err := p.alerts.TestRule(r.Context(), r.Workspace, r.PathValue("id"))
	if err == nil && attempt.Error != "" {
		err = fault.Conflict("The test message failed: %s", attempt.Error)
	}
	return Redirect{To: "/alerts", Notice: "The channel accepted the test message."}, err
}

func (p alertPages) mute(r *Request) (Reply, error) {
	minutes, err := r.Int("minutes", 0)
	if err != nil {
		return nil, err
	}
	if minutes <= 0 {
		return p.change(r, alert.Fields{MutedUntil: new("")}, "unmuted")
	}
	until := r.dashboard.Now().Add(time.Duration(minutes) * time.Minute).Format(time.RFC3339)
	return p.change(r, alert.Fields{MutedUntil: &until}, "muted")
}

func (p alertPages) enable(r *Request) (Reply, error) {
	if r.Field("enabled") == "true" {
		return p.change(r, alert.Fields{Enabled: new(true)}, "enabled")
	}
	return p.change(r, alert.Fields{Enabled: new(false)}, "disabled")
}

func (p alertPages) change(r *Request, f alert.Fields, done string) (Reply, error) {
	_, err := p.alerts.UpdateRule(r.Context(), r.Principal, r.PathValue("id"), f)
	if err != nil {
		return nil, err
	}
	return Redirect{To: "/alerts", Notice: "The rule is " + done + "."}, nil
}

// rotate answers with the page itself: a redirect would have to carry the secret.
func (p alertPages) rotate(r *Request) (Reply, error) {
	_, secret, err := p.alerts.RotateSecret(r.Context(), r.Principal, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return p.listWith(r, secret)
}

func (p alertPages) delete(r *Request) (Reply, error) {
	_, err := p.alerts.DeleteRule(r.Context(), r.Principal, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return Redirect{To: "/alerts", Notice: "The rule is deleted."}, nil
}
