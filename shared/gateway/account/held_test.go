package account_test

import (
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/store/paging"
)

func TestAnApprovedCallThatNeedsItsAccountConnectedAgainNeedsNoNewApproval(t *testing.T) {
	w := newWorld(t)
	w.Gateway.HoldWait, w.Gateway.CallTimeout = 0, 10*time.Second
	w.add("")
	ana := w.user("ana", access.Member)
	w.connect(ana)
	w.Do(w.Admin, "PUT /gateway/policy/servers", `{"server":"work","ask":["whoami"]}`).Expect(200)
	apptest.WantToolText(t, ana.agent, "work__whoami", `{}`, true, "approval")
	q := apptest.Must(w.Ask.List(t.Context(), ana.Principal, ask.Filter{}, paging.Request{})).Rows[0]
	apptest.Must(w.Ask.Answer(t.Context(), ana.Principal, q.ID, ask.Reply{Approve: new(true)}))

	w.up.EndGrantsOf("ana")
	w.press(ana, w.refusedWithLink(ana.agent, "work__whoami"))
	w.wantCaller(ana.agent, "ana")
	apptest.WantToolText(t, ana.agent, "work__whoami", `{}`, true, "approval")
}
