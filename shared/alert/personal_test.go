package alert_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

// failAs has a run of a principal fail, and sends the alerts.
func failAs(p *apptest.Perch, by access.Principal, runID string) {
	report := failure("boom")
	report.AgentName, report.RunID = "shop", runID
	report.Origin = fleet.Origin{Client: "codex", Host: "laptop", Repository: "acme/shop", Branch: "main"}
	apptest.Must(p.Fleet.Report(p.T.Context(), by, report))
	p.RunJobs()
}

func alertedRuns(p *apptest.Perch, receiver *channeltest.Receiver) string {
	var runs []string
	for _, body := range channeltest.Bodies[channel.Webhook](p.T, receiver) {
		runs = append(runs, body.RunID)
	}
	return fmt.Sprint(runs)
}

func TestARuleLimitedToAnOwnerCoversOnlyTheirRunsAndNamesThem(t *testing.T) {
	p := apptest.Start(t)
	ada, bob := p.Person(ws, "ada@example.com", access.Member), p.Person(ws, "bob@example.com", access.Member)
	rule, receiver := alertRuleTo(p, "generic", "agent_error", `,"owner":"Ada@Example.com"`)
	failAs(p, bob.Principal, "bobs")
	failAs(p, admin, "nobodys")
	failAs(p, ada.Principal, "adas")
	bodies := channeltest.Bodies[channel.Webhook](t, receiver)
	if len(bodies) != 1 || bodies[0].Owner != "ada@example.com" || bodies[0].String() != "codex, on laptop, in acme/shop, branch main" {
		t.Errorf("sent %+v", bodies)
	}

	at := "/alerts/" + rule.ID
	p.Do(p.Admin, "PATCH "+at, `{"owner":"eve@example.com"}`).Expect(http.StatusBadRequest, "Nobody in this workspace")
	p.Do(p.Admin, "DELETE /people/"+ada.ID, nil).Expect(http.StatusNoContent)
	p.Do(p.Viewer, "GET "+at, nil).Expect(http.StatusOK, `"owner":"ada@example.com"`, `"owner_removed":true`)
	p.Do(p.Admin, "PATCH "+at, `{"owner":""}`).Expect(http.StatusOK)
	failAs(p, bob.Principal, "again")
	if got := alertedRuns(p, receiver); got != "[adas again]" {
		t.Errorf("alerts for %s", got)
	}
}

func TestAMembersRuleIsTheirOwnUntilTheyAreRemoved(t *testing.T) {
	p, ctx, receiver := apptest.Start(t), t.Context(), channeltest.New(t, "generic")
	ada, bob := p.Person(ws, "ada@example.com", access.Member).Principal, p.Person(ws, "bob@example.com", access.Member).Principal
	shared, _ := alertRuleTo(p, "generic", "agent_silent", "")
	f := alert.Fields{Name: new("Mine"), Condition: new("agent_error"), Channel: new("generic"), URL: &receiver.URL}
	own, _, err := p.Alerts.CreateRule(ctx, ada, f)
	if err != nil {
		t.Fatal(err)
	}
	failAs(p, bob, "bobs")
	failAs(p, ada, "adas")
	receiver.Revoke(1)
	failAs(p, ada, "refused")
	failed := apptest.Get[[]rest.Delivery](p, "/alerts/history?given_up=true")[0].ID

	for _, c := range []struct {
		by            access.Principal
		rules, alerts int
	}{{ada, 2, 2}, {admin, 2, 2}, {bob, 1, 0}} {
		rules, history := apptest.Must(p.Alerts.Rules(ctx, c.by)), apptest.Must(p.Alerts.Deliveries.History(ctx, c.by, false, paging.Request{}))
		if len(rules) != c.rules || len(history.Rows) != c.alerts {
			t.Errorf("%s sees %d rules and %d alerts", c.by.Name, len(rules), len(history.Rows))
		}
	}
	p.Do(p.Viewer, "GET /alerts/"+own.ID, nil).Expect(http.StatusNotFound)
	for id, want := range map[string]fault.Kind{own.ID: fault.KindNotFound, shared.ID: fault.KindForbidden} {
		_, edit := p.Alerts.UpdateRule(ctx, bob, id, alert.Fields{Enabled: new(false)})
		_, test := p.Alerts.TestRule(ctx, bob, id)
		_, testEdit := p.Alerts.TestEdit(ctx, bob, id, alert.Fields{})
		_, _, rotate := p.Alerts.RotateSecret(ctx, bob, id)
		_, remove := p.Alerts.DeleteRule(ctx, bob, id)
		for i, err := range []error{edit, test, testEdit, rotate, remove} {
			if !fault.Is(err, want) {
				t.Errorf("change %d of a rule that is not bob's: %v", i, err)
			}
		}
	}
	if err := p.Alerts.Deliveries.Resend(ctx, bob, failed); !fault.Is(err, fault.KindNotFound) {
		t.Errorf("bob resent ada's alert: %v", err)
	}
	forBob := f
	forBob.Owner = new("bob@example.com")
	_, _, create := p.Alerts.CreateRule(ctx, ada, forBob)
	if _, edit := p.Alerts.UpdateRule(ctx, ada, own.ID, forBob); !fault.Is(create, fault.KindInvalid) || !fault.Is(edit, fault.KindInvalid) {
		t.Errorf("ada's rule for bob: %v; %v", create, edit)
	}

	if err := p.Alerts.Deliveries.Resend(ctx, ada, failed); err != nil {
		t.Fatal(err)
	}
	p.Do(p.Admin, "DELETE /people/"+ada.ID, nil).Expect(http.StatusNoContent)
	failAs(p, ada, "late")
	if got := alertedRuns(p, receiver); got != "[adas]" {
		t.Errorf("alerts for %s", got)
	}
	p.Do(p.Admin, "GET /alerts/"+own.ID, nil).Expect(http.StatusNotFound)
	if _, _, err := p.Alerts.CreateRule(ctx, ada, f); !fault.Is(err, fault.KindForbidden) {
		t.Errorf("a removed member made a rule: %v", err)
	}
}

