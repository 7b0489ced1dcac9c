package settingspages_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestSettingsShowWhenEachJobLastFinished(t *testing.T) {
	s := apptest.Start(t)
	viewer := webtest.SignIn(t, apptest.Must(s.Dashboard()), s.Viewer)
	s.RunJobs("silence", "retention")
	s.Clock.Add(30 * time.Second)
	const states = "tbody strong, tbody .pill, tbody time"
	viewer.Open("/settings").Expect(states, "silence ok 30s ago", "indexer not yet run").Expect(".facts", "viewer")
	s.Clock.Add(time.Hour)
	page := viewer.Open("/settings").Expect(states, "silence late 1h ago", "retention ok 1h ago")
	if slices.Contains(page.Each("tbody small"), "") {
		t.Error("the page does not say what one of the jobs does")
	}
	s.Clock.Add(2 * time.Hour)
	viewer.Open("/settings").Expect(states, "retention late 3h ago")
}

func TestAuditLogShowsTheCredentialOfEachChange(t *testing.T) {
	p := apptest.Start(t)
	admin := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
	p.Do(p.Admin, "POST /keys", `{"label":"from-rest","role":"agent"}`).Expect(http.StatusCreated)
	admin.Open("/settings/keys").Submit("/settings/keys", "label", "from-page")
	older := access.Principal{Workspace: access.DefaultWorkspace, Name: "ada"}
	if err := p.Table.Write(t.Context(), older.Audit(p.Now(), "deleted agent", "from-format-1")); err != nil {
		t.Fatal(err)
	}

	page := admin.Open("/settings/audit")
	for subject, want := range map[string][]string{
		"from-rest": {"admin", "API key"}, "from-page": {"admin", "Dashboard"}, "viewer": {"test", "System"}, "from-format-1": {"ada", "–"},
	} {
		page.ExpectEach(`tr:has(strong:contains("`+subject+`")) td.wide-only`, want...)
	}
}
