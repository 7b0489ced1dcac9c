package alert

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/fleet"
)

// Condition is what a rule watches for.
type Condition string

// The conditions that mean more than a change to the state of their name.
const (
	OnError       Condition = "agent_error"
	OnErrored     Condition = "agent_errored" // the same as OnError
	OnOffline     Condition = "agent_offline" // OnSilent, or a change to the state offline
	OnSilent      Condition = "agent_silent"
	OnWarning     Condition = "agent_warning"
	OnAnyStatus   Condition = "any_status"
	OnWaiting     Condition = "agent_waiting"
	OnLooping     Condition = "agent_looping"
	OnStopIgnored Condition = "stop_ignored"
	OnBudget      Condition = "budget_exceeded"
	// OnWeeklyDigest is met each Monday, whatever has happened.
	OnWeeklyDigest Condition = "weekly_digest"
)

// Conditions lists MCPolly's conditions in its order, then Perch's own.
var Conditions = []Condition{
	OnError, OnErrored, OnOffline, OnSilent, "agent_completed", "agent_running", "agent_starting", OnWarning,
	"agent_paused", "agent_stopped", "agent_stopping", OnAnyStatus, OnWaiting, OnLooping, OnStopIgnored, OnBudget, OnWeeklyDigest,
}

// Silence reports whether the condition is met by a run that has gone quiet.
func (c Condition) Silence() bool { return c == OnSilent || c == OnOffline }

// Errors reports whether reported errors or warnings can meet the condition.
func (c Condition) Errors() bool {
	return c == OnError || c == OnErrored || c == OnWarning || c == OnAnyStatus
}

const (
	// DefaultMinutes is a rule's silence_minutes unless it says otherwise.
	DefaultMinutes = 5
	// maxWait bounds a rule's durations: by then a run that is not heard from is abandoned.
	maxWait  = 7 * 24 * time.Hour
	maxChars = 200
)

// Rule says when to alert, and where.
type Rule struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Condition Condition `json:"condition"`
	Enabled   bool      `json:"enabled"`
	CreatedAt time.Time `json:"created_at"`
	// Serial orders the rules of one CreatedAt.
	Serial int `json:"serial,omitempty"`
	// MutedUntil holds back alerts. Trouble that outlasts it is sent then.
	MutedUntil time.Time `json:"muted_until,omitzero"`

	AgentID      string `json:"agent_id,omitempty"`
	AgentPattern string `json:"agent_pattern,omitempty"`
	// Owner, unless zero, limits the rule to that person's runs.
	Owner access.Owner `json:"owner,omitzero"`
	// Personal means that the rule is its Owner's own, and not the workspace's.
	Personal    bool   `json:"personal,omitempty"`
	MinSeverity string `json:"min_severity,omitempty"`

	// SilenceMinutes is how long a run may be quiet or, on a rule for errors,
	// how long repeats of one error are counted and not sent.
	SilenceMinutes int  `json:"silence_minutes"`
	Interactive    bool `json:"interactive,omitempty"`

	AfterSeconds   int  `json:"after_seconds,omitempty"`
	PermissionOnly bool `json:"permission_only,omitempty"`

	MaxCostUSD float64 `json:"max_cost_usd,omitempty"`
	MaxTokens  int64   `json:"max_tokens,omitempty"`
	StopRun    bool    `json:"stop_run,omitempty"`
	// Period is empty in a budget for one run.
	Period Period `json:"period,omitempty"`
	Each   Each   `json:"each,omitempty"`
	// Revision, in a budget for a period, is the Unix millisecond at which its terms last changed.
	Revision int64 `json:"revision,omitempty"`

	Channel string `json:"channel"`
	// Target is masked in every rule that leaves this package, and is stored masked where Sealed has the rest.
	Target channel.Target `json:"target"`
	Sealed sealedTarget   `json:"sealed,omitzero"`

	// The rest is looked up when the rule is shown. A rule whose agent was deleted
	// can never fire again: a new agent of that name has another id.
	AgentName    string `json:"-"`
	AgentDeleted bool   `json:"-"`
	OwnerRemoved bool   `json:"-"`
	// Unreadable, unless empty, says which of its secrets cannot be read, so that nothing can be sent.
	Unreadable string `json:"-"`
}

