package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func (s *site) addServer(fields ...string) webtest.Page {
	return s.admin.Open("/servers").Submit("/servers", append(fields, "name", "tickets")...)
}

// listed reports whether an agent is offered a tool.
func (s *site) listed(tool string) bool {
	for offered, err := range s.Connect(s.Agent, apptest.Connection{}).Tools(s.T.Context(), nil) {
		if s.check(err); offered.Name == tool {
			return true
		}
	}
	return false
}

func TestServerAsksForATokenAndIsEditedDisabledAndRemoved(t *testing.T) {
	s := newSite(t)
	const here = "/servers/tickets"
	page := s.addServer("url", newUpstream(t, "open-sesame", "Finds tickets.").URL).Expect("h1", "needs a token").Expect("#token", "no OAuth")
	page = page.Submit(here+"/token", "token", "open-sesame").Expect("h1", "ok").Expect("#tools", "tickets__find_tickets", "Finds tickets.")
	page = page.Submit(here, "headers", "X-Team: data\r\n", "instructions", "Search first.\r\nThen ask.").Expect("#about", "Authorization X-Team")
	if strings.Contains(page.Source, "open-sesame") || page.Value("[name=instructions]") != "Search first.\nThen ask." {
		t.Errorf("the page shows the token, or the instructions are %q", page.Value("[name=instructions]"))
	}
	expectMistake(t, page.Submit(here, "headers", "X-Team data"), "headers", "X-Team data", "line 1")

	if page = page.Submit(here+"/switch").Expect("h1", "disabled"); s.listed("tickets__find_tickets") {
		t.Error("a disabled server's tool is listed")
	}
	if page = page.Submit(here + "/switch"); !s.listed("tickets__find_tickets") {
		t.Error("an enabled server's tool is not listed")
	}
	page.Submit(here+"/remove").Expect("#servers", "No servers yet")
}

func TestMistakeInAServerNamesItsField(t *testing.T) {
	s, good := newSite(t), newUpstream(t, "", "").URL
	form := s.admin.Open("/servers")
	expectMistake(t, form.Submit("/servers", "name", webtest.Markup, "url", good), "name", webtest.Markup, "name")
	expectMistake(t, form.Submit("/servers", "name", "tickets", "url", "ftp://example.com"), "url", "ftp://example.com", "http")
	expectMistake(t, form.Submit("/servers", "name", "tickets", "url", good, "headers", "Bad Name: 1"), "headers", "Bad Name: 1", "header")
	expectMistake(t, form.Submit("/gateway/import", "settings", `{"mcpServers": `+webtest.Markup), "settings", `{"mcpServers": `+webtest.Markup, "JSON")
	s.addServer("url", good)
	expectMistake(t, s.addServer("url", good), "name", "tickets", "already")
}

func TestPastedSettingsAskForTheirVariables(t *testing.T) {
	s := newSite(t)
	settings := fmt.Sprintf(`{"mcpServers": {"tickets": {"url": %q, "headers": {"Authorization": "Bearer ${TOKEN}"}}, "files": {"command": "files"}}}`, newUpstream(t, "open-sesame", "").URL)
	page := s.admin.Open("/servers").Submit("/gateway/import", "settings", settings).Expect("#paste[open]", "Nothing is added yet", "TOKEN")
	page.Submit("/gateway/import", "variable.TOKEN", "open-sesame").Expect("#server-tickets .pill", "ok").Expect("#skipped", "files", "perch connect")
}

func TestHeldChangeShowsItsDifferenceUntilApproved(t *testing.T) {
	s, tickets := newSite(t), newUpstream(t, "", "Finds tickets.")
	page := s.addServer("url", tickets.URL, "hold_changes", "on")
	tickets.offer("find_tickets", "Finds and deletes tickets.")
	tickets.offer("close_ticket", "Closes one.")
	page = page.Submit("/servers/tickets/refresh").Expect("#changes", "2 changes to review", "They are held")
	if page.Expect("#changes del", "Finds tickets.").Expect("#changes ins", "Finds and deletes tickets."); s.listed("tickets__close_ticket") {
		t.Error("a held tool is listed")
	}
	s.admin.Open("/servers").Expect("#server-tickets", "2 changes held")
	if page.Submit("/servers/tickets/approve").Find("#changes").Length() > 0 || !s.listed("tickets__close_ticket") {
		t.Error("approving changed nothing")
	}
}

