package alertpages

import (
	"cmp"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/base/fault"
	"perch/shared/base/urlpath"
	"perch/shared/fleet"
	"perch/web/frame"
)

// agentsOffered bounds the list of agents in the form. A pattern reaches the rest.
const agentsOffered = 200

type choice[T any] struct {
	Value T
	Label string
}

// conditions has the most used ones first.
var conditions = []choice[alert.Condition]{
	{alert.OnError, "A run reports an error"},
	{alert.OnSilent, "A run is silent"},
	{alert.OnWaiting, "A run waits for a person"},
	{alert.OnLooping, "A run is looping"},
	{alert.OnBudget, "A budget is exceeded"},
	{alert.OnWeeklyDigest, "It is Monday: a weekly digest"},
	{alert.OnStopIgnored, "A run ignores a stop"},
	{alert.OnWarning, "A run reports a warning"},
	{alert.OnOffline, "A run is offline or silent"},
	{"agent_starting", "A run starts"},
	{"agent_running", "A run changes to running"},
	{"agent_paused", "A run pauses"},
	{"agent_stopping", "A run is asked to stop"},
	{"agent_stopped", "A run stops"},
	{"agent_completed", "A run completes"},
	{alert.OnAnyStatus, "A run changes state"},
}

// canonical folds the alias that the form does not offer.
func canonical(c alert.Condition) alert.Condition {
	if c == alert.OnErrored {
		return alert.OnError
	}
	return c
}

func conditionLabel(c alert.Condition) string {
	for _, known := range conditions {
		if known.Value == canonical(c) {
			return known.Label
		}
	}
	return string(c)
}

type formView struct {
	// Rule has the condition and the channel that are chosen, saved or not.
	Rule ruleView
	// Page is the form's own address, and Action is where it is sent.
	Page, Action string
	Conditions   []choice[alert.Condition]
	Agents       []choice[string]
	// Owners are the addresses that the rule can be limited to.
	Owners     []string
	Channels   []channel.Kind
	Severities []fleet.Severity
}

// form shows a rule to make or edit or, to htmx, the fields that follow from
// the condition or the channel just chosen.
func (p pages) form(r *frame.Request) (_ frame.Reply, err error) {
	view := formView{Page: "/alerts/new", Action: "/alerts", Conditions: conditions, Channels: channel.Kinds(), Severities: fleet.Severities}
	rule := alert.Rule{Condition: alert.OnError, SilenceMinutes: alert.DefaultMinutes, AgentID: r.Field("agent_id"), Period: alert.Period(r.Field("period"))}
	if id := r.PathValue("id"); id != "" {
		rule, err = p.alerts.Rule(r.Context(), r.Principal, id)
		if err != nil {
			return nil, err
		}
		if !rule.ChangeableBy(r.Principal) {
			return nil, r.Require(access.Manage)
		}
		view.Page = "/alerts/" + urlpath.Segment(id)
		view.Action = view.Page
	} else if !r.Can(access.Manage) {
		rule.Personal, rule.Owner = true, r.Owner
	}
	rule.Condition = canonical(cmp.Or(alert.Condition(r.Field("condition")), rule.Condition))
	rule.Channel = cmp.Or(rule.Channel, r.Field("channel_type"), view.Channels[0].Name)
	view.Rule = ruleView{Rule: rule}
	switch {
	case r.Partial() && r.Field("condition") != "":
		return frame.Fragment{Template: "alerts-options", Data: view}, nil
	case r.Partial() && r.Field("channel_type") != "":
		return frame.Fragment{Template: "alerts-target", Data: view}, nil
	}

	if view.Agents, err = p.agentChoices(r, rule.AgentID); err != nil {
		return nil, err
	}
	view.Owners, err = p.ownerChoices(r, rule)
	return frame.Page{Template: "alerts-rule", Title: cmp.Or(rule.Name, "New rule"), Data: view}, err
}