// Fields is what a caller sets on a rule. Those that are nil stay as they are.
type Fields struct {
	Name           *string  `json:"name,omitempty" doc:"Required on a new rule."`
	Condition      *string  `json:"condition,omitempty" doc:"Required on a new rule: agent_error, agent_silent, agent_waiting, agent_looping, stop_ignored, budget_exceeded, weekly_digest, any_status or agent_<state>."`
	Channel        *string  `json:"channel_type,omitempty" doc:"discord (the default), slack, teams, telegram, ntfy, email, pagerduty or generic. It cannot be changed later."`
	URL            *string  `json:"webhook_url,omitempty" doc:"Where to post. It is never shown again."`
	Recipient      *string  `json:"recipient,omitempty" doc:"The address for email, the chat id for telegram, the routing key for pagerduty."`
	Enabled        *bool    `json:"enabled,omitempty"`
	MutedUntil     *string  `json:"muted_until,omitempty" doc:"An RFC 3339 time. An empty string ends the mute."`
	AgentID        *string  `json:"agent_id,omitempty" doc:"Limits the rule to one agent. An empty string lifts the limit."`
	AgentPattern   *string  `json:"agent_pattern,omitempty" doc:"Limits the rule to names that match, such as etl-*."`
	Owner          *string  `json:"owner,omitempty" doc:"Limits the rule to the runs of the person with this e-mail address. An empty string lifts the limit."`
	MinSeverity    *string  `json:"min_severity,omitempty" doc:"The least severity of error to send: warning, error or critical."`
	SilenceMinutes *int     `json:"silence_minutes,omitempty" doc:"On a silence rule, how long a run may be quiet. On others, how long repeats of one error are counted and not sent. 5 by default."`
	Interactive    *bool    `json:"include_interactive,omitempty" doc:"Lets a silence rule fire for sessions with a person at them."`
	AfterSeconds   *int     `json:"after_seconds,omitempty" doc:"How long a run must wait before agent_waiting fires."`
	PermissionOnly *bool    `json:"permission_only,omitempty" doc:"Limits agent_waiting to questions and requests for permission."`
	MaxCostUSD     *float64 `json:"max_cost_usd,omitempty" doc:"The cost, told and estimated together, past which budget_exceeded fires."`
	MaxTokens      *int64   `json:"max_tokens,omitempty" doc:"The tokens past which budget_exceeded fires."`
	StopRun        *bool    `json:"stop_run,omitempty" doc:"Makes budget_exceeded also stop the runs that are over the budget."`
	Period         *string  `json:"period,omitempty" doc:"What budget_exceeded adds up: one run (the default), or all that the rule covers in a UTC day or month."`
	Each           *string  `json:"each,omitempty" doc:"Gives each person, or each agent, a daily or monthly budget of their own. With an empty string they share one."`
}

// verb says in the audit list what an edit does.
func (f Fields) verb() string {
	onlySwitches := f.Enabled != nil && f == Fields{Enabled: f.Enabled}
	onlyMutes := f.MutedUntil != nil && f == Fields{MutedUntil: f.MutedUntil}
	switch {
	case onlySwitches && *f.Enabled:
		return "enabled"
	case onlySwitches:
		return "disabled"
	case onlyMutes && *f.MutedUntil == "":
		return "unmuted"
	case onlyMutes:
		return "muted"
	}
	return "edited"
}

func set[T any](field *T, value *T) {
	if value != nil {
		*field = *value
	}
}

func setText(field, value *string) {
	if value != nil {
		*field = strings.TrimSpace(*value)
	}
}

// with returns the rule as f would leave it, or the first thing wrong with it.
// Its target, its agent and its owner are for the service to check.
func (r Rule) with(f Fields) (Rule, error) {
	if f.Condition != nil && Condition(*f.Condition) != r.Condition {
		r.Condition = Condition(*f.Condition)
		r.dropForeignOptions()
	}
	// A caller that sends back a rule as it was shown means to keep its secrets.
	shown := r.masked().Target
	if f.URL != nil && *f.URL != shown.URL {
		setText(&r.Target.URL, f.URL)
	}
	if f.Recipient != nil && *f.Recipient != shown.Recipient {
		setText(&r.Target.Recipient, f.Recipient)
	}
	setText(&r.Name, f.Name)
	setText(&r.AgentID, f.AgentID)
	setText(&r.AgentPattern, f.AgentPattern)
	setText(&r.MinSeverity, f.MinSeverity)
	set(&r.Enabled, f.Enabled)
	set(&r.SilenceMinutes, f.SilenceMinutes)
	set(&r.Interactive, f.Interactive)
	set(&r.AfterSeconds, f.AfterSeconds)
	set(&r.PermissionOnly, f.PermissionOnly)
	set(&r.MaxCostUSD, f.MaxCostUSD)
	set(&r.MaxTokens, f.MaxTokens)
	set(&r.StopRun, f.StopRun)
	setText((*string)(&r.Period), f.Period)
	setText((*string)(&r.Each), f.Each)
	if r.Period == PerRun {
		r.Period = ""
	}
	if f.MutedUntil != nil {
		until, err := time.Parse(time.RFC3339, strings.TrimSpace(*f.MutedUntil))
		if err != nil && *f.MutedUntil != "" {
			return r, fault.Invalid("muted_until", "muted_until must be a time with its zone, such as 2027-01-04T09:00:00Z, or empty")
		}
		r.MutedUntil = until.UTC()
	}
	return r, r.check()
}

// dropForeignOptions clears the options that the rule's condition has no use
// for, and returns the name of one that was set.
func (r *Rule) dropForeignOptions() (name string) {
	waiting, budget := r.Condition == OnWaiting, r.Condition == OnBudget
	return cmp.Or(
		drop("min_severity", &r.MinSeverity, r.Condition.Errors()),
		drop("include_interactive", &r.Interactive, r.Condition.Silence()),
		drop("after_seconds", &r.AfterSeconds, waiting),
		drop("permission_only", &r.PermissionOnly, waiting),
		drop("max_cost_usd", &r.MaxCostUSD, budget),
		drop("max_tokens", &r.MaxTokens, budget),
		drop("stop_run", &r.StopRun, budget),
		drop("period", &r.Period, budget),
		drop("each", &r.Each, budget),
	)
}

