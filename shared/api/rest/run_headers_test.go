package rest_test

import (
	"net/http"
	"testing"

	"perch/shared/app/apptest"
)

func TestEveryRouteTakesItsRunFromHeadersUnlessItNamesOne(t *testing.T) {
	p := apptest.Start(t)
	headers := []string{"X-Perch-Agent", "etl", "X-Perch-Run", "from-header"}
	for _, c := range []struct{ request, body, run string }{
		{"POST /status", `{"state":"running"}`, "from-header"},
		{"POST /status", `{"state":"running","run_id":"named"}`, "named"},
		{"POST /reports", `{"reports":[{"kind":"heartbeat"}]}`, "from-header"},
		{"POST /reports", `{"reports":[{"kind":"heartbeat","run_id":"named"}]}`, "named"},
		{"POST /gateway/calls", `{"tool":"read_file"}`, "from-header"},
		{"GET /stop-signal", "", "from-header"},
		{"GET /stop-signal?run_id=named", "", "named"},
	} {
		p.Do(p.Agent, c.request, c.body, headers...).Expect(http.StatusOK, `"run_id":"`+c.run+`"`)
	}
}
