package alert_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const validRule = `"name":"On call","condition":"agent_error","webhook_url":"http://127.0.0.1:9/` + channeltest.Token + `"`

func TestABadRuleIsRefusedWithItsCause(t *testing.T) {
	w := newWorld(t)
	for text, want := range map[string]string{
		`"name":" "`:          "Rule name is required",
		`"condition":"error"`: `Invalid condition 'error'. Valid: ["agent_error", "agent_errored", "agent_offline", "agent_silent", `,
		`"webhook_url":" "`:   "Webhook URL is required",
		`"webhook_url":"https://10.0.0.1/` + channeltest.Token + `"`: "PERCH_ALLOW_HOSTS",
		`"webhook_url":"http://127.0.0.1/…"`:                         "masked",
		`"channel_type":"Discrod"`:                                   "Invalid channel_type 'Discrod'",
		`"channel_type":"pagerduty"`:                                 "routing key",
		`"agent_id":"nightly"`:                                       "not the id of an agent",
		`"agent_pattern":"etl-[a"`:                                   "unclosed [",
		`"agent_id":"a","agent_pattern":"b"`:                         "not both",
		`"min_severity":"fatal"`:                                     "Invalid min_severity 'fatal'",
		`"silence_minutes":-1`:                                       "silence_minutes must be from 0 to 10080",
		`"condition":"agent_silent","silence_minutes":0`:             "silence_minutes must be from 1 to 10080",
		`"after_seconds":30`:                                         "after_seconds does not apply to the condition agent_error",
		`"condition":"budget_exceeded"`:                              "needs max_cost_usd or max_tokens",
		`"condition":"budget_exceeded","max_cost_usd":-1`:            "above 0",
		`"muted_until":"tomorrow"`:                                   "muted_until must be a time",
		`"name":"` + strings.Repeat("é", 201) + `"`:                  "the limit is 200",
	} {
		_, _, err := w.alerts.CreateRule(t.Context(), access.System(ws, "test"), fields(t, validRule+","+text))
		w.refused(err, want)
	}
	rules, err := w.alerts.Rules(t.Context(), admin)
	w.must(err)
	w.equal(len(rules), "0")
}

func TestSecretsCanBeWrittenButNotRead(t *testing.T) {
	w := newWorld(t)
	h := w.rule("pagerduty", `"condition":"agent_error"`)
	signed, secret, err := w.alerts.CreateRule(t.Context(), access.System(ws, "test"), fields(t, validRule+`,"channel_type":"generic","enabled":false`))
	w.must(err)
	_, rotated, err := w.alerts.RotateSecret(t.Context(), access.System(ws, "test"), signed.ID)
	w.must(err)
	w.equal(strings.HasPrefix(secret, "whsec_") && strings.HasPrefix(rotated, "whsec_") && rotated != secret, "true")
	rules, err := w.alerts.Rules(t.Context(), admin)
	w.must(err)
	if shown := fmt.Sprint(signed, rules); strings.Contains(shown, channeltest.Token) || strings.Contains(shown, "whsec_") {
		t.Errorf("shown: %s", shown)
	}

	h.edit(fmt.Sprintf(`"webhook_url":%q,"recipient":%q`, rules[1].Target.URL, rules[1].Target.Recipient))
	w.report("a/r", failure("boom"))
	h.got(channeltest.Token)
}

func TestEditingARule(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_waiting","after_seconds":30`)
	rule, err := w.alerts.UpdateRule(t.Context(), access.System(ws, "test"), h.id, fields(t, `"condition":"agent_completed"`))
	w.must(err)
	w.equal(fmt.Sprint(rule.Name, " ", rule.Condition, " ", rule.AfterSeconds), "On call agent_completed 0")
	_, err = w.alerts.UpdateRule(t.Context(), access.System(ws, "test"), h.id, fields(t, `"channel_type":"slack"`))
	w.refused(err, "make a new rule")
	_, err = w.alerts.UpdateRule(t.Context(), access.System("other", "test"), h.id, alert.Fields{})
	w.refused(err, "Alert rule not found")
}

