package app_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestRetentionAlsoRemovesWhatWasStoredBeforeItWasSet(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Admin, "POST /alerts", `{"name":"rule","channel_type":"generic","condition":"agent_completed","webhook_url":"`+channeltest.New(t, "generic").URL+`"}`).Expect(http.StatusCreated)
	id := p.Register("etl")
	p.Status(id, "old", fleet.Completed, "old")
	p.Advance(48 * time.Hour)
	p.Status(id, "new", fleet.Completed, "new")
	p.Advance(time.Hour)

	strict := apptest.Start(t, p.Beside, func(o *app.Options) { o.Settings.Retention = 24 * time.Hour })
	strict.RunJobs("retention")
	for path, want := range map[string]string{
		"/agents/" + id + "/runs":     `"run_id":"new"`,
		"/agents/" + id + "/activity": `"message":"new"`,
		"/alerts/history":             `"run_id":"new"`,
	} {
		reply := p.Do(p.Viewer, "GET "+path, nil).Expect(http.StatusOK, want)
		if left := apptest.Decode[[]json.RawMessage](reply); len(left) != 1 {
			t.Errorf("%s lists %s", path, left)
		}
	}
}
