package access_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/base/fault"
)

func isSignedIn(p *apptest.Perch, signIn string) bool {
	_, err := p.Access.Authenticate(p.T.Context(), access.Proof{Kind: access.ViaSignIn, Secret: signIn}, access.View)
	return err == nil
}

func keyID(p *apptest.Perch, key string) string {
	return apptest.Decode[v1.Me](p.Do(key, "GET /me", nil)).KeyID
}

func TestABadInvitationIsRefusedByItsField(t *testing.T) {
	p := apptest.Start(t)
	for body, says := range map[string]string{
		`{}`:                                "email is required",
		`{"email":"ada"}`:                   "one plain e-mail address",
		`{"email":"Ada <ada@example.com>"}`: "one plain e-mail address",
		`{"email":"a@example.com, b@example.com"}`:                            "one plain e-mail address",
		`{"email":"a@example.com\nBcc: b@example"}`:                           "one plain e-mail address",
		`{"email":"` + strings.Repeat("a", 250) + `@example.com"}`:            "the limit is 254",
		`{"email":"a@example.com","role":"agent"}`:                            "Invalid role 'agent'",
		`{"email":"a@example.com","name":"` + strings.Repeat("n", 201) + `"}`: "the limit is 200",
	} {
		p.Do(p.Admin, "POST /people", body).Expect(http.StatusBadRequest, says)
	}
	p.Do(p.Admin, "POST /keys", `{"role":"member"}`).Expect(http.StatusBadRequest, "Invalid role")
	p.Do(p.Admin, "GET /people", nil).Expect(http.StatusOK, "[]")
}

func TestRemovalEndsAllThatIsAPersonsAndKeepsTheirName(t *testing.T) {
	p := apptest.Start(t)
	elsewhere := apptest.Start(t, p.Beside)
	ada := p.Person("default", "ada@example.com", access.Member)
	link := apptest.Must(p.Access.OwnLink(t.Context(), ada.Principal))
	elsewhere.Do(ada.Key, "GET /me", nil).Expect(http.StatusOK)

	p.Do(p.Admin, "DELETE /people/"+ada.ID, nil).Expect(http.StatusNoContent)
	p.Clock.Add(10 * time.Second)
	elsewhere.Do(ada.Key, "GET /me", nil).Expect(http.StatusUnauthorized, "owner was removed")
	p.Do(p.Admin, "GET /people", nil).Expect(http.StatusOK, "[]")
	p.Do(p.Admin, "GET /people?include_removed=true", nil).Expect(http.StatusOK, `"status":"removed"`)
	p.Do(p.Admin, "POST /keys", `{"owner":"ada@example.com"}`).Expect(http.StatusBadRequest, "invite them first")
	p.Do(p.Admin, "POST /people/"+ada.ID+"/link", nil).Expect(http.StatusConflict, "was removed")
	if owner, err := p.Access.OwnerByEmail(t.Context(), "default", "ADA@example.com"); owner != ada.Owner {
		t.Errorf("%+v, %v", owner, err)
	}
	if isSignedIn(p, ada.SignIn) {
		t.Error("her sign-in still works")
	}

	if again := p.Person("default", "ada@example.com", access.Member); again.ID != ada.ID {
		t.Error("she came back as someone else")
	}
	p.Do(ada.Key, "GET /me", nil).Expect(http.StatusUnauthorized)
	if _, err := p.Access.UseLink(t.Context(), link.Token, ""); err == nil || isSignedIn(p, ada.SignIn) {
		t.Errorf("coming back revived her sign-in, or her link (%v)", err)
	}
}

func TestAKeyNeverOutranksItsOwner(t *testing.T) {
	p := apptest.Start(t)
	ada := p.Person("default", "ada@example.com", access.Admin)
	admin := apptest.Decode[rest.CreatedKey](p.Do(p.Admin, "POST /keys", `{"role":"admin","owner":"ada@example.com"}`)).Secret
	for _, step := range []struct {
		role               string
		adminKey, agentKey int
	}{{"member", 401, 200}, {"viewer", 401, 401}, {"admin", 200, 200}} {
		p.Do(p.Admin, "PATCH /people/"+ada.ID, `{"role":"`+step.role+`"}`).Expect(http.StatusOK)
		p.Do(admin, "GET /me", nil).Expect(step.adminKey)
		p.Do(ada.Key, "GET /me", nil).Expect(step.agentKey)
	}
}

func TestAKeyGainsAndLosesAnOwnerAndAnExpiry(t *testing.T) {
	p := apptest.Start(t)
	p.Person("default", "ada@example.com", access.Member)
	p.Workspace("lab")
	p.Person("lab", "bo@example.com", access.Member)
	edit := func(body string) apptest.Reply { return p.Do(p.Admin, "PATCH /keys/"+keyID(p, p.Agent), body) }

	edit(`{"owner":"bo@example.com"}`).Expect(http.StatusBadRequest, "a person in this workspace")
	edit(`{"owner":"ada@example.com","expires_at":"2d"}`).Expect(http.StatusOK, `"expires_at":"2077-03-03T09:00:00Z"`)
	edit(`{"label":"ci"}`).Expect(http.StatusOK, "ada@example.com", "2077-03-03")
	if key := apptest.Decode[rest.Key](edit(`{"owner":null,"expires_at":""}`)); key.Owner != "" || !key.ExpiresAt.IsZero() {
		t.Errorf("%+v", key)
	}
	for _, bad := range []string{"soon", "0d", "2077-02-30", "2077-03-01T09:00:00Z", "0001-01-01", "9999-12-31T23:00:00-05:00"} {
		edit(`{"expires_at":"`+bad+`"}`).Expect(http.StatusBadRequest, "expires_at must be")
	}

	edit(`{"expires_at":"2077-03-01T10:00:02+01:00"}`).Expect(http.StatusOK)
	p.Clock.Add(time.Second)
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusOK)
	p.Clock.Add(time.Second)
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusUnauthorized, "expired at 2077-03-01T09:00:02Z")
}