func TestATestMessageTellsItsResultAndLeavesNobodyPaged(t *testing.T) {
	w := newWorld(t)
	h := w.rule("pagerduty", `"condition":"agent_error","enabled":false`)
	h.Fail(1, http.StatusBadGateway)
	for _, want := range []string{"502 Bad Gateway", ""} {
		attempt, err := w.alerts.TestRule(t.Context(), admin, h.id)
		w.must(err)
		w.equal(attempt.Error, want)
	}
	h.got(`"trigger"|Nothing is wrong`, `"resolve"`)
}

func TestADeletedRuleTakesItsHistoryAndBacklogWithIt(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	w.report("sent/r", failure("boom"))
	h.Fail(1, http.StatusBadGateway)
	w.report("pending/r", failure("boom"))
	_, err := w.alerts.DeleteRule(t.Context(), access.System(ws, "test"), h.id)
	w.must(err)
	w.equal(len(w.history()), "0")
	w.pass(time.Minute)
	w.report("sent/r", status(fleet.Running))
	w.equal(h.Requests(), "2")
	left, err := w.table.Query(t.Context(), table.Query{PK: ws + "#ALERT#" + h.id})
	w.must(err)
	w.equal(len(left.Items), "0")
}

func TestAsManyRulesAsAreAllowedFitOneWrite(t *testing.T) {
	w := newWorld(t)
	r := channeltest.New(t, "generic")
	f := fields(t, `"name":"n","condition":"agent_error","min_severity":"warning","channel_type":"generic","webhook_url":"`+r.URL+`"`)
	var err error
	for err == nil {
		_, _, err = w.alerts.CreateRule(t.Context(), access.System(ws, "test"), f)
	}
	w.refused(err, "At most 40 rules may apply to one agent")
	w.report("a/r", failure(strings.Repeat("long ", 20_000)))
	w.send("a/r", fleet.Report{Kind: fleet.KindError, Severity: fleet.SeverityWarning, Message: "a warning"})
	w.send("a/r", failure("another way"))
	w.report("a/r", status(fleet.Running))
	w.equal(len(r.Accepted()), "160")
}

func TestOnlyRulesThatCanMeetOnARunCountTowardsTheLimit(t *testing.T) {
	w := newWorld(t)
	create := func(scope string) (alert.Rule, error) {
		r, _, err := w.alerts.CreateRule(t.Context(), admin, fields(t, validRule+scope))
		return r, err
	}
	for i := range 60 {
		_, err := create(fmt.Sprintf(`,"agent_pattern":"team-%d-*"`, i))
		w.must(err)
	}
	for range 39 {
		_, err := create("")
		w.must(err)
	}
	billing := w.report("billing/r", status(fleet.Running)).AgentID
	spare, err := create(`,"agent_id":"` + billing + `"`)
	w.must(err)
	teamAgent := w.report("Team-7-etl/r", status(fleet.Running)).AgentID
	for _, scope := range []string{"", `,"agent_pattern":"*-etl"`, `,"agent_pattern":"bill?ng"`, `,"agent_id":"` + teamAgent + `"`} {
		_, err = create(scope)
		w.refused(err, "At most 40 rules may apply to one agent")
	}
	_, err = w.alerts.UpdateRule(t.Context(), admin, spare.ID, fields(t, `"agent_id":"","agent_pattern":"team-*"`))
	w.refused(err, "At most 40 rules")
	_, err = w.alerts.UpdateRule(t.Context(), admin, spare.ID, fields(t, `"agent_id":"","agent_pattern":"web-*"`))
	w.must(err)
}

func TestAnImportedRuleKeepsItsIDAndTimeAndIsAddedOnce(t *testing.T) {
	w := newWorld(t)
	w.rule("generic", `"condition":"agent_error"`)
	made := noon.AddDate(-1, 0, 0)
	for _, want := range []string{"true", "false"} {
		added, err := w.alerts.ImportRule(t.Context(), access.System(ws, "test"), "7d0c", made, fields(t, validRule+`,"condition":"agent_silent"`))
		w.must(err)
		w.equal(added, want)
	}
	rules, err := w.alerts.Rules(t.Context(), admin)
	w.must(err)
	w.equal(fmt.Sprint(len(rules), " ", rules[1].ID, " ", rules[1].CreatedAt.Year(), " ", rules[1].SilenceMinutes), "2 7d0c 2026 5")
	_, err = w.alerts.ImportRule(t.Context(), access.System(ws, "test"), "a#b", made, fields(t, validRule))
	w.refused(err, "A rule's id")
}
