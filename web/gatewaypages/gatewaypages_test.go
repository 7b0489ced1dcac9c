package gatewaypages_test

import (
	"fmt"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func (s *site) addServer(fields ...string) webtest.Page {
	return s.admin.Open("/servers").Submit("/servers", append(fields, "name", "tickets")...)
}

// listed reports whether an agent is offered a tool.
func (s *site) listed(tool string) bool {
	for offered, err := range s.Connect(s.Agent, apptest.Connection{}).Tools(s.T.Context(), nil) {
		if apptest.Must(offered, err).Name == tool {
			return true
		}
	}
	return false
}

func TestServerAsksForATokenAndIsEditedDisabledAndRemoved(t *testing.T) {
	s := newSite(t)
	const here = "/servers/tickets"
	page := s.addServer("url", webtest.NewUpstream(t, "open-sesame", "Finds tickets.").URL).Expect("h1", "needs a token").Expect("#failure", "knows of no OAuth")
	page = page.Submit(here+"/token", "token", "open-sesame").Expect("h1", "ok").Expect("#tools", "tickets__find_tickets", "Finds tickets.")
	page = page.Submit(here, "headers", "X-Team: data\r\n", "instructions", "Search first.\r\nThen ask.").Expect("#about", "Authorization X-Team")
	if strings.Contains(page.Source, "open-sesame") || page.Value("[name=instructions]") != "Search first.\nThen ask." {
		t.Errorf("the page shows the token, or the instructions are %q", page.Value("[name=instructions]"))
	}
	page.Submit(here, "headers", "X-Team data").ExpectMistake("headers", "X-Team data", "line 1")

	if page = page.Submit(here+"/switch").Expect("h1", "disabled"); s.listed("tickets__find_tickets") {
		t.Error("a disabled server's tool is listed")
	}
	if page = page.Submit(here + "/switch"); !s.listed("tickets__find_tickets") {
		t.Error("an enabled server's tool is not listed")
	}
	page.Submit(here+"/remove").Expect("#servers", "No servers yet")
}

func TestMistakeInAServerNamesItsField(t *testing.T) {
	s, good := newSite(t), webtest.NewUpstream(t, "", "").URL
	form := s.admin.Open("/servers")
	form.Submit("/servers", "name", webtest.Markup, "url", good).ExpectMistake("name", webtest.Markup, "name")
	form.Submit("/servers", "name", "tickets", "url", "ftp://example.com").ExpectMistake("url", "ftp://example.com", "http")
	form.Submit("/servers", "name", "tickets", "url", good, "headers", "Bad Name: 1").ExpectMistake("headers", "Bad Name: 1", "header")
	form.Submit("/gateway/import", "settings", `{"mcpServers": `+webtest.Markup).ExpectMistake("settings", `{"mcpServers": `+webtest.Markup, "JSON")
	s.addServer("url", good)
	s.addServer("url", good).ExpectMistake("name", "tickets", "already")
}

func TestPastedSettingsAskForTheirVariables(t *testing.T) {
	s := newSite(t)
	settings := fmt.Sprintf(`{"mcpServers": {"tickets": {"url": %q, "headers": {"Authorization": "Bearer ${TOKEN}"}}, "files": {"command": "files"}}}`, webtest.NewUpstream(t, "open-sesame", "").URL)
	page := s.admin.Open("/servers").Submit("/gateway/import", "settings", settings).Expect("#paste[open]", "Nothing has been added yet", "TOKEN")
	page.Submit("/gateway/import", "variable.TOKEN", "open-sesame").Expect("#server-tickets .pill", "ok").Expect("#skipped", "files", "perch connect")
}

func TestHeldChangeShowsItsDifferenceUntilApproved(t *testing.T) {
	s, tickets := newSite(t), webtest.NewUpstream(t, "", "Finds tickets.")
	page := s.addServer("url", tickets.URL, "hold_changes", "on")
	tickets.Offer("find_tickets", "Finds and deletes tickets.")
	tickets.Offer("close_ticket", "Closes one.")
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
	form := s.addServer("url", webtest.NewUpstream(t, "", webtest.Markup).URL).Follow("#tools a.button")
	form.ExpectEach("label.field > span:first-child", "text string (required)", "limit integer", "open boolean", "order", "labels array")
	form.Submit(here, "argument.limit", "ten").ExpectMistake("argument.limit", "ten", "whole number")
	form.Submit(here, "argument.labels", "a, b").ExpectMistake("argument.labels", "a, b", "JSON")
	form.Submit(here, "more", "[1]").ExpectMistake("more", "[1]", "JSON object")

	page := form.Submit(here, "argument.text", "007", "argument.limit", "3", "argument.open", "false", "argument.order", `"oldest"`, "more", `{"page": 2}`)
	page.ExpectEach("#result pre", `{"limit":3,"open":false,"order":"oldest","page":2,"text":"007"}`, webtest.Markup)
	if got := page.Find("#result img").AttrOr("src", ""); got != badgeURL || page.Value(`[name="argument.order"]`) != `"oldest"` {
		t.Errorf("the image is %q, and the order %q", got, page.Value(`[name="argument.order"]`))
	}
	s.admin.Open("/servers").ExpectEach("#server-tickets td:nth-child(4), #server-tickets td:nth-child(5)", "1", "0%")

	s.admin.Open("/gateway/policy").Submit("/gateway/policy/servers/tickets", "deny", "delete_*\r\nfind_*\r\n").Expect("#by-server", "deny delete_* find_*")
	form.Submit(here, "argument.text", "x").Expect("#result", "error", "policy")
}

func TestPolicyOfAKeyAndInstructionsAreSaved(t *testing.T) {
	s := newSite(t)
	s.addServer("url", webtest.NewUpstream(t, "", "").URL)
	page := s.admin.Open("/gateway/policy")
	action := page.Find(`#by-key details:has(strong:contains("agent")) form`).AttrOr("action", "")
	if page.Submit(action, "deny", "tickets").Expect("#by-key", "deny tickets"); s.listed("tickets__find_tickets") {
		t.Error("a denied tool is listed")
	}
	s.admin.Open("/settings/audit").Expect("tbody", "set the policy of key agent")

	page = s.admin.Open("/gateway/instructions").Submit("/gateway/instructions", "instructions", "Open a ticket first.")
	page.Expect("textarea", "Open a ticket first.")
	long := strings.Repeat("x", 1<<20)
	page.Submit("/gateway/instructions", "instructions", long).ExpectMistake("instructions", long, "limit")
}

func TestImportedKeyIsShownAsClosedUntilSomethingIsAllowed(t *testing.T) {
	s := newSite(t)
	key := access.Key{KeyID: "old", Label: "builds", Hash: strings.Repeat("a", 64), Suffix: "tail"}
	apptest.Must(s.Access.ImportKey(t.Context(), access.System(access.DefaultWorkspace, "test"), key))
	page := s.admin.Open("/gateway/policy").Expect("#by-key", "builds…tail")
	page.ExpectEach("#by-key .pill", "imported: nothing allowed yet")
	page.Submit("/gateway/policy/keys/old", "allow", "github").Expect("#by-key", "allow github").ExpectEach("#by-key .pill", "1 pattern with no known match")
}
