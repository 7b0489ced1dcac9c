package fleetpages_test

import (
	"fmt"
	"slices"
	"testing"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/trace"
	"perch/web/webtest"
)

// export stores spans, and returns the address of their run's page.
func (s *site) export(by access.Principal, spans []trace.Span) string {
	for batch := range slices.Chunk(spans, 500) {
		apptest.Must(s.Traces.Take(s.T.Context(), by, trace.Export{Spans: batch}))
	}
	return "/agents/" + s.Register("support-bot") + "/run?run_id=" + webtest.TraceID
}

func row(n int) string { return "#span-" + webtest.TraceID + "-" + webtest.SpanID(n) }

func TestATraceOpensAtItsFirstFailure(t *testing.T) {
	s := newSite(t)
	page := s.admin.Open(s.export(access.System(workspace, "test"), webtest.Refund(s.Now(), "")))
	page.ExpectEach("#spans b", "support", "chat", "refund", "writer", "chat")
	page.Expect("#trace > header", "5 spans", "1.4k tokens", "$0.003", "unpriced", "1 failure")
	page.Expect("#spans [aria-current]", "refund", "The card has expired.")
	page.Expect("#span-error", "ValueError", "The card has expired.", `File "bot.py", line 9`)
	page.Expect(row(2), "1.1k", "$0.003").Expect(row(4), "300", "unpriced")
	page.Expect("#no-content", "unless an admin turns on content").Follow("#no-content a").Expect("main", "content")
	page.Follow(row(2)+" a.span").Expect("#open-span", "gpt-4o", "1,000", "One attribute was too long.", "region")

	folded := page.Follow(row(4) + " a.twist")
	folded.ExpectEach("#spans b", "support", "chat", "refund", "writer")
	folded.Follow(row(2)+" a.span").ExpectEach("#spans b", "support", "chat", "refund", "writer")
	folded.Follow(row(4)+" a.twist").ExpectEach("#spans b", "support", "chat", "refund", "writer", "chat")
}

func TestContentReadsAsAConversationToThoseWhoMaySeeIt(t *testing.T) {
	s := newSite(t)
	s.Do(s.Admin, "PUT /telemetry", `{"keep_content":true}`).Expect(200)
	owner, other := s.Person(workspace, "ada@example.com", access.Member), s.Person(workspace, "bo@example.com", access.Member)
	address := s.export(owner.Principal, webtest.Refund(s.Now(), ""))
	dashboard := apptest.Must(s.Dashboard())
	for _, reader := range []*webtest.Person{s.admin, webtest.As(t, dashboard, owner.SignIn)} {
		page := reader.Open(address)
		if got := page.Find("#arguments").Text() + page.Find("#result").Text(); got != "{\n  \"order\": \"A1\"\n}No refund.\nAsk the bank." {
			t.Errorf("the tool's arguments and result read %q", got)
		}
		page = page.Follow(row(2) + " a.span")
		page.Expect("#conversation > details", "1 earlier message", "Be brief.")
		page.ExpectEach("#conversation > .message", "user Hello.", "assistant Hello.", "user I have a problem.", "user Refund order A1.", `assistant Calls refund{ "order": "A1" }`)
		page.Follow(row(5)+" a.span").Expect("#no-content", "has no prompt")
	}
	page := webtest.As(t, dashboard, other.SignIn).Open(address).Expect("#no-content", "only to admins and the run's owner")
	if page.Find("#arguments, #result").Length() > 0 {
		t.Error("another member sees the content")
	}
}

func TestEverySpanAndFailureOfALargeTraceCanBeReached(t *testing.T) {
	s := newSite(t)
	spans := []trace.Span{webtest.Span(1, 0, trace.KindAgent, "root", s.Now())}
	for n := 2; n <= 1000; n++ {
		spans = append(spans, webtest.Span(n, 1, trace.KindStep, fmt.Sprint("step ", n), s.Now()))
	}
	spans[649].Error, spans[998].Error = &trace.Error{Message: "first"}, &trace.Error{Message: "second"}
	address := s.export(access.System(workspace, "test"), spans)

	page := s.admin.Open(address).Expect("#span-error", "first").Expect("#trace > footer", "601 to 900 of 1,000").Expect(row(1), "root")
	page.Follow(`a:contains("Next failure")`).Expect("#span-error", "second").Follow(`a:contains("Previous failure")`).Expect("#span-error", "first")

	seen := map[string]bool{}
	for page = s.admin.Open(address + "&span=" + webtest.SpanID(1)); ; page = page.Follow(`a:contains("Later spans")`) {
		for _, name := range page.Each("#spans b") {
			seen[name] = true
		}
		if page.Find(`a:contains("Later spans")`).Length() == 0 {
			break
		}
	}
	if len(seen) != len(spans) {
		t.Errorf("the pages show %d spans of %d", len(seen), len(spans))
	}
	s.admin.Open(address+"&span=ff").Expect("body", "no such span")
}
