package ask_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

func TestWhoMaySeeAndAnswer(t *testing.T) {
	w, ctx := start(t), t.Context()
	ana, bo, boss := w.Person(workspace, "ana@example.com", access.Member), w.Person(workspace, "bo@example.com", access.Member), w.Person(workspace, "boss@example.com", access.Admin)
	local := apptest.Must(w.Access.CreateLocalKey(ctx, w.admin)).Secret
	signedInWith := func(key string) access.Principal {
		token := apptest.Must(w.Access.SignInWithKey(ctx, key)).Token
		return apptest.Must(w.Access.Authenticate(ctx, access.Proof{Kind: access.ViaSignIn, Secret: token}, access.View))
	}
	principals := map[string]access.Principal{
		"ana": ana.Principal, "bo": bo.Principal, "boss": boss.Principal, "ana-key": w.principal(ana.Key), "bo-key": w.principal(bo.Key),
		"agent": w.agent, "viewer": w.principal(w.Viewer), "admin": w.admin, "admin-page": signedInWith(w.Admin),
		"local": w.principal(local), "local-page": signedInWith(local), "stranger": w.principal(w.Workspace("other")),
		"boss-key": w.principal(apptest.Must(w.Access.OrderKey(ctx, w.admin, access.KeyOrder{Role: access.Admin, Owner: "boss@example.com"})).Secret),
	}
	const readers = "ana bo boss boss-key viewer admin admin-page local local-page "
	for _, c := range []struct {
		asker         access.Principal
		audience      ask.Audience
		sees, answers string
	}{
		{principals["ana-key"], ask.OwnerOrAdmins, readers + "ana-key", "ana boss boss-key admin admin-page"},
		{principals["ana-key"], ask.Admins, readers + "ana-key", "boss boss-key admin admin-page"},
		{principals["ana-key"], ask.OwnerOnly, "ana ana-key", "ana"},
		{w.principal(boss.Key), ask.OwnerOnly, "boss", "boss"},
		{w.agent, ask.OwnerOrAdmins, readers + "ana-key bo-key agent", "ana bo boss boss-key admin admin-page"},
		{w.agent, ask.OwnerOnly, "boss boss-key admin admin-page local local-page agent", "boss boss-key admin admin-page"},
		{w.admin, ask.OwnerOrAdmins, readers + "ana-key bo-key agent", "ana bo boss boss-key"},
	} {
		request := heldCall(fleet.Target{AgentName: "coder", RunID: fleet.NewRunID()}, `{"table":"users"}`)
		request.Audience = c.audience
		q := apptest.Must(w.Ask.Open(ctx, c.asker, request))
		for name, by := range principals {
			sees, answers := slices.Contains(strings.Fields(c.sees), name), slices.Contains(strings.Fields(c.answers), name)
			_, getErr := w.Ask.Get(ctx, by, q.ID)
			listed := slices.ContainsFunc(apptest.Must(w.Ask.List(ctx, by, ask.Filter{}, paging.Request{})).Rows, func(other ask.Question) bool { return other.ID == q.ID })
			if (getErr == nil) != sees || listed != sees {
				t.Errorf("%s asks %s: %s reads it with %v; listed: %v", c.asker.Name, c.audience, name, getErr, listed)
			}
			// An empty reply is refused last, so that the question stays open for the others.
			_, answerErr := w.Ask.Answer(ctx, by, q.ID, ask.Reply{})
			_, payloadErr := w.Ask.Payload(ctx, by, q)
			if strings.Contains(answerErr.Error(), "give approve") != answers || (payloadErr == nil) != answers {
				t.Errorf("%s asks %s: %s answers with %v, and reads the payload with %v", c.asker.Name, c.audience, name, answerErr, payloadErr)
			}
		}
	}
	for name, want := range map[string]int{"ana": 4, "bo": 2, "boss": 6, "viewer": 0} {
		if got := apptest.Must(w.Ask.BacklogOf(ctx, principals[name])).Count; got != want {
			t.Errorf("%s has %d to answer, want %d", name, got, want)
		}
	}
}

func TestWhatIsForTheOwnerOnlyIsOnNoTimelineOrAuditList(t *testing.T) {
	w, ctx := start(t), t.Context()
	ana := w.Person(workspace, "ana@example.com", access.Member)
	q := apptest.Must(w.Ask.Open(ctx, w.principal(ana.Key), ask.Request{
		Kind: ask.KindQuestion, Audience: ask.OwnerOnly, Run: fleet.Target{AgentName: "coder", RunID: "s"}, Text: "PRIVATE question",
	}))
	apptest.Must(w.Ask.Answer(ctx, ana.Principal, q.ID, ask.Reply{Answer: "PRIVATE answer"}))
	for key, record := range apptest.StoredRecords(w.Perch, "") {
		if strings.Contains(record, "PRIVATE") && !strings.HasSuffix(key, "#QUESTIONS "+q.ID) {
			t.Errorf("%s holds %s", key, record)
		}
	}
}

func TestAnotherPersonsKeyCannotAskForOrWithdrawFromARun(t *testing.T) {
	w := start(t)
	ana, bo := w.Person(workspace, "ana@example.com", access.Member), w.Person(workspace, "bo@example.com", access.Member)
	const body = `{"agent":"coder","run_id":"s","question":"Go on?"}`
	id := apptest.Decode[v1.Question](w.Do(ana.Key, "POST /questions", body)).ID
	w.Do(bo.Key, "POST /questions", body).Expect(http.StatusForbidden, "belongs to ana")
	w.Do(bo.Key, "DELETE /questions/"+id, nil).Expect(http.StatusNotFound)
	w.Do(bo.Key, "DELETE /questions/"+w.ask("Unowned?").ID, nil).Expect(http.StatusForbidden, "credential that asked")

	w.Do(w.Admin, "DELETE /people/"+ana.ID, nil)
	w.answer(id, `{"answer":"yes"}`).Expect(http.StatusConflict, "owner was removed")
}

func TestAPersonsAgentAsksThemOnARunWithNoOwner(t *testing.T) {
	w, ctx := start(t), t.Context()
	ana, bo := w.Person(workspace, "ana@example.com", access.Member), w.Person(workspace, "bo@example.com", access.Member)
	for audience, other := range map[ask.Audience]access.Principal{ask.OwnerOrAdmins: bo.Principal, ask.OwnerOnly: w.admin} {
		request := heldCall(w.target(), `{"table":"users"}`)
		request.Audience = audience
		q := apptest.Must(w.Ask.Open(ctx, w.principal(ana.Key), request))
		if _, err := w.Ask.Answer(ctx, other, q.ID, ask.Reply{Approve: new(true)}); err == nil {
			t.Errorf("%s: %s approved a call of ana's agent", audience, other.Name)
		} else if _, err := w.Ask.Answer(ctx, ana.Principal, q.ID, ask.Reply{Approve: new(true)}); err != nil {
			t.Errorf("%s: ana's approval gave %v", audience, err)
		}
	}
}
