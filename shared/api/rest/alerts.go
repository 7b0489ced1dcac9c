package rest

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/delivery"
	v1 "perch/shared/api/v1"
	"perch/shared/store/paging"
)

type alertRoutes struct{ alerts *alert.Service }

// AlertRoutes are the routes of alert rules and their history.
func AlertRoutes(alerts *alert.Service) []Route {
	a := alertRoutes{alerts}
	return []Route{
		route(Spec{Pattern: "GET /alerts", Need: access.View, Summary: "List alert rules, newest first"}, a.list),
		route(Spec{Pattern: "POST /alerts", Need: access.Act, Summary: "Create an alert rule; a member's covers only their own runs", Status: http.StatusCreated}, a.create),
		route(Spec{Pattern: "GET /alerts/{id}", Need: access.View, Summary: "Get a rule"}, a.get),
		route(Spec{Pattern: "PATCH /alerts/{id}", Need: access.Act, Summary: "Edit, disable or mute a rule"}, a.update),
		route(Spec{Pattern: "DELETE /alerts/{id}", Need: access.Act, Summary: "Delete a rule with its history"}, a.delete),
		route(Spec{Pattern: "POST /alerts/{id}/test", Need: access.Act, Summary: "Send a test message, and get the result"}, a.test),
		route(Spec{Pattern: "POST /alerts/{id}/secret", Need: access.Act, Summary: "Replace a generic rule's signing secret"}, a.rotate),
		route(Spec{Pattern: "GET /alerts/history", Need: access.View, Summary: "List deliveries with their attempts, newest first"}, a.history),
		route(Spec{Pattern: "POST /alerts/history/{id}/resend", Need: access.Act, Summary: "Send a failed delivery again"}, a.resend),
	}
}

// Rule is an alert rule, with its address masked.
type Rule struct {
	ID             string          `json:"id"`
	Name           string          `json:"name"`
	Condition      alert.Condition `json:"condition"`
	AgentID        *string         `json:"agent_id"`
	WebhookURL     string          `json:"webhook_url" doc:"Masked"`
	Channel        string          `json:"channel_type"`
	Enabled        bool            `json:"enabled"`
	SilenceMinutes int             `json:"silence_minutes"`
	CreatedAt      v1.Timestamp    `json:"created_at"`

	Recipient      string       `json:"recipient,omitempty" doc:"Masked where it is a credential"`
	MutedUntil     time.Time    `json:"muted_until,omitzero"`
	AgentPattern   string       `json:"agent_pattern,omitempty"`
	AgentDeleted   bool         `json:"agent_deleted,omitempty" doc:"The agent in agent_id was deleted, so the rule can no longer fire"`
	Owner          string       `json:"owner,omitempty" doc:"The e-mail address of the person to whose runs the rule is limited"`
	OwnerRemoved   bool         `json:"owner_removed,omitempty" doc:"That person was removed from the workspace"`
	Personal       bool         `json:"personal,omitempty" doc:"The rule is its owner's own: only they and admins see it"`
	MinSeverity    string       `json:"min_severity,omitempty"`
	Interactive    bool         `json:"include_interactive,omitempty"`
	AfterSeconds   int          `json:"after_seconds,omitempty"`
	PermissionOnly bool         `json:"permission_only,omitempty"`
	MaxCostUSD     float64      `json:"max_cost_usd,omitempty"`
	MaxTokens      int64        `json:"max_tokens,omitempty"`
	StopRun        bool         `json:"stop_run,omitempty"`
	Period         alert.Period `json:"period,omitempty" doc:"day or month. A budget for one run has none"`
	Each           alert.Each   `json:"each,omitempty"`
	Secret         string       `json:"secret,omitempty" doc:"Signs a generic rule's deliveries. It is shown only when it is made."`
}

func ruleOf(r alert.Rule) Rule {
	return Rule{
		ID: r.ID, Name: r.Name, Condition: r.Condition, AgentID: v1.Optional(r.AgentID), WebhookURL: r.Target.URL, Channel: r.Channel,
		Enabled: r.Enabled, SilenceMinutes: r.SilenceMinutes, CreatedAt: v1.TimestampOf(r.CreatedAt),
		Recipient: r.Target.Recipient, MutedUntil: r.MutedUntil, AgentPattern: r.AgentPattern, MinSeverity: r.MinSeverity, Interactive: r.Interactive,
		AfterSeconds: r.AfterSeconds, PermissionOnly: r.PermissionOnly, MaxCostUSD: r.MaxCostUSD, MaxTokens: r.MaxTokens, StopRun: r.StopRun,
		Period: r.Period, Each: r.Each, AgentDeleted: r.AgentDeleted, Owner: r.Owner.Email, OwnerRemoved: r.OwnerRemoved, Personal: r.Personal,
	}
}

func (r Rule) with(secret string) Rule {
	r.Secret = secret
	return r
}

// ByID is the id in a route's path.
type ByID struct {
	ID string `path:"id"`
}

