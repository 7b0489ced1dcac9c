package otlp_test

import (
	"strings"
	"testing"
	"time"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// notices returns what a page says of unread exports.
func notices(p *apptest.Perch, path string) []string {
	return webtest.SignIn(p.T, apptest.Must(p.Dashboard()), p.Admin).Open(path).Each("#unread .notice")
}

func TestAnExportThatPerchMakesNothingOfSaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		signal, body string
		reply, page  []string
	}{
		"plain spans": {
			signal: "traces", body: spans("service.name=web", span(2, 1, 0, 1, "SELECT", ""), span(1, 0, 0, 1, "GET <b>/</b>", "my.llm=1")),
			reply: []string{"spans from web", "OpenInference"}, page: []string{"from web", "2 spans", "GET <b>/</b>", "Turn on your framework's instrumentation"},
		},
		"plain logs": {
			signal: "logs", body: events("web", "level=info"),
			reply: []string{`"rejectedLogRecords":1`, "OTEL_LOGS_EXPORTER"}, page: []string{"from web", "1 log record."},
		},
		"other metrics": {
			signal: "metrics", body: strings.Replace(counter("s", "token", 2, "", 1), "claude_code", "jvm", 1),
			reply: []string{`"rejectedDataPoints":1`, "OTEL_METRICS_EXPORTER"}, page: []string{"a service with no name", "jvm.token.usage"},
		},
		"Codex's spans": {
			signal: "traces", body: spans("service.name=codex_exec", span(2, 1, 0, 1, "session_init", "")),
			reply: []string{`"rejectedSpans":1`, "[otel]"}, page: []string{"from codex_exec", "Codex's events"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := apptest.Start(t)
			p.Do(p.Agent, "POST //v1/"+c.signal, c.body).Expect(200, c.reply...)
			p.Do(p.Admin, "GET /agents", nil).Expect(200, "[]")
			dashboard := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Viewer)
			dashboard.Open("/").Expect("#unread", c.page...)
			dashboard.Open("/setup/arrival").Expect("#unread", c.page...)
			p.Register("another")
			p.Advance(time.Minute)
			dashboard.Open("/").Expect("#summary").Expect("#unread", c.page...)
			p.Clock.Add(24 * time.Hour)
			if got := notices(p, "/"); len(got) > 0 {
				t.Errorf("a day later: %q", got)
			}
		})
	}
}

func TestThePlainSpansOfAnAgentsTraceRaiseNoAlarm(t *testing.T) {
	request, query := span(1, 0, 0, 9, "POST /ask", ""), span(3, 2, 1, 2, "SELECT", "")
	agent := span(2, 1, 1, 8, "invoke_agent", "gen_ai.operation.name=invoke_agent")
	expectNone := func(p *apptest.Perch) {
		t.Helper()
		if got := notices(p, "/"); len(got) > 0 {
			t.Errorf("got %q", got)
		}
	}

	p := apptest.Start(t)
	export(p, "traces", spans("service.name=orders", query))
	expectNone(p)
	export(p, "traces", spans("service.name=bot", agent))
	export(p, "traces", spans("service.name=web", request))
	// The agent's own service also has requests of other kinds.
	p.Do(p.Agent, "POST //v1/traces", strings.Replace(spans("service.name=bot", request), "5b8e", "0000", 1)).Expect(200)
	expectNone(p)

	// The root may come first, from another service.
	p = apptest.Start(t)
	p.Do(p.Agent, "POST //v1/traces", spans("service.name=web", request)).Expect(200)
	export(p, "traces", spans("service.name=bot", agent))
	expectNone(p)
}

func TestTheNoticeEndsOnceItsServiceIsUnderstood(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Agent, "POST //v1/logs", events("bot", "level=info")).Expect(200)
	before := notices(p, "/")
	export(p, "traces", spans("service.name=bot", span(1, 0, 0, 1, "chat", "gen_ai.request.model=m")))
	if after := notices(p, "/"); len(before) != 1 || len(after) != 0 {
		t.Errorf("got %q, and then %q", before, after)
	}
}