func TestAWorkspaceKeepsAnAdmin(t *testing.T) {
	p := apptest.Start(t)
	id := keyID(p, p.Admin)
	p.Do(p.Admin, "POST /people", `{"email":"invited@example.com","role":"admin"}`).Expect(http.StatusCreated)
	for _, body := range []string{`{"expires_at":"90d"}`, `{"owner":"invited@example.com"}`} {
		p.Do(p.Admin, "PATCH /keys/"+id, body).Expect(http.StatusBadRequest, "last admin key")
	}

	ada := p.Person("default", "ada@example.com", access.Admin)
	hers := apptest.Decode[rest.CreatedKey](p.Do(p.Admin, "POST /keys", `{"role":"admin","owner":"ada@example.com"}`)).Secret
	p.Do(hers, "DELETE /people/"+ada.ID, nil).Expect(http.StatusBadRequest, "last admin")
	p.Do(hers, "PATCH /people/"+ada.ID, `{"role":"member"}`).Expect(http.StatusBadRequest, "last admin")

	p.Do(hers, "PATCH /keys/"+id, `{"expires_at":"90d"}`).Expect(http.StatusOK)
	p.Do(p.Admin, "DELETE /people/"+ada.ID, nil).Expect(http.StatusBadRequest, "last admin")
	if first := apptest.Must(p.Access.FirstKey(t.Context())); first.Secret != "" {
		t.Error("a start made an admin key, though there is an admin")
	}
}

func TestTwoPeopleWhoRemoveEachOtherLeaveOneAdmin(t *testing.T) {
	p := apptest.Start(t)
	survivor := p.Person("default", "0@example.com", access.Admin)
	p.Do(p.Admin, "DELETE /keys/"+keyID(p, p.Admin), nil).Expect(http.StatusNoContent)
	for _, name := range "abcdefghij" {
		rival := p.Person("default", string(name)+"@example.com", access.Admin)
		var both sync.WaitGroup
		var ofRival, ofSurvivor error
		both.Go(func() { ofRival = p.Access.RemovePerson(t.Context(), survivor.Principal, rival.ID) })
		both.Go(func() { ofSurvivor = p.Access.RemovePerson(t.Context(), rival.Principal, survivor.ID) })
		both.Wait()
		if (ofRival == nil) == (ofSurvivor == nil) {
			t.Fatalf("the removals gave %v and %v", ofRival, ofSurvivor)
		}
		if ofSurvivor == nil {
			survivor = rival
		}
	}
}

func TestOfRacingUsesOfAnInvitationOrALinkOneWins(t *testing.T) {
	p := apptest.Start(t)
	operator := access.System("default", "test")
	race := func(use func() (access.NewSignIn, error)) {
		t.Helper()
		var all sync.WaitGroup
		errs := make([]error, 8)
		for i := range errs {
			all.Go(func() { _, errs[i] = use() })
		}
		all.Wait()
		wins := 0
		for _, err := range errs {
			if err == nil {
				wins++
			} else if !fault.Is(err, fault.KindNotFound) {
				t.Error(err)
			}
		}
		if wins != 1 {
			t.Errorf("%d signed in", wins)
		}
	}
	invitation := apptest.Must(p.Access.Invite(t.Context(), operator, "ada@example.com", "", ""))
	race(func() (access.NewSignIn, error) {
		return p.Access.Accept(t.Context(), invitation.Token, access.Principal{}, "")
	})
	link := apptest.Must(p.Access.LinkFor(t.Context(), operator, "ada@example.com"))
	race(func() (access.NewSignIn, error) { return p.Access.UseLink(t.Context(), link.Token, "") })
}

func TestARemovedAdminCannotComeBackByALinkThatTheyKept(t *testing.T) {
	p := apptest.Start(t)
	ctx := t.Context()
	ada, bo := p.Person("default", "ada@example.com", access.Admin), p.Person("default", "bo@example.com", access.Admin)
	adas := apptest.Must(p.Access.Invite(ctx, ada.Principal, "cy@example.com", "", access.Admin))
	bos := apptest.Must(p.Access.Invite(ctx, bo.Principal, "di@example.com", "", access.Admin))
	byPerson := apptest.Must(p.Access.LinkFor(ctx, ada.Principal, bo.ID))
	key := apptest.Must(p.Access.CreateKey(ctx, ada.Principal, "spare", access.Admin))
	byKey := apptest.Must(p.Access.LinkFor(ctx, key.Principal(access.ViaKey), bo.ID))

	p.Do(p.Admin, "DELETE /people/"+ada.ID, nil).Expect(http.StatusNoContent)
	p.Do(p.Admin, "DELETE /keys/"+key.KeyID, nil).Expect(http.StatusNoContent)
	for _, link := range []access.NewLink{byPerson, byKey} {
		if _, err := p.Access.UseLink(ctx, link.Token, ""); !fault.Is(err, fault.KindNotFound) {
			t.Errorf("her link: %v", err)
		}
	}
	if _, err := p.Access.Accept(ctx, adas.Token, access.Principal{}, ""); !fault.Is(err, fault.KindNotFound) {
		t.Errorf("her invitation: %v", err)
	}
	if _, err := p.Access.Accept(ctx, bos.Token, access.Principal{}, ""); err != nil {
		t.Errorf("another admin's invitation: %v", err)
	}
}
