package prooftest

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// errors.jsonl.gz is a backup that release 0.1.0's program wrote. It has rules
// for errors (with a window of an hour), loops and silence, and these agents:
//
//	api      "HTTP 404", which was sent, then "HTTP 500", which was not. One group, resolved
//	etl      "job 12 timed out after 30s", twice. Resolved
//	long     an error that is longer than a title
//	sync     the state errored, with "disk 91% full"
//	looper   five times "attempt N was refused"
//	mondays  the schedule "0 9 */2 * 1", next due on Sunday 3 January
//	kept     spent $4; gone spent $2 and was deleted; reborn spent $1, was deleted, came back and spent $0.25
const (
	httpGroup    = "968745e7aa2d6dcb"
	timeoutGroup = "eaeba4fa7ecda1cb"
	longGroup    = "66ab661b54557ed5"
	loopGroup    = "8a878089ec236f3e"
)

// upgraded is a Perch that has that backup.
type upgraded struct {
	*apptest.Perch
	// known has the ids of the alerts that have been seen.
	known map[string]bool
}

// forEachUpgrade runs a test before the migration job has run, and after.
func forEachUpgrade(t *testing.T, test func(t *testing.T, p upgraded)) {
	t.Helper()
	for _, migrated := range []bool{false, true} {
		t.Run(fmt.Sprint("migrated=", migrated), func(t *testing.T) {
			t.Parallel()
			p := upgraded{known: map[string]bool{}}
			p.Perch = apptest.Start(t, withRegistry(t), func(o *app.Options) {
				clock, written := o.Now, time.Date(2027, time.January, 2, 7, 44, 0, 0, time.UTC)
				o.Now = func() time.Time { return written.Add(clock().Sub(apptest.Epoch)) }
				// The backup's receiver is long gone, and its port may be another's.
				o.Settings.AllowHosts = []string{strings.TrimPrefix(o.Settings.RegistryURL, "http://")}
			})
			restore(t, adminOf(p.Perch), apptest.Must(filepath.Abs("testdata/format-1/errors.jsonl.gz"))).Expect(0, "Restored")
			if sent := p.newAlerts(); len(sent) != 6 {
				t.Fatalf("the backup has the alerts %q", sent)
			}
			if migrated {
				p.RunJobs("migration")
			}
			p.expectAlerts()
			test(t, p)
		})
	}
}

func (p upgraded) newAlerts() (alerts []string) {
	for _, d := range apptest.Get[[]rest.Delivery](p.Perch, "/alerts/history") {
		if !p.known[d.ID] {
			alerts, p.known[d.ID] = append(alerts, d.Message), true
		}
	}
	slices.Sort(alerts)
	return alerts
}

// expectAlerts runs the jobs, and compares the start of each alert that is new.
func (p upgraded) expectAlerts(want ...string) {
	p.T.Helper()
	p.RunJobs("silence", "alerts")
	if got := p.newAlerts(); !slices.EqualFunc(got, want, strings.HasPrefix) {
		p.T.Errorf("the new alerts are %q, want %q", got, want)
	}
}

func (p upgraded) fail(agent, message string) {
	p.Clock.Add(time.Second)
	p.Do(p.Agent, "POST /errors", v1.Report{Agent: agent, RunID: "a", Message: message}).Expect(http.StatusOK)
}

// groupOf returns the group whose title has some text.
func (p upgraded) groupOf(text string) errorGroup {
	p.T.Helper()
	groups := apptest.Get[[]rest.ErrorGroup](p.Perch, "/errors/groups?q="+text)
	groups = append(groups, apptest.Get[[]rest.ErrorGroup](p.Perch, "/errors/groups?resolved=true&q="+text)...)
	if len(groups) != 1 {
		p.T.Fatalf("%q is in the groups %+v", text, groups)
	}
	g := apptest.Must(p.Fleet.ErrorGroup(p.T.Context(), "default", groups[0].Fingerprint))
	listed := apptest.Get[[]rest.ErrorEvent](p.Perch, "/errors?fingerprint="+g.Fingerprint)
	if len(listed) != g.Count || slices.ContainsFunc(listed, func(e rest.ErrorEvent) bool { return e.Fingerprint != g.Fingerprint }) {
		p.T.Errorf("the group %+v lists %+v", g, listed)
	}
	return errorGroup{Fingerprint: g.Fingerprint, Count: g.Count, Resolved: g.Resolved(), Reopened: g.Reopened, New: g.FirstSeen.Minute() >= 44}
}

type errorGroup struct {
	Fingerprint             string
	Count                   int
	Resolved, Reopened, New bool
}

func (p upgraded) expectGroup(text string, want errorGroup) {
	p.T.Helper()
	got := p.groupOf(text)
	if want.Fingerprint == "" {
		want.Fingerprint = got.Fingerprint
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.T.Errorf("the group of %q: %s", text, diff)
	}
}