func drop[T comparable](name string, option *T, applies bool) string {
	var unset T
	if applies || *option == unset {
		return ""
	}
	*option = unset
	return name
}

func (r Rule) check() error {
	if r.Name == "" {
		return fault.Invalid("name", "Rule name is required")
	}
	leastMinutes := 0
	if r.Condition.Silence() {
		leastMinutes = 1
	}
	err := fault.First(
		fault.MaxChars("name", r.Name, maxChars),
		fault.OneOf("condition", r.Condition, Conditions),
		fault.MaxChars("agent_id", r.AgentID, maxChars),
		fault.MaxChars("agent_pattern", r.AgentPattern, maxChars),
		fault.OneOf("min_severity", cmp.Or(fleet.Severity(r.MinSeverity), fleet.SeverityError), fleet.Severities),
		fault.OneOf("period", cmp.Or(r.Period, PerRun), Periods),
		fault.OneOf("each", cmp.Or(r.Each, EachPerson), []Each{EachPerson, EachAgent}),
		between("silence_minutes", r.SilenceMinutes, leastMinutes, int(maxWait.Minutes())),
		between("after_seconds", r.AfterSeconds, 0, int(maxWait.Seconds())),
	)
	if err != nil {
		return err
	}
	_, badPattern := matchName(r.AgentPattern, "")
	switch foreign := r.dropForeignOptions(); {
	case foreign != "":
		return fault.Invalid(foreign, "%s does not apply to the condition %s", foreign, r.Condition)
	case badPattern != nil:
		return fault.Invalid("agent_pattern", `agent_pattern has an unclosed [ or ends in \; it may use *, ? and [a-z]`)
	case r.AgentID != "" && r.AgentPattern != "":
		return fault.Invalid("agent_pattern", "Give agent_id or agent_pattern, not both")
	case r.MaxCostUSD < 0 || math.IsNaN(r.MaxCostUSD) || math.IsInf(r.MaxCostUSD, 0):
		return fault.Invalid("max_cost_usd", "max_cost_usd must be a number above 0")
	case r.MaxTokens < 0:
		return fault.Invalid("max_tokens", "max_tokens must be above 0")
	case r.Condition == OnBudget && r.MaxCostUSD == 0 && r.MaxTokens == 0:
		return fault.Invalid("max_cost_usd", "budget_exceeded needs max_cost_usd or max_tokens")
	case r.Each != "" && r.Period == "":
		return fault.Invalid("each", "each needs a period of day or month")
	}
	return nil
}

func between(field string, n, least, most int) error {
	if n < least || n > most {
		return fault.Invalid(field, "%s must be from %d to %d", field, least, most)
	}
	return nil
}

// matchName ignores case, and lets * match a slash, which is no separator in a name.
func matchName(pattern, name string) (bool, error) {
	return path.Match(foldName(pattern), foldName(name))
}

func foldName(s string) string { return strings.ReplaceAll(strings.ToLower(s), "/", "\x00") }

// covers reports whether the rule is switched on for a run of an agent.
func (r Rule) covers(agentID, name string, owner access.Owner) bool {
	if r.Owner.ID != "" && r.Owner.ID != owner.ID {
		return false
	}
	if r.AgentPattern != "" {
		matched, _ := matchName(r.AgentPattern, name) // it was checked when saved
		return r.Enabled && matched
	}
	return r.Enabled && (r.AgentID == "" || r.AgentID == agentID)
}

// severeEnough is false for an event with no severity, if the rule asks for one.
func (r Rule) severeEnough(severity fleet.Severity) bool {
	return slices.Index(fleet.Severities, severity) >= slices.Index(fleet.Severities, fleet.Severity(r.MinSeverity))
}

// Muted reports whether the rule is holding back its alerts.
func (r Rule) Muted(now time.Time) bool { return now.Before(r.MutedUntil) }

func (r Rule) minutes() time.Duration { return time.Duration(r.SilenceMinutes) * time.Minute }

// Kind is the rule's channel.
func (r Rule) Kind() channel.Kind {
	kind, _ := channel.Find(r.Channel) // it was checked when saved
	return kind
}

func (r Rule) forDelivery() delivery.Rule {
	rule := delivery.Rule{ID: r.ID, Name: r.Name, Kind: r.Kind(), MutedUntil: r.MutedUntil, Disabled: !r.Enabled}
	if r.Personal {
		rule.PersonID = r.Owner.ID
	}
	return rule
}

func (r Rule) masked() Rule {
	r.Target.URL, r.Target.Secret = egress.Mask(r.Target.URL), ""
	r.Sealed = sealedTarget{}
	if r.Kind().SecretRecipient && r.Target.Recipient != "" {
		r.Target.Recipient = "…"
	}
	return r
}
