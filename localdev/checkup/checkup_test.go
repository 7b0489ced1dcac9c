package checkup_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"perch/localdev/checkup"
	"perch/localdev/client"
	"perch/shared/alert/channel"
	"perch/shared/api/lambdahttp"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
)

type mailer struct {
	t       *testing.T
	refusal error
}

func (m *mailer) Check(context.Context) error { return m.refusal }

func (m *mailer) Mail(_ context.Context, mail channel.Mail) error {
	m.t.Errorf("mail was sent to %s", mail.To)
	return nil
}

// start returns a Perch whose jobs have all run.
func start(t *testing.T, adjust ...func(*app.Options)) *apptest.Perch {
	p := apptest.Start(t, adjust...)
	for _, job := range p.Jobs() {
		p.RunJobs(job.Name)
	}
	return p
}

func clientOf(p *apptest.Perch, url, key string) *client.Client {
	c := client.New(url, key)
	c.Now, c.NoRetry = p.Now, true
	return c
}

func check(p *apptest.Perch, key string) checkup.Report {
	return checkup.Run(p.T.Context(), clientOf(p, p.URL, key))
}

// expectTrouble fails the test unless each warning or failure has the next of texts, and there is no other.
func expectTrouble(t *testing.T, report checkup.Report, texts ...string) {
	t.Helper()
	var trouble []string
	failed := false
	for _, f := range report.Findings {
		if f.Level == checkup.Warning || f.Level == checkup.Failed {
			trouble = append(trouble, fmt.Sprintf("%s %s: %s. %s", f.Level, f.Subject, f.Detail, f.Remedy))
		}
		failed = failed || f.Level == checkup.Failed
	}
	if len(trouble) != len(texts) || failed != (report.Err() != nil) {
		t.Fatalf("found %q with the error %v, want %q", trouble, report.Err(), texts)
	}
	for i, text := range texts {
		for part := range strings.SplitSeq(text, "…") {
			if !strings.Contains(trouble[i], part) {
				t.Errorf("found %q, want %q in it", trouble[i], part)
			}
		}
	}
}

func TestAWellPerchPassesAndIsLeftAsItWas(t *testing.T) {
	p := start(t, func(o *app.Options) { o.Mailer = &mailer{t: t} })
	p.Do(p.Admin, "POST /alerts", `{"name":"errors","condition":"agent_error","channel_type":"email","recipient":"ops@example.com"}`).Expect(http.StatusCreated)
	before := apptest.StoredRecords(p, "default#")
	for key, skipped := range map[string]string{p.Admin: "", p.Viewer: "Mail", p.Agent: "AlertsMail"} {
		report, got := check(p, key), ""
		expectTrouble(t, report)
		for _, f := range report.Findings {
			if f.Level == checkup.Skipped {
				got += f.Subject
			}
		}
		if got != skipped || len(report.Findings) != 13 {
			t.Errorf("%s: %+v", report.Me.Role, report.Findings)
		}
	}
	p.RunJobs()
	apptest.ExpectUnchanged(t, before, apptest.StoredRecords(p, "default#"))
}

func TestJobsThatNeverRanAreLateOrFail(t *testing.T) {
	expectTrouble(t, check(apptest.Start(t), "wrong"), "failed Credential…does not accept this key")
	fresh := apptest.Start(t)
	expectTrouble(t, check(fresh, fresh.Admin), "warning Jobs: not yet run…silence")

	p := start(t)
	p.Clock.Add(6 * time.Minute)
	p.RunJobs("alerts")
	apptest.Must(0, p.JobStatus.Ran(t.Context(), "indexer", errors.New("AccessDenied on s3:PutObject")))
	const late = "failed Job silence: it is late…6 minutes ago…EventBridge schedule"
	expectTrouble(t, check(p, p.Admin), "failed Job indexer…AccessDenied on s3:PutObject", late)
	expectTrouble(t, check(p, p.Workspace("other")), "failed Job indexer: its latest run failed. The cause is in…/perch/STACK/jobs", late)
}

func TestABrokenModelOrMailServiceIsNamed(t *testing.T) {
	model, mail := &embedtest.Fake{}, &mailer{t: t, refusal: errors.New("SES: MessageRejected")}
	p := start(t, func(o *app.Options) { o.Embedder, o.Settings.Embedder, o.Mailer = model, "bedrock", mail })
	model.Fail(errors.New("no access to the model"))
	expectTrouble(t, check(p, p.Admin), "failed Model…no access to the model…Titan", "failed Mail…SES: MessageRejected…MailFrom")
	expectTrouble(t, check(p, p.Agent), "failed Model…Perch's log says why")
}