func (a alertRoutes) list(ctx context.Context, c access.Principal, in *Paging) (*list[Rule], error) {
	rules, err := a.alerts.Rules(ctx, c)
	if err != nil {
		return nil, err
	}
	rows, err := paging.Slice(rules, in.whole(), alert.Rule.Position)
	return listOf(in, rows, ruleOf), err
}

func (a alertRoutes) create(ctx context.Context, c access.Principal, in *request[alert.Fields]) (*reply[Rule], error) {
	rule, secret, err := a.alerts.CreateRule(ctx, c, in.Body)
	return answer(ruleOf(rule).with(secret), err)
}

func (a alertRoutes) get(ctx context.Context, c access.Principal, in *ByID) (*reply[Rule], error) {
	rule, err := a.alerts.Rule(ctx, c, in.ID)
	return answer(ruleOf(rule), err)
}

func (a alertRoutes) update(ctx context.Context, c access.Principal, in *struct {
	ByID
	Body alert.Fields
}) (*reply[Rule], error) {
	rule, err := a.alerts.UpdateRule(ctx, c, in.ID, in.Body)
	return answer(ruleOf(rule), err)
}

func (a alertRoutes) delete(ctx context.Context, c access.Principal, in *ByID) (*nothing, error) {
	_, err := a.alerts.DeleteRule(ctx, c, in.ID)
	return nil, err
}

func (a alertRoutes) rotate(ctx context.Context, c access.Principal, in *ByID) (*reply[Rule], error) {
	rule, secret, err := a.alerts.RotateSecret(ctx, c, in.ID)
	return answer(ruleOf(rule).with(secret), err)
}

// TestResult says whether the receiver took a test message.
type TestResult struct {
	Delivered bool   `json:"delivered"`
	Error     string `json:"error,omitempty"`
}

func (a alertRoutes) test(ctx context.Context, c access.Principal, in *ByID) (*reply[TestResult], error) {
	attempt, err := a.alerts.TestRule(ctx, c, in.ID)
	return answer(TestResult{attempt.Error == "", attempt.Error}, err)
}

// Delivery is one alert on its way to one rule's channel.
type Delivery struct {
	ID        string       `json:"id" doc:"The same on every attempt"`
	RuleID    string       `json:"alert_rule_id"`
	AgentID   *string      `json:"agent_id"`
	AgentName *string      `json:"agent_name"`
	Condition string       `json:"condition"`
	Message   string       `json:"message"`
	Status    string       `json:"delivery_status" doc:"pending, sent, sent_retry, or failed_ and the cause"`
	CreatedAt v1.Timestamp `json:"created_at"`

	RunID       string             `json:"run_id,omitempty"`
	Subject     string             `json:"subject,omitempty" doc:"Whose a budget or a digest is, where that is no one agent"`
	Owner       string             `json:"owner,omitempty" doc:"The e-mail address of the run's owner"`
	Resolution  string             `json:"resolution,omitempty" doc:"On the end of an incident: recovered or closed"`
	Held        bool               `json:"held,omitempty" doc:"It waits because its rule is muted or disabled"`
	Attempts    []delivery.Attempt `json:"attempts" nullable:"false"`
	Repeats     int                `json:"repeats" doc:"Times that the error came again and was not sent"`
	NextAttempt time.Time          `json:"next_attempt_at,omitzero"`
}

func deliveryOf(e delivery.Entry) Delivery {
	a := e.Alert
	message := fmt.Sprintf("[%s] Agent '%s': %s", a.Condition, a.AgentName, a.Message)
	if a.Subject != "" {
		message = fmt.Sprintf("[%s] %s", a.Condition, a.Message)
	}
	return Delivery{
		ID: a.ID, RuleID: e.RuleID, AgentID: v1.Optional(a.AgentID), AgentName: v1.Optional(a.AgentName), Condition: a.Condition,
		Message: message, Subject: a.Subject, Status: deliveryStatus(e.Delivery), CreatedAt: v1.TimestampOf(a.At),
		RunID: a.RunID, Attempts: append([]delivery.Attempt{}, e.Attempts...), Repeats: e.Repeats, NextAttempt: e.NextAttempt,
		Owner: a.Owner, Resolution: string(a.Resolution), Held: e.Held,
	}
}

// deliveryStatus is a delivery's state in MCPolly's words.
func deliveryStatus(d delivery.Delivery) string {
	switch {
	case d.State == delivery.Sent && len(d.Attempts) > 1:
		return "sent_retry"
	case d.State == delivery.Failed:
		return "failed_" + d.Attempts[0].Error
	}
	return string(d.State)
}

func (a alertRoutes) history(ctx context.Context, c access.Principal, in *struct {
	Paging
	Failed bool `query:"given_up" doc:"Only the failed deliveries"`
}) (*list[Delivery], error) {
	entries, err := a.alerts.Deliveries.History(ctx, c, in.Failed, in.page())
	return listOf(&in.Paging, entries, deliveryOf), err
}

func (a alertRoutes) resend(ctx context.Context, c access.Principal, in *ByID) (*nothing, error) {
	return nil, a.alerts.Deliveries.Resend(ctx, c, in.ID)
}
