package web_test

import (
	"slices"
	"testing"
	"time"
)

func TestSettingsShowWhenEachJobLastFinished(t *testing.T) {
	s := newSite(t)
	s.RunJobs("silence")
	s.Clock.Add(30 * time.Second)
	const states = "tbody strong, tbody .pill, tbody time"
	s.signIn(s.Viewer).Open("/settings").Expect(states, "silence ok 30s ago", "indexer not yet run").Expect(".facts", "viewer")
	s.Clock.Add(time.Hour)
	page := s.admin.Open("/settings").Expect(states, "silence late 1h ago")
	if slices.Contains(page.Each("tbody small"), "") {
		t.Error("the page does not say what one of the jobs does")
	}
}
