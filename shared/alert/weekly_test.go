package alert_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

const week = 7 * 24 * time.Hour

// busyWeek makes the first day, which is a Monday, one to tell of.
func (p team) busyWeek() {
	p.send(p.ada, "coder/1", fleet.Report{Kind: fleet.KindStatus, State: fleet.Completed, Model: "large", Priced: true, Usage: fleet.Usage{InputTokens: 2000, EstimatedUSD: 3}})
	p.send(p.ada, "coder/2", failure("Tests fail"))
	p.send(admin, "etl/1", fleet.Report{Kind: fleet.KindUsage, Model: "home-made", Priced: true, Usage: fleet.Usage{InputTokens: 500, UnpricedTokens: 500}})
	p.send(admin, "etl/1", failure("Timed out after 30s"))
	p.Clock.Add(time.Second)
	p.send(admin, "etl/2", failure("Timed out after 31s"))
	p.send(admin, "etl/2", fleet.Report{Kind: fleet.KindError, Severity: fleet.SeverityWarning, Message: "Slow"})
	p.Advance(5*time.Minute - time.Second)
}

func TestADigestTellsOfTheWeekOnceHoweverTheJobsRun(t *testing.T) {
	p := newTeam(t)
	rule, receiver := alertRuleTo(p.Perch, "generic", "weekly_digest", "")
	p.busyWeek()
	p.Advance(week - time.Hour - 5*time.Minute - time.Second)
	p.report(admin, "etl/3", failure("Of the next week"))
	p.expectMessages(receiver)

	p.Clock.Add(time.Second)
	var jobs sync.WaitGroup
	for _, instance := range []*apptest.Perch{p.Perch, p.Perch, apptest.Start(t, p.Beside)} {
		jobs.Go(func() {
			if err := instance.Job("alerts").Run(t.Context(), nil); err != nil {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	p.edit(rule.ID, `{"enabled":false}`)
	p.edit(rule.ID, `{"enabled":true}`)
	first := strings.Join([]string{
		"Mon 1 Mar to Sun 7 Mar 2077 (UTC)",
		"Spend: $3.00 est. + unpriced, 2.5k tokens. The week before: none.",
		"People: ada@example.com ($3.00 est., 2k tokens); (no owner) (unpriced, 500 tokens)",
		"Agents: coder ($3.00 est., 2k tokens); etl (unpriced, 500 tokens)",
		"Models: large ($3.00 est., 2k tokens); home-made (unpriced, 500 tokens)",
		"Runs: 4, of which 3 failed (75%).",
		"Errors: 3, of 2 kinds.",
		"2 × Timed out after 31s (etl)",
		"1 × Tests fail (coder)",
	}, "\n")
	p.expectMessages(receiver, first)

	// A Perch that was off for weeks sends the latest alone, and a muted rule sends none.
	p.Advance(2*week + 50*time.Hour)
	p.expectMessages(receiver, first, "Mon 15 Mar to Sun 21 Mar")
	p.edit(rule.ID, `{"muted_until":"2077-03-30T00:00:00Z"}`)
	p.Advance(5 * 24 * time.Hour)
	p.Advance(2 * 24 * time.Hour)
	p.expectMessages(receiver, first, "Mon 15 Mar")

	p.Do(p.Admin, "DELETE /agents/"+p.run("coder/1").AgentID, nil).Expect(http.StatusNoContent)
	p.RunJobs("alerts", "alerts")
	if history := p.Do(p.Admin, "GET /alerts/history", nil).Expect(http.StatusOK, "Mon 15 Mar"); strings.Contains(string(history.Body), "Tests fail") {
		t.Errorf("history keeps a deleted agent's text: %s", history.Body)
	}
}

func TestADigestTellsOnlyOfWhatItsRuleCovers(t *testing.T) {
	p := newTeam(t)
	p.busyWeek()
	p.send(p.bob, "coder/3", failure("Bob's own"))
	p.Advance(5 * time.Minute)
	for scope, want := range map[string]string{
		`"owner":"ada@example.com"`: "Models: large ($3.00 est., 2k tokens)\nRuns: 2, of which 1 failed (50%).\nErrors: 1, of 1 kind.\n1 × Tests fail (coder)",
		`"agent_pattern":"et*"`:     "Models: home-made (unpriced, 500 tokens)\nRuns: 2, of which 2 failed (100%).\nErrors: 2, of 1 kind.\n2 × Timed out after 31s (etl)",
	} {
		rule, receiver := alertRuleTo(p.Perch, "generic", "weekly_digest", `,"enabled":false,`+scope)
		p.Do(p.Admin, "POST /alerts/"+rule.ID+"/test", nil).Expect(http.StatusOK, `"delivered":true`)
		if got := p.expectMessages(receiver, "This is a test. Tue 23 Feb to Mon 1 Mar")[0].Message; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q", scope, got)
		}
	}
}

func TestEveryChannelTakesTheLongestDigestWholeAndNonePages(t *testing.T) {
	p := newTeam(t)
	for _, word := range []string{"alpha", "bravo", "delta", "hotel", "oscar", "tango"} {
		long := word + strings.Repeat("界", 190)
		r := failure(strings.Repeat(word+" ", 100))
		r.Model, r.Priced, r.Usage = long, true, fleet.Usage{InputTokens: 1e12, CostUSD: 1e9, EstimatedUSD: 1, UnpricedTokens: 1}
		p.send(p.ada, long+"/1", r)
	}
	p.Advance(5 * time.Minute)
	for _, kind := range channel.Kinds() {
		if kind.Mails {
			continue
		}
		rule, receiver := alertRuleTo(p.Perch, kind.Name, "weekly_digest", "")
		p.Do(p.Admin, "POST /alerts/"+rule.ID+"/test", nil).Expect(http.StatusOK, `"delivered":true`)
		posts := receiver.Accepted()
		if len(posts) != 1 || !strings.Contains(posts[0].Body, "… (oscar") || strings.Contains(posts[0].Body, "event_action") {
			t.Errorf("%s got %+v", kind.Name, posts)
		}
	}
}
