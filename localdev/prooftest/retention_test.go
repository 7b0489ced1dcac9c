package prooftest

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"perch/shared/alert"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/base/settings"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const day = 24 * time.Hour

func TestRetentionOnSQLite(t *testing.T) { checkRetention(t, func(*app.Options) {}) }

// checkRetention sets a week's retention on a Perch that has history from before it had any.
func checkRetention(t *testing.T, storage func(*app.Options)) {
	before := apptest.Start(t, storage)
	p := apptest.Start(t, func(o *app.Options) {
		week := apptest.Must(settings.Load(func(name string) string { return map[string]string{"PERCH_RETENTION_DAYS": "7"}[name] }))
		o.Table, o.Blobs, o.Now, o.Settings.Retention = before.Table, before.Blobs, before.Now, week.Retention
	})
	agent := p.Register("nightly")
	p.Do(p.Admin, "POST /alerts", alert.Fields{Name: new("errors"), Condition: new("agent_error"), Channel: new("generic"), URL: &newInbox(t).url}).Expect(http.StatusCreated)
	p.Do(p.Admin, "POST /embeddings/index", `{"source_type":"note","source_name":"runbook","content":"Restart the queue."}`).Expect(http.StatusOK)
	work := func(p *apptest.Perch, name string) {
		p.Do(p.Agent, "POST /errors", v1.Report{AgentID: agent, RunID: name, Message: name}).Expect(http.StatusOK)
		p.Status(agent, name, fleet.Completed, name)
		before.Clock.Add(10 * time.Minute)
		p.RunJobs()
	}
	work(before, "ancient")
	work(p, "bygone")
	before.Clock.Add(2 * day)
	work(p, "recent")
	before.Clock.Add(6 * day)
	p.RunJobs("retention")

	// Each backend's own expiry goes by the real clock, so do as it would by this one.
	for page := (table.Page{}); ; {
		page = apptest.Must(p.Table.Scan(t.Context(), page.Next))
		for _, it := range page.Items {
			if !it.Expires.IsZero() && it.Expires.Before(p.Now()) {
				must(t, p.Table.Write(t.Context(), table.Remove(it.Key)))
			}
		}
		if page.Next == "" {
			break
		}
	}

	for _, path := range []string{"/agents/" + agent + "/activity", "/agents/" + agent + "/runs", "/errors", "/errors/groups", "/alerts/history"} {
		body := p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, "recent").Body
		if bytes.Contains(body, []byte("ancient")) || bytes.Contains(body, []byte("bygone")) {
			t.Errorf("%s shows what is past the retention: %s", path, body)
		}
	}
	p.Do(p.Admin, "GET /embeddings/search?q=queue", nil).Expect(http.StatusOK, "runbook")
}
