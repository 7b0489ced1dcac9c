package cli_test

import (
	"net/http"
	"strings"
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
)

func TestUsageShowsTheGreatestCostFirstAndNoTokensAsFree(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	m := perchtest.New(t).Use(p.URL, p.Viewer)
	m.Run("usage").Expect(0, "No usage from 2077-01-31 to 2077-03-01")
	p.Do(p.Agent, "POST /status", `{"agent":"=local","state":"running","usage":{"model":"home-made","input_tokens":1200}}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /status", `{"agent":"writer\u001b[2J","state":"running","usage":{"input_tokens":5,"cost_usd":2.5}}`).Expect(http.StatusOK)
	p.Do(p.Admin, "POST /alerts", `{"name":"Team","condition":"budget_exceeded","period":"day","max_cost_usd":2,"channel_type":"generic","webhook_url":"`+channeltest.New(t, "generic").URL+`"}`).Expect(http.StatusCreated)
	p.RunJobs()

	want := "2077-01-31 to 2077-03-01 (UTC) AGENT INPUT OUTPUT CACHE READS CACHE WRITES COST writer [2J 5 0 0 0 $2.50 =local 1,200 0 0 0 unpriced " +
		"Total 1,205 0 0 0 $2.50 + unpriced The cost leaves out 1,200 unpriced tokens. An admin can price models at " + p.URL + "/settings/prices."
	if got := strings.Join(strings.Fields(m.Run("usage", "--by", "agent").Expect(0).Stdout), " "); got != want {
		t.Errorf("got %q", got)
	}
	m.Run("usage", "--by", "agent,day", "--model", "home-made", "--csv").Expect(0, "\n2077-03-01,'=local,1200,0,0,0,,,,1200\n")
	m.Run("usage", "--json").Expect(0, `"total_cost_usd": 2.5`)
	m.Run("usage", "--budgets").Expect(0, "The workspace", "$2.00 a day", "125%, exceeded")
	m.Run("usage", "--by", "colour").Expect(1, "repository")
}