func TestAMembersRuleWithAnEmptyOwnerIsTheirs(t *testing.T) {
	p, ctx := apptest.Start(t), t.Context()
	ada := p.Person(ws, "ada@example.com", access.Member).Principal
	f := alert.Fields{Name: new("Mine"), Condition: new("agent_error"), Channel: new("generic"), URL: &channeltest.New(t, "generic").URL, Owner: new("")}
	made, _, err := p.Alerts.CreateRule(ctx, ada, f)
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range []alert.Rule{made, apptest.Must(p.Alerts.UpdateRule(ctx, ada, made.ID, f))} {
		if !rule.Personal || rule.Owner.Email != "ada@example.com" {
			t.Errorf("got %+v", rule)
		}
	}
	p.Do(p.Admin, "PATCH /alerts/"+made.ID, `{"owner":""}`).Expect(http.StatusBadRequest, "belongs to ada@example.com")
}

type mailbox struct{ sent chan channel.Mail }

func (mailbox) Check(context.Context) error { return nil }

func (m mailbox) Mail(_ context.Context, mail channel.Mail) error {
	m.sent <- mail
	return nil
}

func TestAMemberCanMailOnlyThemselvesAndHaveOnlyAFewRules(t *testing.T) {
	inbox := mailbox{sent: make(chan channel.Mail, 20)}
	p := apptest.Start(t, func(o *app.Options) { o.Mailer = inbox })
	ada := p.Person(ws, "ada@example.com", access.Member).Principal
	f := alert.Fields{Name: new("Mine"), Condition: new("agent_error"), Channel: new("email"), Recipient: new("boss@example.com")}
	if _, _, err := p.Alerts.CreateRule(t.Context(), ada, f); !fault.Is(err, fault.KindInvalid) {
		t.Errorf("a rule that mails another: %v", err)
	}
	f.Recipient = nil
	for i := range 11 {
		if _, _, err := p.Alerts.CreateRule(t.Context(), ada, f); (err != nil) != (i == 10) {
			t.Errorf("rule %d: %v", i+1, err)
		}
	}
	failAs(p, ada, "jan-04")
	if mail := <-inbox.sent; mail.To != "ada@example.com" || !strings.Contains(mail.Text, "Run: jan-04 · Owner: ada@example.com · Origin: codex, on laptop") {
		t.Errorf("sent %+v", mail)
	}
}

func TestARuleSaysThatItsAgentWasDeleted(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("etl")
	rule, _ := alertRuleTo(p, "generic", "agent_error", `,"agent_id":"`+id+`"`)
	if apptest.Get[rest.Rule](p, "/alerts/"+rule.ID).AgentDeleted {
		t.Error("the agent is there")
	}
	p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	p.Register("etl")
	p.Do(p.Admin, "GET /alerts", nil).Expect(http.StatusOK, `"agent_deleted":true`)
	p.Do(p.Admin, "PATCH /alerts/"+rule.ID, `{"name":"kept"}`).Expect(http.StatusOK, `"agent_deleted":true`)
}
