package fleetpages_test

import (
	"testing"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestTheRunsPageSendsAMessageAndShowsItsDelivery(t *testing.T) {
	s := newSite(t)
	ana, ben := s.Person(workspace, "ana@example.com", access.Member), s.Person(workspace, "ben@example.com", access.Member)
	report := func(body string) v1.Receipt {
		return apptest.Decode[v1.ReportResults](s.Do(ana.Key, "POST /reports", `{"reports": [{"agent": "etl", "run_id": "r", `+body+`}]}`).Expect(200)).Results[0].Receipt
	}
	agent := "/agents/" + report(`"kind": "status", "state": "running"`).AgentID
	owner := webtest.As(t, apptest.Must(s.Dashboard()), ana.SignIn)

	page := owner.Open(agent+"/run?run_id=r").Submit(agent+"/messages", "text", "Use <b>staging</b>\r\nonly")
	page.Expect("#messages", "ana@example.com", "Use <b>staging</b>", "not delivered yet")
	if got := report(`"kind": "heartbeat"`).Messages; len(got) != 1 || got[0].Text != "Use <b>staging</b>\nonly" {
		t.Errorf("the agent got %+v", got)
	}
	page.Poll().Expect("#messages .pill.ok", "delivered")

	page = owner.Open(agent+"/run?run_id=r").Submit(agent+"/messages", "text", "Too late")
	report(`"kind": "status", "state": "completed", "end": true`)
	page.Poll().Expect("#messages", "never delivered")
	page.Submit(agent+"/messages", "text", "Later still").Expect("body", "has ended")

	others := webtest.As(t, apptest.Must(s.Dashboard()), ben.SignIn).Open(agent + "/run?run_id=r")
	others.ExpectEach("#messages p.text", "Only the run's owner and admins can read this message.", "Only the run's owner and admins can read this message.")
}
