//go:build integration

package web_test

import (
	"fmt"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/trace"
	"perch/web/webtest"
)

func TestIntegrationATraceScrollsToItsFailureAndKeepsItsPlace(t *testing.T) {
	s := newSite(t)
	s.Do(s.Admin, "PUT /telemetry", `{"keep_content":true}`).Expect(200)
	spans := webtest.Refund(s.Now(), strings.Repeat("W", 120))
	spans[2].Error = nil
	for n := 6; n <= 120; n++ {
		parent := n - 1
		if n%20 == 0 { // chains that are deeper than the page indents
			parent = 1
		}
		spans = append(spans, webtest.Span(n, parent, trace.KindStep, fmt.Sprint("step ", n), s.Now()))
	}
	spans[len(spans)-1].Error = &trace.Error{Message: "The last step failed."}
	apptest.Must(s.Traces.Take(t.Context(), access.System(workspace, "test"), trace.Export{Spans: spans}))
	agentID := s.Register("support-bot")

	b := openTab(t, s.URL)
	b.allow("htmx:sendAbort") // a click replaces a poll that is under way
	b.allow("htmx:afterRequest")
	b.signIn(s.Admin)
	b.open("/agents/" + agentID + "/run?run_id=" + webtest.TraceID)
	b.sees("#open-span", "The last step failed.")
	const inView = `(() => {
		const list = document.querySelector("#spans").getBoundingClientRect();
		const row = document.querySelector("#spans [aria-current]").getBoundingClientRect();
		return row.top >= list.top && row.bottom <= list.bottom;
	})()`
	b.until(inView)

	b.do(`window.sameDocument = true`)
	b.click("#span-" + webtest.TraceID + "-" + webtest.SpanID(2) + " a.span")
	b.sees("#conversation", "Refund order A1.")
	s.report("other", "1", webtest.Failure("A change, so that the poll builds the page", ""))
	b.poll()
	b.until(`!document.querySelector(".htmx-request")`)
	b.sees("#conversation", "Refund order A1.")
	b.click("#trace > header a.button")
	b.sees("#open-span", "The last step failed.")
	b.until(inView + " && window.sameDocument")

	b.open("/agents/" + agentID + "/run?run_id=" + webtest.TraceID + "&span=" + webtest.SpanID(2))
	b.inspect("trace")
}
