package web_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/store/paging"
	"perch/web/webtest"
)

// hook is the far end of a webhook, which counts its messages.
type hook struct {
	URL      string
	messages atomic.Int32
}

func newHook(t *testing.T) *hook {
	h := &hook{}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { h.messages.Add(1) }))
	t.Cleanup(server.Close)
	h.URL = server.URL + "/private-path"
	return h
}

// lastChanges gives what the newest audit entry says was changed.
func (s *site) lastChanges() string {
	var changes []string
	for _, c := range apptest.Must(s.Access.AuditList(s.T.Context(), workspace, paging.Request{Limit: 1})).Rows[0].Changes {
		changes = append(changes, fmt.Sprintf("%s: %s > %s", c.Field, c.From, c.To))
	}
	return strings.Join(changes, "; ")
}

func (s *site) expectChanges(want string) {
	s.T.Helper()
	if got := s.lastChanges(); got != want {
		s.T.Errorf("the audit entry says %q, want %q", got, want)
	}
}

func (s *site) addServer() {
	server := gateway.NewServer{Name: "tickets", URL: webtest.NewUpstream(s.T, "", "").URL}
	apptest.Must(s.Gateway.Add(s.T.Context(), access.System(workspace, "test"), server))
}

func TestRepeatedFormShowsTheSameKeyAndStoresItNowhere(t *testing.T) {
	s := newSite(t)
	form := s.admin.Open("/settings/workspaces")
	key := form.Submit("/settings/workspaces", "name", "research").Says(".secret pre")
	if again := form.Submit("/settings/workspaces", "name", "research"); again.Says(".secret pre") != key || key == "" {
		t.Fatalf("the first answer has the key %q, and the second says %s", key, again.Says("main"))
	}
	for _, item := range apptest.Must(s.Table.Scan(t.Context(), "")).Items {
		if bytes.Contains(item.Data, []byte(key)) {
			t.Errorf("%v holds the key", item.Key)
		}
	}
	form.Submit("/settings/workspaces", "name", "sales").Expect("main", "sales")
	s.admin.Open("/settings/workspaces").Submit("/settings/workspaces", "name", "research").Expect(".notice.bad", "already exists")

	form.Submit("/logout")
	if again := form.Submit("/settings/workspaces", "name", "research"); strings.Contains(again.Source, key) {
		t.Error("the key is shown again after signing out")
	}
	form.Submit("/logout").Expect(".notice.ok", "signed out")
}

func TestAcceptedInvitationSignsInNoOtherBrowser(t *testing.T) {
	s := newSite(t)
	invitation := apptest.Must(s.Access.Invite(t.Context(), access.System(workspace, "test"), "ada@example.com", "", access.Member))
	form := webtest.Stranger(t, s.dashboard).Open(access.InvitationPath + "?token=" + invitation.Token)
	for range 2 {
		form.Submit(access.InvitationPath).Expect(".account", "ada@example.com")
	}
	fields := url.Values{}
	for _, name := range []string{"xsrf", "form_id", "form_workspace", "token"} {
		fields.Set(name, form.Value("[name="+name+"]"))
	}
	if page := webtest.Stranger(t, s.dashboard).Send(http.MethodPost, access.InvitationPath, fields); page.Status/100 != 4 {
		t.Errorf("a copy of the form got %d: %s", page.Status, page.Says(".account"))
	}
}

func TestInvitationIsNotReplayedByThoseWhoKeepNoCookies(t *testing.T) {
	s := newSite(t)
	invitation := apptest.Must(s.Access.Invite(t.Context(), access.System(workspace, "test"), "ada@example.com", "", access.Member))
	fields := url.Values{"form_id": {"same"}, "token": {invitation.Token}}
	webtest.Stranger(t, s.dashboard).Send(http.MethodPost, access.InvitationPath, fields).Expect(".account", "ada@example.com")
	if page := webtest.Stranger(t, s.dashboard).Send(http.MethodPost, access.InvitationPath, fields); page.Status != http.StatusNotFound {
		t.Errorf("a copy of the form got %d", page.Status)
	}
}

func TestSameFormWithAnotherFileIsNoRepeat(t *testing.T) {
	s := newSite(t)
	form := s.admin.Open("/knowledge")
	form.Upload("/knowledge", "files", "a.md", "First text.")
	form.Upload("/knowledge", "files", "a.md", "Other text.").Submit("/knowledge/uploads/answer", "if_exists", "replace").Follow("#knowledge-sources a.name").Expect("main", "Other text.")
}

