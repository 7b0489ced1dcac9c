package cli_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// adminOf returns a machine whose commands use a Perch's admin key.
func adminOf(t *testing.T, p *apptest.Perch) *perchtest.Machine {
	m := perchtest.New(t)
	m.Env = append(m.Env, "PERCH_URL="+p.URL, "PERCH_API_KEY="+p.Admin)
	return m
}

// follow opens a printed link in a new browser, and presses its button.
func follow(p *apptest.Perch, printed string) webtest.Page {
	page := webtest.Visitor(p.T, p.URL).Open(strings.TrimPrefix(strings.TrimSpace(printed), p.URL))
	return page.Submit(page.URL.Path)
}

func TestPeopleAreInvitedGivenKeysAndRemoved(t *testing.T) {
	p := apptest.Start(t)
	m := adminOf(t, p)
	m.Run("people").Expect(0, "perch people invite")
	m.Run("people", "invite", "ada").Expect(1, "e-mail address")
	invitation := m.Run("people", "invite", "ada+work@example.com", "--name", "Ada", "--role", "viewer").Expect(0).Stdout
	m.Run("people").Expect(0, "ada+work@example.com", "viewer", "invited")
	follow(p, invitation).Expect(".account", "ada+work@example.com")
	m.Run("people", "edit", "ada+work@example.com").Expect(1, "--role")
	m.Run("people", "edit", "ada+work@example.com", "--role", "member").Expect(0, "member")

	id := apptest.Decode[v1.Me](p.Do(p.Agent, "GET /me", nil)).KeyID
	m.Run("keys", "edit", id, "--owner", "ada+work@example.com", "--expires", "1d").Expect(0)
	m.Run("keys").Expect(0, "ada+work@example.com", "2077-03-02 09:00:00")
	m.Run("keys", "edit", id, "--owner", "").Expect(0)
	hers := strings.TrimSpace(m.Run("keys", "create", "--owner", "ada+work@example.com", "-q").Expect(0).Stdout)

	m.Run("people", "remove", "ada+work@example.com").Expect(0)
	m.Run("people", "--all").Expect(0, "removed", "Ada")
	p.Do(hers, "GET /me", nil).Expect(http.StatusUnauthorized)
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusOK)
}

func TestAfterARestorePeopleSignInByAnAdminsLinkAndTheRemovedStayOut(t *testing.T) {
	old, fresh := apptest.Start(t), apptest.Start(t)
	old.Workspace("lab")
	ada, bo := old.Person("lab", "ada@example.com", access.Member), old.Person("lab", "bo@example.com", access.Member)
	m := adminOf(t, old)
	m.Run("backup", "all.gz").Expect(0)

	if err := old.Access.RemovePerson(t.Context(), access.System("lab", "test"), bo.ID); err != nil {
		t.Fatal(err)
	}
	m.Run("restore", "--overwrite", "all.gz").Expect(0)
	old.Do(bo.Key, "GET /me", nil).Expect(http.StatusUnauthorized)
	m.Run("people", "link", "bo@example.com").Expect(1, "was removed")
	webtest.As(t, apptest.Must(old.Dashboard()), ada.SignIn).Open("/").Expect(".account", "ada@example.com")

	m.Env = append(m.Env, "PERCH_URL="+fresh.URL, "PERCH_API_KEY="+fresh.Admin)
	m.Run("restore", "all.gz").Expect(0)
	fresh.Do(ada.Key, "GET /me", nil).Expect(http.StatusOK, "ada@example.com")
	webtest.As(t, apptest.Must(fresh.Dashboard()), ada.SignIn).Open("/").Expect("h1", "Sign in")
	follow(fresh, m.Run("people", "link", "ada@example.com").Expect(0).Stdout).Expect(".account", "lab", "ada@example.com")
}

