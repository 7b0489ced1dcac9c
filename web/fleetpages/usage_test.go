package fleetpages_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func TestUsageNarrowsToAnAgentAndLabelsDeletedOnes(t *testing.T) {
	s := newSite(t)
	gone := s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 1999, CostUSD: 2}})
	s.rollUp()
	s.Do(s.Admin, "DELETE /agents/"+gone, nil).Expect(http.StatusNoContent)
	s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 7, CostUSD: 0.00003}})
	s.rollUp()

	page := s.admin.Open("/usage")
	page.ExpectEach("#by-agent td:first-child", "(deleted agents)", "etl")
	page.ExpectEach("#by-agent td.num", "2k", "$2.00", "7", "$0.00003")
	page.ExpectEach(`#by-agent .rounded[title="1,999"]`, "2k")
	page.Follow("#by-agent tr:first-child a").Expect("#summary", "$2.00")
	agent := page.Follow("#by-agent tr:last-child a").Expect("#filters", "etl").Expect("#by-run", "$0.00003")
	agent.ExpectEach("#by-person td", "(no owner)", "7", "$0.00003")
	agent.Follow(".crumbs a:last-child").Expect("h1", "etl")
	s.admin.Open("/usage?span=last-month").Expect("main", "1 Feb 2077 to 28 Feb 2077", "No usage in this time range")
	s.admin.Open("/usage?from=2000-01-01").Expect("#figures", "By month", "Mar 2077")
	s.admin.Open("/usage?from=soon").Expect("main", "must be a day such as")

	file := s.admin.Open("/usage.csv?by=agent&by=day&agent=etl")
	if !strings.HasPrefix(file.Source, "\uFEFFday,agent,") || !strings.HasSuffix(file.Source, "\n2077-03-01,etl,7,0,0,0,0.00003,,0.00003,0\n") {
		t.Errorf("got %q", file.Source)
	}
}

func TestABreakdownAddsUpTheRowsThatItLeavesOut(t *testing.T) {
	s := newSite(t)
	for i := range 12 {
		s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Model: fmt.Sprint("model-", i), Usage: fleet.Usage{InputTokens: 1, CostUSD: float64(1 + i)}})
	}
	s.rollUp()
	page := s.admin.Open("/usage")
	page.ExpectEach("#by-model tbody tr:last-child td", "2 others", "2", "$3.00")
	page.Follow("#by-model header a").Expect("#by-model tbody tr:last-child", "model-0")
}

func TestEveryPageMarksAnEstimateAndShowsUnpricedTokens(t *testing.T) {
	s := newSite(t)
	s.Do(s.Admin, "POST /alerts", `{"name":"Team","condition":"budget_exceeded","period":"month","max_cost_usd":5,"channel_type":"generic","webhook_url":"`+channeltest.New(t, "generic").URL+`"}`).Expect(http.StatusCreated)
	s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Priced: true, Usage: fleet.Usage{InputTokens: 50, EstimatedUSD: 1.25}})
	id := s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Model: "home-made", Usage: fleet.Usage{InputTokens: 700}})
	s.rollUp()
	viewer := webtest.SignIn(t, apptest.Must(s.Dashboard()), s.Viewer)
	for _, address := range []string{"/usage", "/agents/" + id, "/agents/" + id + "/run?run_id=1", "/", "/charts"} {
		page := s.admin.Open(address).Expect("main", "$1.25 est", "unpriced")
		if strings.Contains(page.Says("main"), "$0.00") || viewer.Open(address).Find(`a[href="/settings/prices"]`).Length() > 0 {
			t.Errorf("%s shows tokens as free, or leads a viewer to the prices", address)
		}
		if address != "/" && address != "/charts" {
			page.Follow(`main a[href="/settings/prices"]`).Expect("main", "price")
		}
	}
	s.admin.Open("/usage").Expect("#budgets", "Team", "$5.00 a month", "The workspace", "25%", "$1.25 est. + unpriced")
	s.Do(s.Agent, "GET /runs", nil).Expect(http.StatusOK, `"estimated_cost_usd":1.25},"unpriced_tokens":700`)
}
