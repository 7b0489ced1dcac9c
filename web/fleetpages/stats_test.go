package fleetpages_test

import (
	"net/http"
	"testing"

	"perch/shared/fleet"
)

func TestUsageLinksToLiveAgentsAndLabelsDeletedOnes(t *testing.T) {
	s := newSite(t)
	gone := s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 1999, CostUSD: 2}})
	s.rollUp()
	s.Do(s.Admin, "DELETE /agents/"+gone, nil).Expect(http.StatusNoContent)
	s.report("etl", "1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 7, CostUSD: 0.00003}})
	s.rollUp()

	page := s.admin.Open("/usage")
	page.ExpectEach("#breakdowns section:first-child td:first-child", "deleted agents", "etl")
	page.ExpectEach("#breakdowns section:first-child td.num", "2k", "$2.00", "7", "$0.00003")
	page.ExpectEach(`#breakdowns .rounded[title="1,999"]`, "2k")
	page.ExpectEach("#breakdowns a", "etl")
	page.Follow("#breakdowns a").Expect("h1", "etl")
}