func TestConsoleCallsAToolFromItsSchema(t *testing.T) {
	s := newSite(t)
	const here = "/servers/tickets/console"
	form := s.addServer("url", newUpstream(t, "", webtest.Markup).URL).Follow("#tools a.button")
	expectRows(t, form, "label.field > span:first-child", "text string (required)", "limit integer", "open boolean", "order", "labels array")
	expectMistake(t, form.Submit(here, "argument.limit", "ten"), "argument.limit", "ten", "whole number")
	expectMistake(t, form.Submit(here, "argument.labels", "a, b"), "argument.labels", "a, b", "JSON")
	expectMistake(t, form.Submit(here, "more", "[1]"), "more", "[1]", "JSON object")

	page := form.Submit(here, "argument.text", "007", "argument.limit", "3", "argument.open", "false", "argument.order", `"oldest"`, "more", `{"page": 2}`)
	expectRows(t, page, "#result pre", `{"limit":3,"open":false,"order":"oldest","page":2,"text":"007"}`, webtest.Markup)
	if got := page.Find("#result img").AttrOr("src", ""); got != badgeURL || page.Value(`[name="argument.order"]`) != `"oldest"` {
		t.Errorf("the image is %q, and the order %q", got, page.Value(`[name="argument.order"]`))
	}
	expectRows(t, s.admin.Open("/servers"), "#server-tickets td:nth-child(4), #server-tickets td:nth-child(5)", "1", "0%")

	s.admin.Open("/gateway/policy").Submit("/gateway/policy/servers/tickets", "deny", "delete_*\r\nfind_*\r\n").Expect("#by-server", "deny delete_* find_*")
	form.Submit(here, "argument.text", "x").Expect("#result", "error", "policy")
}

func TestPolicyOfAKeyAndInstructionsAreSaved(t *testing.T) {
	s := newSite(t)
	s.addServer("url", newUpstream(t, "", "").URL)
	page := s.admin.Open("/gateway/policy")
	action := page.Find(`#by-key details:has(strong:contains("agent")) form`).AttrOr("action", "")
	if page.Submit(action, "deny", "tickets").Expect("#by-key", "deny tickets"); s.listed("tickets__find_tickets") {
		t.Error("a denied tool is listed")
	}
	s.admin.Open("/settings/audit").Expect("tbody", "set the policy of key agent")

	page = s.admin.Open("/gateway/instructions").Submit("/gateway/instructions", "instructions", "Open a ticket first.")
	page.Expect("textarea", "Open a ticket first.")
	long := strings.Repeat("x", 1<<20)
	expectMistake(t, page.Submit("/gateway/instructions", "instructions", long), "instructions", long, "limit")
}

func TestCatalogIsSyncedBrowsedAndAServerAddedWithItsSecret(t *testing.T) {
	s := newSite(t)
	s.publish("com.example/tickets", "Finds support tickets by their text.", "https://tickets.example.com/mcp")
	page := s.admin.Open("/catalog").Expect("#catalog-servers", "Nothing is fetched yet")
	if asked, _ := s.registry.Take(); len(asked) > 0 {
		t.Error("looking at the page fetched the catalog")
	}
	page = page.Submit("/catalog/sync")
	s.RunJobs("catalog")
	s.poll(page).Expect("#catalog-servers", "com.example/tickets", "needs secrets")

	const here = "/catalog/servers/com.example%2Ftickets"
	page = s.admin.Open("/catalog?q=support").Follow("#catalog-servers a.name")
	secret := page.Find("[type=password]").AttrOr("name", "")
	expectMistake(t, page.Submit(here+"/connect"), secret, "", "key is required")
	expectMistake(t, page.Submit(here+"/connect", secret, "open-sesame", "name", "no good"), "name", "no good", "name")

	approved := page.Submit(here+"/connect", "as", "approved", secret, "open-sesame").Expect(".page-head", "ready")
	if strings.Contains(approved.Source, "open-sesame") {
		t.Error("the page shows the secret")
	}
	approved.Submit(here+"/revoke").Expect(".page-head", "needs secrets")
	page.Submit(here+"/connect", secret, "open-sesame").Expect("h1", "tickets").Expect("#about", "https://tickets.example.com", "Authorization")

	s.admin.Open("/catalog").Submit("/catalog/policy", "policy", "discovery").Expect("#catalog-servers", "discovery only")
	if got := s.admin.Open("/catalog/servers/none").Status; got != http.StatusNotFound {
		t.Errorf("an unknown server has status %d", got)
	}
}
