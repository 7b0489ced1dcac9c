package fleetpages_test

import (
	"strings"
	"testing"

	"perch/shared/fleet/errorgroup"
	"perch/web/webtest"
)

func TestAFixIsGivenEditedAndOfferedForASimilarError(t *testing.T) {
	s := newSite(t)
	const first, second, fix = "cannot reach the orders database", "cannot reach the billing database", "Restart <b>pgbouncer</b>."
	path := "/errors/" + errorgroup.Fingerprint(first)
	s.report("etl", "1", webtest.Failure(first, ""))
	s.RunJobs("alerts")
	tooLong := strings.Repeat("x", errorgroup.MaxFixBytes+1)
	s.admin.Open(path).Submit(path+"/resolve", "fix", tooLong).ExpectMistake("fix", tooLong, "limit")
	s.admin.Open(path).Submit(path+"/resolve", "fix", "A guess.").Expect("#errors", "No open errors")

	stale := s.admin.Open(path)
	s.admin.Open(path).Submit(path+"/fix", "fix", fix).Expect("#fix", "Known fix", fix)
	stale.Submit(path+"/fix", "fix", "Another guess.").Expect("body", "someone else changed this")
	s.admin.Open("/errors?list=fixes").Expect("#errors", first, fix)

	s.report("etl", "2", webtest.Failure(second, ""))
	s.report("etl", "3", webtest.Failure("the font is missing", ""))
	s.RunJobs("alerts")
	s.admin.Open("/errors/"+errorgroup.Fingerprint(second)).Expect("#similar", first, fix)
	s.admin.Open("/errors/" + errorgroup.Fingerprint("the font is missing")).ExpectEach("#similar")

	// The list's button has no field for the fix, and leaves it alone.
	s.admin.Open(path).Submit(path + "/reopen")
	s.admin.Open("/errors").Submit(path + "/resolve")
	s.admin.Open(path).Expect("#fix", fix).Submit(path+"/fix", "fix", "")
	s.admin.Open("/errors?list=fixes").Expect("#errors", "No known fixes")
}
