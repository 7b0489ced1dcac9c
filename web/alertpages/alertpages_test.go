package alertpages_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestRuleIsMadeTestedEditedMutedAndDeleted(t *testing.T) {
	s, target := newSite(t), newReceiver(t, http.StatusOK, "no such hook")
	page := s.admin.Open("/alerts").Expect("#alerts-rules", "No rules yet").Follow(`a[href="/alerts/new"]`)
	page = page.Submit("/alerts", "channel_type", "generic", "webhook_url", target.URL, "agent_pattern", "etl-*")
	secret := page.Expect("#alerts-rules", "A run reports an error · etl-*").Expect(".secret pre", "whsec_").Says(".secret pre")
	here := page.Find("#alerts-rules a.name").AttrOr("href", "")
	submit := func(action string, fields ...string) webtest.Page {
		form := s.admin.Open(here)
		answer := form.Submit(here+action, fields...)
		if shown := form.Source + answer.Source; strings.Contains(shown, "private-path") || strings.Contains(shown, secret) {
			t.Errorf("%s shows the webhook's address or the first secret", action)
		}
		return answer
	}

	submit("", "name", "Pager", "condition", "agent_silent", "silence_minutes", "20").Expect("#alerts-rules", "Pager", "A run is silent for 20 minutes")
	if submit("/test").Expect(".notice.ok", "accepted"); len(target.received()) != 1 {
		t.Errorf("the saved address got %d messages", len(target.received()))
	}
	target.answer(http.StatusNotFound)
	submit("/test").Expect(".notice.bad", "404", "no such hook")
	submit("/mute", "minutes", "480").Expect("#alerts-rules", "muted", "1 Mar 17:00 UTC")
	submit("/mute").ExpectEach("#alerts-rules .pill", "enabled")
	submit("/enabled").ExpectEach("#alerts-rules .pill", "disabled")
	submit("/enabled").ExpectEach("#alerts-rules .pill", "enabled")
	submit("/secret").Expect(".secret pre", "whsec_")
	submit("/delete").Expect("#alerts-rules", "No rules yet")
	s.admin.Open("/settings/audit").Expect("tbody", "created alert rule", "muted alert rule Pager", "deleted alert rule Pager")
}

func TestMistakeInARuleNamesItsField(t *testing.T) {
	s := newSite(t)
	form, good := s.admin.Open("/alerts/new"), newReceiver(t, http.StatusOK, "").URL
	for _, c := range []struct{ condition, field, typed, why string }{
		{"agent_silent", "silence_minutes", "soon", "whole number"},
		{"agent_error", "silence_minutes", "-1", "Minutes between repeats must be from 0"},
		{"agent_waiting", "after_seconds", "1.5", "whole number"},
		{"budget_exceeded", "max_cost_usd", "five", "number of dollars"},
		{"budget_exceeded", "max_cost_usd", "NaN", "Cost limit (USD) must be"},
		{"budget_exceeded", "max_cost_usd", "Inf", "Cost limit (USD) must be"},
		{"budget_exceeded", "max_cost_usd", "", "“A budget is exceeded” needs “Cost limit (USD)” or “Token limit”"},
	} {
		page := form.Submit("/alerts", "name", webtest.Markup, "channel_type", "generic", "webhook_url", good, "condition", c.condition, c.field, c.typed)
		if page.ExpectMistake(c.field, c.typed, c.why); page.Value("[name=name]") != webtest.Markup || page.Value("[name=condition]") != c.condition {
			t.Errorf("a mistake in %s lost the name or the condition", c.field)
		}
	}
	// An address is a secret, so it alone is not written back.
	form.Submit("/alerts", "webhook_url", "ftp://example.com/private-path").ExpectMistake("webhook_url", "", "http")
	if rules := apptest.Must(s.Alerts.Rules(t.Context(), access.System(workspace, "test"))); len(rules) > 0 {
		t.Errorf("a refused form made %v", rules)
	}
}

func TestRuleFormOffersTheFieldsOfEachChoice(t *testing.T) {
	s := newSite(t)
	for query, want := range map[string]string{
		"condition=agent_silent": "Minutes of silence", "condition=agent_waiting": "Only for questions and permission", "condition=budget_exceeded": "Also stop runs",
		"channel_type=slack": "Webhook URL", "channel_type=email": "Recipient",
	} {
		s.admin.Open("/alerts/new?"+query, "HX-Request", "true").Expect("label", want)
	}
}

func TestFailedDeliveryShowsWhyAndIsResent(t *testing.T) {
	s, target := newSite(t), newReceiver(t, http.StatusGone, "channel is archived")
	s.addRule(target)
	s.fail("nightly", "Disk is full")
	page := s.admin.Open("/alerts/history?state=failed").Expect("tbody", "nightly", "failed", "410", "channel is archived")
	page.Follow("tbody a.name").Expect("#status", "Disk is full")

	target.answer(http.StatusOK)
	page.Submit(page.Find("tbody form").AttrOr("action", "")).Expect(".notice.ok", "queued again")
	s.Advance(time.Second)
	s.admin.Open("/alerts/history").ExpectEach("tbody .pill", "sent")
	s.admin.Open("/alerts/history?state=failed").Expect("main", "No failed deliveries")
}