// agentChoices lists agents by name, with the chosen one even if it was deleted.
func (p pages) agentChoices(r *frame.Request, chosenID string) (choices []choice[string], err error) {
	agents, err := p.agents.AgentNames(r.Context(), r.Workspace, agentsOffered)
	if err != nil {
		return nil, err
	}
	for _, agent := range agents {
		if agent.ID != chosenID {
			choices = append(choices, choice[string]{Value: agent.ID, Label: agent.Name})
		}
	}
	if chosenID != "" {
		chosen, err := p.agents.Profile(r.Context(), r.Workspace, chosenID)
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return nil, err
		}
		choices = append(choices, choice[string]{Value: chosenID, Label: cmp.Or(chosen.Name, deletedAgent)})
	}
	slices.SortFunc(choices, func(a, b choice[string]) int {
		return cmp.Compare(strings.ToLower(a.Label), strings.ToLower(b.Label))
	})
	return choices, nil
}

// ownerChoices lists the workspace's people, with the rule's owner even if they were removed.
func (p pages) ownerChoices(r *frame.Request, rule alert.Rule) (addresses []string, err error) {
	if rule.Personal {
		return nil, nil
	}
	people, err := p.people.People(r.Context(), r.Workspace)
	for _, m := range people {
		if m.State != access.Removed || m.PersonID == rule.Owner.ID {
			addresses = append(addresses, m.Email)
		}
	}
	return addresses, err
}

// defaultName names a rule whose form gives it none.
func defaultName(r *frame.Request) string {
	switch condition, period := alert.Condition(r.Field("condition")), alert.Period(r.Field("period")); {
	case condition == alert.OnWeeklyDigest:
		return "Weekly digest"
	case period == alert.PerDay:
		return "Daily budget"
	case period == alert.PerMonth:
		return "Monthly budget"
	default:
		return conditionLabel(condition)
	}
}

// readFields reads the form. An empty secret keeps the saved one.
func readFields(r *frame.Request) (alert.Fields, error) {
	text := func(name string) *string { return new(r.Field(name)) }
	given := func(name string) *string {
		if r.Field(name) == "" {
			return nil
		}
		return text(name)
	}
	checked := func(name string) *bool { return new(r.Field(name) != "") }
	minutes, badMinutes := r.Int("silence_minutes", alert.DefaultMinutes)
	after, badAfter := r.Int("after_seconds", 0)
	tokens, badTokens := r.Int("max_tokens", 0)
	cost, badCost := r.Dollars("max_cost_usd")
	return alert.Fields{
		Name:      new(cmp.Or(r.Field("name"), defaultName(r))),
		Condition: text("condition"), Channel: given("channel_type"), URL: given("webhook_url"), Recipient: given("recipient"),
		AgentID: text("agent_id"), AgentPattern: text("agent_pattern"), Owner: text("owner"), MinSeverity: text("min_severity"),
		SilenceMinutes: &minutes, Interactive: checked("include_interactive"),
		AfterSeconds: &after, PermissionOnly: checked("permission_only"),
		MaxCostUSD: cmp.Or(cost, new(0.0)), MaxTokens: new(int64(tokens)), StopRun: checked("stop_run"), Period: text("period"), Each: text("each"),
	}, fault.First(badMinutes, badAfter, badTokens, badCost)
}

func (p pages) create(r *frame.Request) (frame.Reply, error) {
	f, err := readFields(r)
	if err != nil {
		return nil, err
	}
	_, secret, err := p.alerts.CreateRule(r.Context(), r.Principal, f)
	if err != nil {
		return nil, err
	}
	if secret != "" {
		return p.listWith(r, secret)
	}
	return frame.Redirect{To: "/alerts", Notice: "Rule created. Send a test to check that it reaches you."}, nil
}

func (p pages) update(r *frame.Request) (frame.Reply, error) {
	f, err := readFields(r)
	if err != nil {
		return nil, err
	}
	if r.Field("do") == "test" {
		attempt, err := p.alerts.TestEdit(r.Context(), r.Principal, r.PathValue("id"), f)
		return frame.Again{Notice: "The channel accepted the test message. The rule is not saved yet."}, testFailure(attempt, err)
	}
	return p.change(r, f, "saved")
}