func TestNewWebhookURLOutlivesAnotherMistake(t *testing.T) {
	s, target := newSite(t), newHook(t)
	rule := s.addRule()
	here := "/alerts/" + rule.ID
	page := s.admin.Open(here).Submit(here, "webhook_url", target.URL, "agent_pattern", "etl-[")
	page.ExpectMistake("agent_pattern", "etl-[", "Agent name pattern has an unclosed [")
	page = page.Submit(here, "agent_pattern", "etl-*", "do", "test").Expect(".notice.ok", "accepted", "not saved")
	if strings.Contains(page.Source, "private-path") || target.messages.Load() != 1 {
		t.Errorf("the page shows the address, or the test sent it %d messages", target.messages.Load())
	}
	s.expectChanges("")

	page.Submit(here).Expect(".notice.ok", "saved")
	s.expectChanges("Agent name pattern:  > etl-*; Webhook URL: " + rule.Target.URL + " > " + strings.TrimSuffix(target.URL, "private-path") + "…")
	s.report("etl-1", "1", webtest.Failure("Disk is full", ""))
	if s.RunJobs(); target.messages.Load() != 2 {
		t.Errorf("the new address got %d messages, want the test and the alert", target.messages.Load())
	}
}

func TestRefusedWebhookURLIsNotDroppedBySavingAgain(t *testing.T) {
	s := newSite(t)
	here := "/alerts/" + s.addRule().ID
	s.admin.Open(here).Submit(here, "webhook_url", "ftp://example.com/x").Submit(here).ExpectMistake("webhook_url", "", "Webhook URL must start with")
}

func TestStaleFormSaysWhatChangedAndUndoesNothing(t *testing.T) {
	s := newSite(t)
	s.addServer()
	rule, agent := "/alerts/"+s.addRule().ID, "/agents/"+s.report("nightly", "1", webtest.Status(fleet.Completed, "Done"))
	s.admin.Open("/catalog").Submit("/catalog/policy", "policy", "approved")
	other := s.signIn(s.Key(workspace, access.Admin))
	for _, c := range []struct {
		page, action string
		// theirs is saved first, and then mine from an older page.
		theirs, mine []string
		news, saves  string
	}{
		{"/servers/tickets", "/servers/tickets", []string{"hold_changes", "on"}, []string{"instructions", "Be brief."},
			"Hold new and changed tools is now: on.", "Custom instructions:  > Be brief."},
		{rule, rule, []string{"condition", "budget_exceeded", "max_tokens", "900"}, []string{"name", "Pager"},
			"Condition is now: “A budget is exceeded”. Token limit is now: 900.", "Name: On call > Pager"},
		{"/gateway/policy", "/gateway/policy/servers/tickets", []string{"deny", "find_*"}, []string{"allow", "find_tickets"},
			"Deny is now: find_*.", "Allow:  > find_tickets"},
		{"/gateway/instructions", "/gateway/instructions", []string{"instructions", "Ask first."}, []string{"instructions", "Just do it."},
			"Text is now: Ask first.", "Text: Ask first. > Just do it."},
		{agent, agent + "/expect", []string{"schedule", "0 9 * * *"}, []string{"expect_within_seconds", "15m"},
			"Schedule is now: 0 9 * * *.", "Silent after:  > 15m0s"},
		{"/catalog", "/catalog/policy", []string{"policy", "discovery"}, []string{"policy", "remote"},
			"Policy is now: discovery.", "Policy: discovery > remote"},
	} {
		stale := s.admin.Open(c.page)
		other.Open(c.page).Submit(c.action, c.theirs...)
		theirs := s.lastChanges()

		refused := stale.Submit(c.action, c.mine...).Expect(".notice.bad", "someone else changed this", c.news)
		typed := refused.Value(fmt.Sprintf("form[action=%q] [name=%s]", c.action, c.mine[0]))
		if refused.Status != http.StatusConflict || typed != c.mine[1] {
			t.Errorf("%s answers %d, and holds %q", c.action, refused.Status, typed)
		}
		s.expectChanges(theirs)
		refused.Submit(c.action).Expect(".notice.ok", "saved")
		s.expectChanges(c.saves)
	}
}

func TestFormForANewFilterDoesNotDropTheOneThatExists(t *testing.T) {
	s := newSite(t)
	const here = "/gateway/policy/servers"
	stale := s.admin.Open("/gateway/policy")
	s.admin.Open("/gateway/policy").Submit(here, "server", "files", "deny", "delete_*\nmove_*", "ask_unless_read_only", "on", "approvers", "admins")
	stale.Submit(here, "server", "files", "allow", "read_*").Expect(".notice.bad", "Deny is now: delete_*, move_*.").Submit(here)
	s.expectChanges("Allow:  > read_*")
}

func TestFormStaysStaleThroughAMistakeOfItsOwn(t *testing.T) {
	s := newSite(t)
	s.addServer()
	const here = "/servers/tickets"
	stale := s.admin.Open(here)
	s.admin.Open(here).Submit(here, "hold_changes", "on")
	stale.Submit(here, "headers", "no colon").Submit(here, "headers", "").Expect(".notice.bad", "someone else changed this")
}

