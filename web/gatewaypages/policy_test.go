package gatewaypages_test

import (
	"fmt"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

func TestPolicyPageShowsWhatAPersonEndsUpWith(t *testing.T) {
	s := newSite(t)
	s.addServer("url", upstreamtest.NewMock(t, "find", "delete_ticket").URL)
	s.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	const filter = "/gateway/policy/people/ana@example.com"
	page := s.admin.Open("/gateway/policy")
	page.Submit(filter, "deny", "tickets.delete_ticket").ExpectMistake("deny", "tickets.delete_ticket", "tickets__delete_ticket")
	page = page.Submit(filter, "deny", "Delete_Ticket wipe").Expect("#by-person", "1 pattern with no known match").Expect("#by-person .unmatched", "wipe")
	tools := page.Follow("#by-person a.button").Expect("h1", "ana@example.com")
	tools.ExpectEach("#decisions td:last-child", "allowed", "allowed", "denied")
	tools.Expect("#decisions tr:last-child", "delete_ticket", `The person's filter denies "Delete_Ticket wipe".`)
	s.admin.Open(filter+"/tools?server=files&tool=wipe").Expect("#decisions", "stdio", "denied")
	page.Follow(`#by-key details:has(strong:contains("laptop")) a.button`).Expect(".page-head", "ana@example.com").Expect("#decisions", "denied")
}

func TestOneSwitchHoldsWhatIsNotReadOnlyAndKeepsTheRestOfTheFilter(t *testing.T) {
	s := newSite(t)
	s.addServer("url", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	const filter = "/gateway/policy/servers/tickets"
	page := s.admin.Open("/gateway/policy")
	page.Submit(filter, "ask", "pictur").ExpectMistake("ask", "pictur", "picture")
	page.Submit(filter, "deny", "fail", "ask", "picture", "approvers", "admins").Expect("#by-server summary", "ask picture")

	server := s.admin.Open("/servers/tickets").Submit("/servers/tickets/ask").Expect("#asking", "Stop asking")
	for tool, pill := range map[string]string{"add": "read-only", "echo": "needs approval", "fail": "denied"} {
		server.Expect(fmt.Sprintf(`#tools tr:contains("tickets__%s") .pill`, tool), pill)
	}
	s.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	const held = "/gateway/policy/people/ana@example.com/tools?verdict=ask"
	s.admin.Open(held).Expect(`#decisions tr:contains("echo")`, "needs approval", "not marked read-only", "Only an admin can approve")

	s.Gateway.HoldWait = 0
	s.admin.Open("/servers/tickets/console?tool=echo").Submit("/servers/tickets/console").Expect("#result", "Not made yet", "needs approval")

	server.Submit("/servers/tickets/ask").Expect("#asking", "Ask first")
	s.admin.Open(held).ExpectEach("#decisions .mono", "picture")
}

func TestRejectedTokenIsNotShownAsSaved(t *testing.T) {
	s := newSite(t)
	added := s.addServer("url", webtest.NewUpstream(t, "open-sesame", "").URL)
	rejected := added.Submit("/servers/tickets/token", "token", "wrong")
	rejected.ExpectMistake("token", "", "rejected this token")
	edited := rejected.Submit("/servers/tickets", "headers", "Authorization: Bearer wrong2").Expect("#failure", "is stored", "rejected its token")
	for _, page := range []webtest.Page{added, rejected, edited} {
		if page.Expect("h1", "needs a token").Find(".notice.ok").Length() > 0 {
			t.Errorf("the page says %q", page.Says(".notice.ok"))
		}
	}
	edited.Submit("/servers/tickets/token", "token", "open-sesame").Expect(".notice.ok", "Token saved")
}

func TestServersPageStaysSmallWhenAllOfItsToolsChange(t *testing.T) {
	s, mock := newSite(t), upstreamtest.NewMock(t)
	offer := func(word string) {
		tools := make([]string, 1000)
		for i := range tools {
			tools[i] = upstreamtest.Tool(fmt.Sprint("tool", i), strings.Repeat(word, 3000))
		}
		mock.SetTools(tools...)
	}
	offer("'")
	page := s.addServer("url", mock.URL)
	offer("&")
	page = page.Submit("/servers/tickets/refresh").Expect("#changes", "1,000 changes to review", "Approve all pages")
	if len(page.Source) > 2<<20 {
		t.Errorf("the page has %d bytes", len(page.Source))
	}
	if first := page.Says("#changes h3:first-of-type"); page.Follow("#changes a[rel=next]").Says("#changes h3:first-of-type") == first {
		t.Error("the second page repeats the first")
	}
	if more := page.Follow("#tools footer a").Says("#tools"); strings.Contains(more, "tickets__tool0") || !strings.Contains(more, "tickets__tool") {
		t.Errorf("the second page of tools has %.200s", more)
	}
}