func TestPollFollowsADeliveryThatIsBeingRetried(t *testing.T) {
	s := newSite(t)
	target := newReceiver(t, http.StatusBadGateway, "")
	s.addRule(target)
	s.fail("coder", "Disk is full")
	page := s.admin.Open("/alerts/history").Expect("tbody", "retrying", "502")
	target.answer(http.StatusOK)
	s.Advance(10 * time.Second)
	page.Poll().Expect("tbody .pill", "sent")
}

func TestListSaysWhatEachRuleWaitsFor(t *testing.T) {
	s, target := newSite(t), newReceiver(t, http.StatusOK, "")
	form := s.admin.Open("/alerts/new")
	for want, fields := range map[string][]string{
		"A run reports an error (critical or worse) ·": {"min_severity", "critical"},
		"A run waits for a person for 1m 30s ·":        {"condition", "agent_waiting", "after_seconds", "90"},
		"A run exceeds a budget of $2.50 ·":            {"condition", "budget_exceeded", "max_cost_usd", "2.5"},
		"A run exceeds a budget of 1,500,000 tokens ·": {"condition", "budget_exceeded", "max_tokens", "1500000"},
	} {
		form.Submit("/alerts", append(fields, "channel_type", "generic", "webhook_url", target.URL)...).Expect("#alerts-rules", want)
	}
}

func TestABudgetRulesRowShowsBothLimitsAndThatItStopsRunsEvenWhenMuted(t *testing.T) {
	s := newSite(t)
	rule := s.addRule(newReceiver(t, http.StatusOK, ""))
	budget := `{"condition":"budget_exceeded","max_cost_usd":2.5,"max_tokens":1999,"stop_run":true,"muted_until":"2078-01-01T00:00:00Z"}`
	s.Do(s.Admin, "PATCH /alerts/"+rule.ID, budget).Expect(http.StatusOK)
	s.admin.Open("/alerts").Expect("#rule-"+rule.ID, "a budget of $2.50 or 1,999 tokens, and is stopped", "muted", "still stops runs")
}

func TestTheRuleOfADeletedAgentSaysSo(t *testing.T) {
	s := newSite(t)
	rule, id := s.addRule(newReceiver(t, http.StatusOK, "")), s.Register("etl")
	s.Do(s.Admin, "PATCH /alerts/"+rule.ID, alert.Fields{AgentID: &id}).Expect(http.StatusOK)
	s.admin.Open("/alerts").Expect("#rule-"+rule.ID, "etl", "enabled")
	s.Do(s.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	if row := s.admin.Open("/alerts").Expect("#rule-"+rule.ID, "agent deleted").Says("#rule-" + rule.ID); strings.Contains(row, "enabled") {
		t.Errorf("the row says %q", row)
	}
	s.admin.Open("/alerts/"+rule.ID).Expect("[name=agent_id]", "a deleted agent").Expect("main", "it cannot fire")
}

func TestAnAdminLimitsARuleToAnOwnerAndAMemberMakesTheirOwn(t *testing.T) {
	s, target := newSite(t), newReceiver(t, http.StatusOK, "")
	dashboard := apptest.Must(s.Dashboard())
	ada := webtest.As(t, dashboard, s.Person(workspace, "ada@example.com", access.Member).SignIn)
	bob := webtest.As(t, dashboard, s.Person(workspace, "bob@example.com", access.Member).SignIn)
	s.admin.Open("/alerts/new").Submit("/alerts", "name", "Shared", "webhook_url", target.URL, "owner", "bob@example.com").Expect("#alerts-rules", "runs of bob@example.com")

	list := ada.Open("/alerts/new").Expect("main", "only the runs of ada@example.com").Submit("/alerts", "name", "Ada's phone", "webhook_url", target.URL)
	list.Expect("#alerts-rules", "Shared", "personal", "runs of ada@example.com").ExpectEach("#alerts-rules a.name", "Ada's phone")
	own := "/alerts/" + apptest.Get[[]rest.Rule](s.Perch, "/alerts")[0].ID
	ada.Open(own).Submit(own, "name", "Renamed").Expect("#alerts-rules", "Renamed")
	s.admin.Open(own).Submit(own, "name", "By an admin").Expect("#alerts-rules", "By an admin", "personal")
	if rules := bob.Open("/alerts").Says("#alerts-rules"); strings.Contains(rules, "ada@") || !strings.Contains(rules, "Shared") {
		t.Errorf("bob sees %q", rules)
	}
}
