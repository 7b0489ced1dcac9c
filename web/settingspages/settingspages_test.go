package settingspages_test

import (
	"slices"
	"testing"
	"time"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestSettingsShowWhenEachJobLastFinished(t *testing.T) {
	s := apptest.Start(t)
	viewer := webtest.SignIn(t, apptest.Must(s.Dashboard()), s.Viewer)
	s.RunJobs("silence")
	s.Clock.Add(30 * time.Second)
	const states = "tbody strong, tbody .pill, tbody time"
	viewer.Open("/settings").Expect(states, "silence ok 30s ago", "indexer not yet run").Expect(".facts", "viewer")
	s.Clock.Add(time.Hour)
	page := viewer.Open("/settings").Expect(states, "silence late 1h ago")
	if slices.Contains(page.Each("tbody small"), "") {
		t.Error("the page does not say what one of the jobs does")
	}
}