func TestChangeThatAFormLeavesAloneDoesNotMakeItStale(t *testing.T) {
	s := newSite(t)
	here := "/alerts/" + s.addRule().ID
	form := s.admin.Open(here)
	s.admin.Open(here).Submit(here + "/enabled")
	form.Submit(here, "name", "Pager").Expect("#alerts-rules", "Pager", "disabled")
}

func TestAuditSaysWhatChangedButNoSecret(t *testing.T) {
	s := newSite(t)
	s.addServer()
	edit := func(path string, fields ...string) {
		s.admin.Open(path).Submit(path, fields...).Expect(".notice.ok", "saved")
	}
	edit("/servers/tickets", "headers", "X-Key: private-1")
	s.expectChanges("Headers:  > X-Key")
	edit("/servers/tickets", "headers", "X-Key: private-2")
	s.expectChanges("Headers:  > replaced")

	filler := strings.Repeat("Be careful. ", 200)
	edit("/gateway/instructions", "instructions", filler+"Ask Ada. "+filler)
	edit("/gateway/instructions", "instructions", filler+"Use password=private-3 now. "+filler)
	if got := s.lastChanges(); !strings.Contains(got, "Ask Ada") || !strings.Contains(got, "Use password") || strings.Contains(got, "private") || len(got) > 300 {
		t.Errorf("the audit entry says %q", got)
	}
	s.admin.Open("/settings/audit").Expect("tbody", "Ask Ada", "Headers: X-Key", "Headers: replaced")
}

func TestFormOutlivesItsSignIn(t *testing.T) {
	s := newSite(t)
	const here = "/gateway/instructions"
	form := s.admin.Open(here)
	s.Clock.Add(access.SignInLasts)

	page := form.Submit(here, "instructions", webtest.Markup).Expect("#unsent", "Your sign-in has ended", "What you typed is kept")
	page = page.Submit("/login", "api_key", "wrong").Expect("#unsent", "What you typed is kept")
	page = page.Submit("/login", "api_key", s.Admin).Expect("h1", "has not been sent")
	if saved := apptest.Must(s.Gateway.Instructions(t.Context(), workspace)); saved != "" {
		t.Errorf("signing in saved %q", saved)
	}
	page.Submit(here).Expect(".notice.ok", "saved").Expect("textarea", webtest.Markup)
}

func TestFormTooLargeForTheSignInFormIsSentFromItsOwnTab(t *testing.T) {
	s := newSite(t)
	const here = "/gateway/import"
	form := s.admin.Open("/servers")
	s.Clock.Add(access.SignInLasts)

	settings := fmt.Sprintf(`{"note": %q, "mcpServers": {"tickets": {"url": %q}}}`, strings.Repeat("x", 100_000), webtest.NewUpstream(t, "", "").URL)
	page := form.Submit(here, "settings", settings).Expect("#unsent", "opens another tab")
	page.Submit("/login", "api_key", s.Admin)
	page.Submit(here).Expect("#unsent", "another sign-in").Submit(here).Expect("main", "tickets")
}

func TestPageOfOneWorkspaceNeitherShowsNorChangesAnother(t *testing.T) {
	s := newSite(t)
	const here = "/gateway/instructions"
	form := s.admin.Open(here)
	s.admin.Open("/login").Submit("/login", "api_key", s.Workspace("other"))

	poll := s.admin.Open("/", "HX-Request", "true", "HX-Target", "main", "X-Perch-Workspace", form.Find("body").AttrOr("data-workspace", ""))
	if poll.Status != http.StatusPreconditionFailed {
		t.Errorf("the old page's poll got %d", poll.Status)
	}
	page := form.Submit(here, "instructions", "Ask first.").Expect("#unsent", "“default”", "“other”")
	page = page.Submit(here).Expect("#unsent", "“default”", "“other”")

	s.admin.Open("/login").Submit("/login", "api_key", s.Admin)
	page.Submit(here).Expect("#unsent", "another sign-in").Submit(here).Expect(".notice.ok", "saved")
	got := []string{apptest.Must(s.Gateway.Instructions(t.Context(), workspace)), apptest.Must(s.Gateway.Instructions(t.Context(), "other"))}
	if !slices.Equal(got, []string{"Ask first.", ""}) {
		t.Errorf("the two workspaces have the instructions %q", got)
	}
}

func TestUploadOfAnySizeEndsOnAPage(t *testing.T) {
	s := newSite(t)
	admin := webtest.SignIn(t, apptest.Must(s.Handler()), s.Admin)
	for size, says := range map[int]string{4 << 20: "a.md: the file is binary", 5_000_000: "limit of 4 MiB", 9_000_000: "limit of 4 MiB"} {
		admin.Open("/knowledge").Upload("/knowledge", "files", "a.md", strings.Repeat("\x00", size)).Expect("main", says)
	}
}
