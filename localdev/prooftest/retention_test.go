package prooftest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/alert"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/base/settings"
	"perch/shared/fleet"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

const day = 24 * time.Hour

func TestRetentionOnSQLite(t *testing.T) { checkRetention(t, func(*app.Options) {}) }

// checkRetention sets a week's retention on a Perch that has history from before it had any.
func checkRetention(t *testing.T, storage func(*app.Options)) {
	before := apptest.Start(t, storage)
	p := apptest.Start(t, func(o *app.Options) {
		week := apptest.Must(settings.Load(func(name string) string { return map[string]string{"PERCH_RETENTION_DAYS": "7"}[name] }))
		o.Table, o.Blobs, o.Now, o.Settings.Retention = before.Options.Table, before.Options.Blobs, before.Now, week.Retention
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

	expire(t, p)

	for _, path := range []string{"/agents/" + agent + "/activity", "/agents/" + agent + "/runs", "/errors", "/errors/groups", "/alerts/history"} {
		body := p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, "recent").Body
		if bytes.Contains(body, []byte("ancient")) || bytes.Contains(body, []byte("bygone")) {
			t.Errorf("%s shows what is past the retention: %s", path, body)
		}
	}
	p.Do(p.Admin, "GET /embeddings/search?q=queue", nil).Expect(http.StatusOK, "runbook")
}

func TestALongerRetentionKeepsWhatAShorterOneWouldHaveDeleted(t *testing.T) {
	t.Parallel()
	keepFor := func(d time.Duration) func(*app.Options) { return func(o *app.Options) { o.Settings.Retention = d } }
	short := apptest.Start(t, keepFor(day))
	agent := short.Register("nightly")
	short.Do(short.Admin, "POST /alerts", alert.Fields{Name: new("errors"), Condition: new("agent_error"), Channel: new("generic"), URL: &newInbox(t).url}).Expect(http.StatusCreated)
	fail := func(message string) {
		short.Do(short.Agent, "POST /errors", v1.Report{AgentID: agent, RunID: message, Message: message}).Expect(http.StatusOK)
		short.Advance(10 * time.Minute)
	}
	fail("released")
	for _, it := range scan(t, short.Table) { // as format 1 stored it
		if app.RecordKinds.Of(it.Key).Retention == kind.History {
			it.Expires = short.Now().Add(day)
			must(t, short.Table.Write(t.Context(), table.Put(it)))
		}
	}
	fail("present")
	file := backUp(t, adminOf(short))

	upgraded := apptest.Start(t, short.Beside, keepFor(30*day))
	upgraded.RunJobs("migration")
	restored := apptest.Start(t, sameTimeAs(short), keepFor(30*day))
	restore(t, adminOf(restored), file).Expect(0, "Restored")
	short.Clock.Add(10 * day)
	for _, p := range []*apptest.Perch{upgraded, restored} {
		p.RunJobs("retention")
		expire(t, p)
		for _, path := range []string{"/agents/" + agent + "/activity", "/errors", "/alerts/history"} {
			p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, "released", "present")
		}
	}
}

func TestRollupsGoOnceNoChartShowsThem(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, func(o *app.Options) { o.Settings.Retention = day })
	agent := p.Register("nightly")
	for _, age := range []time.Duration{40 * day, 20 * day} {
		p.Status(agent, age.String(), fleet.Completed, "")
		p.Advance(10 * time.Minute)
		p.Advance(20 * day)
	}
	p.RunJobs("retention")
	expire(t, p)
	var periods []string
	for _, it := range scan(t, p.Table) {
		if app.RecordKinds.Of(it.Key).Name == "rollup" {
			periods = append(periods, it.SK)
		}
	}
	if want := []string{"D20770321", "D20770321"}; !slices.Equal(periods, want) { // the agent's and the workspace's
		t.Errorf("got %q, want %q", periods, want)
	}
	p.Do(p.Admin, "GET /stats?span=month", nil).Expect(http.StatusOK, `"runs":1`)
}

// expire does what the table would by the test's clock.
func expire(t *testing.T, p *apptest.Perch) {
	for _, it := range scan(t, p.Table) {
		if !it.Expires.IsZero() && it.Expires.Before(p.Now()) {
			must(t, p.Options.Table.Write(t.Context(), table.Remove(it.Key)))
		}
	}
}

func TestDeletedHistoryGivesTheDiskBack(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	perch := m.Serve("--tick", "20ms").Admin
	agent := apptest.Must(client.Post[v1.Registered](t.Context(), perch, "/agents/register", v1.Registration{Name: "wordy"})).ID
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 40<<10)
	for range 150 {
		apptest.Must(random.Read(noise))
		report := v1.Report{AgentID: agent, Message: "failed", StackTrace: base64.StdEncoding.EncodeToString(noise)}
		apptest.Must(client.Post[v1.Receipt](t.Context(), perch, "/errors", report))
	}
	size := func() (bytes int64) {
		for _, name := range apptest.Must(filepath.Glob(filepath.Join(m.Dirs.Data, "perch.db*"))) {
			bytes += apptest.Must(os.Stat(name)).Size()
		}
		return bytes
	}
	full := size()
	_, _, err := perch.Send(t.Context(), client.Request{Method: http.MethodDelete, Path: "/agents/" + agent})
	must(t, err)
	perchtest.Eventually(t, fmt.Sprint("the file to shrink from ", full), func() bool { return size() < full/4 })
}