func TestARestoreBringsBackNoRuleOrQuestionOfSomeoneWhoStaysRemoved(t *testing.T) {
	p, receiver := apptest.Start(t), channeltest.New(t, "slack")
	for _, name := range []string{"ada", "bo"} {
		person := p.Person(access.DefaultWorkspace, name+"@example.com", access.Member)
		rule := alert.Fields{Name: new(name + "-rule"), Condition: new("agent_error"), Channel: new("slack"), URL: &receiver.URL}
		if _, _, err := p.Alerts.CreateRule(t.Context(), person.Principal, rule); err != nil {
			t.Fatal(err)
		}
		p.Do(person.Key, "POST /questions", `{"agent":"shop","run_id":"`+name+`","question":"`+name+`-question"}`).Expect(http.StatusCreated)
	}
	m := adminOf(t, p)
	m.Run("backup", "all.gz").Expect(0)
	m.Run("people", "remove", "bo@example.com").Expect(0)
	m.Run("restore", "--overwrite", "all.gz").Expect(0)

	for path, thing := range map[string]string{"/alerts": "-rule", "/questions?status=pending": "-question"} {
		if got := string(p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, "ada"+thing).Body); strings.Contains(got, "bo"+thing) {
			t.Errorf("%s has %s", path, got)
		}
	}
}

func TestARestoreLeavesOnePersonForEachAddress(t *testing.T) {
	old, fresh := apptest.Start(t), apptest.Start(t)
	old.Workspace("lab")
	ada := old.Person(access.DefaultWorkspace, "ada@example.com", access.Member)
	bo := old.Person(access.DefaultWorkspace, "bo@example.com", access.Member)
	cy := old.Person("lab", "cy@example.com", access.Member)
	m := adminOf(t, old)
	m.Run("backup", "all.gz").Expect(0)

	early := fresh.Person(access.DefaultWorkspace, "ada@example.com", access.Admin)
	fresh.Person(access.DefaultWorkspace, "bo@example.com", access.Member)
	fresh.Person(access.DefaultWorkspace, "cy@example.com", access.Viewer)
	m.Env = append(m.Env, "PERCH_URL="+fresh.URL, "PERCH_API_KEY="+fresh.Admin)
	m.Run("people", "remove", "bo@example.com").Expect(0)
	hers := strings.TrimSpace(m.Run("keys", "create", "--role", "admin", "--owner", "ada@example.com", "-q").Expect(0).Stdout)
	m.Env = append(m.Env, "PERCH_API_KEY="+hers)
	m.Run("restore", "all.gz").Expect(0)
	fresh.Clock.Add(10 * time.Second)

	var got []string
	for _, person := range apptest.Must(fresh.Access.People(t.Context(), access.DefaultWorkspace)) {
		got = append(got, fmt.Sprintf("%s %s %s", person.PersonID, person.Role, person.State))
	}
	if want := []string{ada.ID + " admin active", bo.ID + " member removed", cy.ID + " viewer active"}; !slices.Equal(got, want) {
		t.Errorf("the people are %q, want %q", got, want)
	}
	fresh.Do(bo.Key, "GET /me", nil).Expect(http.StatusUnauthorized)
	fresh.Do(cy.Key, "GET /me", nil).Expect(http.StatusOK, "lab")
	keys := []string{ada.Key, early.Key, hers}
	for _, key := range keys {
		fresh.Do(key, "GET /me", nil).Expect(http.StatusOK, "ada@example.com")
	}
	fresh.Do(fresh.Admin, "DELETE /people/ada@example.com", nil).Expect(http.StatusNoContent)
	for _, key := range keys {
		fresh.Do(key, "GET /me", nil).Expect(http.StatusUnauthorized)
	}
}

func TestWorkspacesAreCreatedGivenKeysAndDeleted(t *testing.T) {
	p := apptest.Start(t)
	m := adminOf(t, p)
	m.Run("workspaces", "create", "lab").Expect(0)
	key := strings.TrimSpace(m.Run("workspaces", "key", "lab").Expect(0).Stdout)
	m.Run("workspaces").Expect(0, "default", "lab")
	m.Run("workspaces", "delete", "lab").Expect(1, "--yes")
	p.Do(key, "GET /me", nil).Expect(http.StatusOK, `"workspace":"lab"`, `"role":"admin"`)
	m.Run("workspaces", "delete", "lab", "--yes").Expect(0)
	p.Do(key, "GET /me", nil).Expect(http.StatusUnauthorized)
}