func TestASearchIsAWarningOnlyIfItIsWorseThanItShouldBe(t *testing.T) {
	const document = `{"source_type":"doc","source_name":"birds.md","content":"A kestrel hovers."}`
	model := &embedtest.Fake{}
	p := start(t, func(o *app.Options) { o.Embedder, o.Settings.Embedder = model, "bedrock" })
	p.Do(p.Admin, "POST /embeddings/index", document).Expect(http.StatusOK)
	p.RunJobs("indexer")
	expectTrouble(t, check(p, p.Admin))
	model.Fail(errors.New("no access to the model"))
	expectTrouble(t, check(p, p.Admin), "warning Search: Searched by keyword only", "failed Model")

	off := start(t, func(o *app.Options) { o.Embedder, o.Settings.Embedder = embed.None{}, "none" })
	off.Do(off.Admin, "POST /embeddings/index", document).Expect(http.StatusOK)
	expectTrouble(t, check(off, off.Admin))
}

func TestAnUndeliveredAlertIsAWarning(t *testing.T) {
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	p := start(t)
	p.Do(p.Admin, "POST /alerts", fmt.Sprintf(`{"name":"errors","condition":"agent_error","channel_type":"slack","webhook_url":%q}`, receiver.URL)).Expect(http.StatusCreated)
	p.Status(p.Register("nightly"), "", fleet.Errored, "disk full")
	p.RunJobs()
	expectTrouble(t, check(p, p.Viewer), "warning Alerts…404…"+p.URL+"/alerts/")
}

func TestAWrongClockIsAWarning(t *testing.T) {
	p := start(t)
	for skew, want := range map[time.Duration][]string{
		20 * time.Second: nil, 5 * time.Minute: {"warning Clock…5m0s ahead of"}, -time.Hour: {"warning Clock…1h0m0s behind"},
	} {
		c := clientOf(p, p.URL, p.Agent)
		c.Now = func() time.Time { return p.Now().Add(skew) }
		expectTrouble(t, checkup.Run(t.Context(), c), want...)
	}
}

func TestAPublicURLThatLeadsElsewhereIsAWarning(t *testing.T) {
	for _, elsewhere := range []string{apptest.Down(t), apptest.Start(t).URL + "/perch"} {
		p := start(t, func(o *app.Options) { o.Settings.PublicURL = elsewhere })
		expectTrouble(t, check(p, p.Agent), "warning Public URL: "+elsewhere+" does not lead to this Perch")
	}
}

// behind checks a Perch through a host that answers one path itself.
func behind(t *testing.T, p *apptest.Perch, path string, own http.HandlerFunc) checkup.Report {
	handler := apptest.Must(p.Handler())
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, path) {
			own(w, r)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	defer host.Close()
	return checkup.Run(t.Context(), clientOf(p, host.URL, p.Admin))
}

func TestEachFunctionIsCheckedByItself(t *testing.T) {
	p := start(t)
	crashed := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message":"Internal Server Error"}`, http.StatusInternalServerError)
	}
	expectTrouble(t, behind(t, p, "/mcp", crashed), "failed MCP: POST /mcp answered 500…/perch/STACK/requests")
	expectTrouble(t, behind(t, p, "/login", crashed), "failed Dashboard: GET /login answered 500")
	expectTrouble(t, behind(t, p, "/api/", crashed), "failed API…500")
	expectTrouble(t, behind(t, p, "/", http.NotFound), "failed API…404…the address of a Perch", "failed MCP", "failed Dashboard")
	expectTrouble(t, checkup.Run(t.Context(), clientOf(p, apptest.Down(t), p.Admin)), "failed Connection: cannot reach Perch")
}

func TestAHostThatDestroysGzippedJSONIsFoundOut(t *testing.T) {
	p := start(t)
	api := lambdahttp.Handle(p.API(), slog.New(slog.DiscardHandler))
	report := behind(t, p, "/v1/traces", func(w http.ResponseWriter, r *http.Request) {
		event := lambdahttp.Event{RawPath: r.URL.Path, Body: string([]rune(string(apptest.Must(io.ReadAll(r.Body)))))}
		event.Headers = map[string]string{"content-type": r.Header.Get("Content-Type"), "content-encoding": r.Header.Get("Content-Encoding")}
		event.RequestContext.HTTP.Method = r.Method
		w.WriteHeader(apptest.Must(api(r.Context(), event)).StatusCode)
	})
	expectTrouble(t, report, "warning Telemetry…http/protobuf")
}