func TestAfterAnUpgradeAnErrorGoesOnInItsGroupAndItsWindow(t *testing.T) {
	forEachUpgrade(t, func(t *testing.T, p upgraded) {
		p.expectGroup("timed", errorGroup{Fingerprint: timeoutGroup, Count: 2, Resolved: true})
		for i := range 2 {
			p.fail("etl", fmt.Sprintf("job 9%d timed out after 2s", i))
			p.fail("long", "batch 8 was rejected: "+strings.Repeat("and so on ", 40))
			p.fail("looper", "attempt 9 was refused")
			p.Do(p.Agent, "POST /status", v1.Report{Agent: "sync", RunID: "a", State: fleet.Errored, Message: "disk 95% full"}).Expect(http.StatusOK)
			p.fail("sync", "disk 96% full")
			p.expectAlerts()
		}
		p.expectGroup("timed", errorGroup{Fingerprint: timeoutGroup, Count: 4, Reopened: true})
		p.expectGroup("batch", errorGroup{Fingerprint: longGroup, Count: 3})
		p.expectGroup("attempt", errorGroup{Fingerprint: loopGroup, Count: 7})

		p.Clock.Add(time.Hour)
		p.fail("etl", "job 5 timed out after 2s")
		p.expectAlerts("[agent_errored] Agent 'etl': job 5")
		p.fail("long", "another error")
		p.expectAlerts("[agent_errored] Agent 'long': another")

		for _, agent := range []string{"etl", "looper", "sync"} {
			p.Do(p.Agent, "POST /status", v1.Report{Agent: agent, RunID: "a", State: fleet.Completed}).Expect(http.StatusOK)
		}
		const recovered = "[agent_recovered] Agent "
		p.expectAlerts(recovered+"'etl'", recovered+"'looper'", recovered+"'looper'", recovered+"'sync'")

		etl := apptest.Get[[]v1.Agent](p.Perch, "/agents?name=etl")[0].ID
		p.Do(p.Admin, "DELETE /agents/"+etl, nil).Expect(http.StatusNoContent)
		for key, record := range apptest.StoredRecords(p.Perch, "default#G#") {
			if strings.Contains(record, timeoutGroup) {
				t.Errorf("%s is left: %s", key, record)
			}
		}
	})
}

func TestAfterAnUpgradeErrorsThatSharedAGroupPart(t *testing.T) {
	forEachUpgrade(t, func(_ *testing.T, p upgraded) {
		p.fail("api", "HTTP 404")
		p.expectAlerts()
		p.expectGroup("404", errorGroup{Count: 1, Reopened: true})
		p.expectGroup("500", errorGroup{Fingerprint: httpGroup, Count: 2, Resolved: true})

		p.fail("api", "HTTP 503")
		p.fail("api", "HTTP 500")
		p.expectAlerts("[agent_errored] Agent 'api': HTTP 500", "[agent_errored] Agent 'api': HTTP 503")
		p.expectGroup("503", errorGroup{Count: 1, New: true})
		p.expectGroup("500", errorGroup{Fingerprint: httpGroup, Count: 3, Reopened: true})
	})
}

func TestAfterAnUpgradeAScheduleIsMissedOnlyWhenCronWouldRunIt(t *testing.T) {
	forEachUpgrade(t, func(t *testing.T, p upgraded) {
		for date := 3; date <= 11; date++ {
			p.Clock.Add(time.Date(2027, time.January, date, 10, 0, 0, 0, time.UTC).Sub(p.Now()))
			for range 2 { // the first sweep may take the gap for an outage
				p.RunJobs("silence", "alerts")
				p.Clock.Add(6 * time.Minute)
			}
			missed := slices.ContainsFunc(p.newAlerts(), func(alert string) bool { return strings.Contains(alert, "mondays") })
			if missed != (date == 11) {
				t.Errorf("on %d January, missed is %v", date, missed)
			}
		}
	})
}

func TestAfterAnUpgradeSpendStaysWithTheAgentThatSpentIt(t *testing.T) {
	forEachUpgrade(t, func(t *testing.T, p upgraded) {
		expect := func(want map[string]float64) {
			t.Helper()
			for _, span := range []string{"day", "week"} {
				got := map[string]float64{}
				for _, period := range apptest.Get[[]rest.StatsPeriod](p.Perch, "/stats?span="+span) {
					for name, usage := range period.ByAgent {
						got[name] += usage.CostUSD
					}
				}
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("in a %s: %s", span, diff)
				}
			}
		}
		expect(map[string]float64{"kept": 4, "reborn": 0.25, "(deleted agents)": 3})
		for _, agent := range []string{"kept", "reborn", "gone"} {
			p.Do(p.Agent, "POST /status", `{"agent":"`+agent+`","state":"completed","usage":{"cost_usd":8}}`).Expect(http.StatusOK)
		}
		p.Advance(5 * time.Minute)
		expect(map[string]float64{"kept": 12, "reborn": 8.25, "gone": 8, "(deleted agents)": 3})
	})
}

func TestAFixForAnOldGroupReachesItsErrorUnderTheNewFingerprint(t *testing.T) {
	forEachUpgrade(t, func(t *testing.T, p upgraded) {
		p.Do(p.Admin, "PATCH /errors/groups/"+timeoutGroup, `{"fix":"Raise the limit."}`).Expect(http.StatusOK)
		p.Do(p.Admin, "GET /errors/groups?fixed=true", nil).Expect(http.StatusOK, timeoutGroup, `"count":2`)
		report := v1.Report{Agent: "new", Message: "job 77 timed out after 45s"}
		p.Do(p.Agent, "POST /errors", report).Expect(http.StatusOK, "Raise the limit.")
		p.RunJobs("alerts")
		p.Do(p.Admin, "GET /errors/groups?q=timed", nil).Expect(http.StatusOK, timeoutGroup, `"count":3`, "Raise the limit.")
	})
}
