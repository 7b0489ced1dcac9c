package spend_test

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/spend"
	"perch/shared/store/table"
)

const workspace = access.DefaultWorkspace

var unowned = access.System(workspace, "test")

// use reports usage of "agent/run/repository/model", at a time or else now.
func use(p *apptest.Perch, by access.Principal, source string, at time.Time, u fleet.Usage) fleet.Receipt {
	parts := strings.Split(source, "/")
	return apptest.Must(p.Fleet.Report(p.T.Context(), by, fleet.Report{
		Target: fleet.Target{AgentName: parts[0], RunID: parts[1]}, Origin: fleet.Origin{Repository: parts[2]}, Model: parts[3],
		Kind: fleet.KindUsage, At: at, Usage: u, Priced: true,
	}))
}

// expectRows compares the rows of a report, each as its labels and its input tokens.
func expectRows(p *apptest.Perch, query string, want ...string) {
	p.T.Helper()
	report := apptest.Get[v1.UsageReport](p, "/spend?"+strings.ReplaceAll(query, " ", "+"))
	var got []string
	for _, row := range report.Rows {
		text := ""
		for _, d := range report.By {
			text += row.Label(d) + " "
		}
		got = append(got, fmt.Sprint(text, row.InputTokens))
	}
	if !slices.Equal(got, want) {
		p.T.Errorf("%s: got %q, want %q", query, got, want)
	}
}

func TestUsageHasPlainLabelsAndCountsOnTheDayThatItHappened(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	ada, bob := p.Person(workspace, "ada@example.com", access.Member), p.Person(workspace, "bob@example.com", access.Member)
	midnight := rollup.DayOf(p.Now())
	use(p, ada.Principal, "coder/1/shop/large", midnight.Add(-time.Microsecond), fleet.Usage{InputTokens: 1, CostUSD: 0.1})
	coder := use(p, ada.Principal, "coder/1/shop/small", midnight, fleet.Usage{InputTokens: 20, EstimatedUSD: 0.2}).AgentID
	use(p, bob.Principal, "coder/2/site/large", time.Time{}, fleet.Usage{InputTokens: 300, UnpricedTokens: 300})
	gone := use(p, unowned, "etl/1//", time.Time{}, fleet.Usage{InputTokens: 4000}).AgentID
	// The agent goes before its usage has left the outbox.
	p.Do(p.Admin, "DELETE /agents/"+gone, nil).Expect(http.StatusNoContent)
	p.Do(p.Admin, "DELETE /people/"+bob.Owner.ID, nil).Expect(http.StatusNoContent)
	p.RunJobs("alerts")

	expectRows(p, "", "4321")
	expectRows(p, "by=day", "2077-02-28 1", "2077-03-01 4320")
	expectRows(p, "by=month", "2077-02 1", "2077-03 4320")
	expectRows(p, "by=person", "(no owner) 4000", "ada@example.com 21", "bob@example.com 300")
	expectRows(p, "by=repository", "(no repository) 4000", "shop 21", "site 300")
	expectRows(p, "by=model,agent", "(deleted agents) (no model) 4000", "coder large 301", "coder small 20")
	expectRows(p, "by=model&by=day&person=ADA@example.com", "2077-02-28 large 1", "2077-03-01 small 20")
	expectRows(p, "to=2077-02-28", "1")
	expectRows(p, "from=2077-03-01&agent=coder", "320")
	expectRows(p, "from=2000-01-01&to=9999-12-31&agent="+coder, "321")
	expectRows(p, "agent=(deleted agents)&person=(no owner)&repository=(no repository)&model=(no model)", "4000")
	expectRows(p, "agent=nobody")
	p.Do(p.Viewer, "GET /spend?by=person&person=bob@example.com", nil).Expect(http.StatusOK, `"person_removed":true`, `"cache_write_tokens":0,"unpriced_tokens":300}`)
	p.Do(p.Viewer, "GET /spend", nil).Expect(http.StatusOK, `"cost_usd":0.1,"estimated_cost_usd":0.2,"total_cost_usd":0.3,"unpriced_tokens":300`)
	p.Do(p.Workspace("other"), "GET /spend", nil).Expect(http.StatusOK, `"rows":[]`)

	for query, problem := range map[string]string{
		"from=yesterday": "from must be a day such as", "to=2077-02-30": "to must be a day", "from=2077-03-02": "must not be after to",
		"by=colour": "repository", "cursor=x": "cursor is not valid",
	} {
		p.Do(p.Viewer, "GET /spend?"+query, nil).Expect(http.StatusBadRequest, problem)
	}
}

func near(a, b fleet.Usage) bool {
	costsAgree := math.Abs(a.CostUSD-b.CostUSD) < 1e-8 && math.Abs(a.EstimatedUSD-b.EstimatedUSD) < 1e-8
	a.CostUSD, a.EstimatedUSD = b.CostUSD, b.EstimatedUSD
	return costsAgree && a == b
}

func TestEverySplitAndTheStatsAddUpToWhatWasReported(t *testing.T) {
	t.Parallel()
	p, dice := apptest.Start(t), rand.New(rand.NewPCG(21, 4))
	senders := []access.Principal{unowned, p.Person(workspace, "ada@example.com", access.Member).Principal, p.Person(workspace, "bob@example.com", access.Member).Principal}
	var want fleet.Usage
	for range 10 {
		sender := dice.IntN(len(senders))
		target := fleet.Target{AgentName: fmt.Sprint("agent-", dice.IntN(5)), RunID: fmt.Sprint("run-", sender)}
		// A batch has more models and days than one change, or one write, can carry.
		var reports []fleet.Report
		for range 1 + dice.IntN(v1.MaxReports) {
			u := fleet.Usage{InputTokens: dice.Int64N(1e6), CacheReadTokens: dice.Int64N(1e9), CostUSD: dice.Float64(), EstimatedUSD: dice.Float64() / 1e5, UnpricedTokens: dice.Int64N(2)}
			want = want.Plus(u)
			reports = append(reports, fleet.Report{
				Target: target, Kind: fleet.KindUsage, Usage: u, Priced: true, At: p.Now().AddDate(0, 0, -dice.IntN(3)),
				Model: fmt.Sprint("model-", dice.IntN(150)), Origin: fleet.Origin{Repository: fmt.Sprint("repo-", dice.IntN(2))},
			})
		}
		apptest.Must(p.Fleet.ReportAll(t.Context(), senders[sender], reports))
		p.Advance(time.Duration(dice.IntN(6)) * time.Minute)
	}
	p.Advance(5 * time.Minute)

	for chosen := range 1 << len(spend.Dimensions) {
		var split spend.Split
		for i, d := range spend.Dimensions {
			if chosen>>i&1 == 1 {
				split = append(split, d)
			}
		}
		if len(split) > 2 && len(split) < len(spend.Dimensions) {
			continue
		}
		report := apptest.Must(p.Spend.Report(t.Context(), workspace, spend.Query{}, split))
		var sum fleet.Usage
		for _, row := range report.Tables[0] {
			sum = sum.Plus(row.Usage)
		}
		if !near(sum, want) || !near(report.Total, want) {
			t.Errorf("by %v the rows have %+v and the total %+v, want %+v", split, sum, report.Total, want)
		}
	}
	var inStats, byModel int64
	for _, day := range apptest.Get[[]rest.StatsPeriod](p, "/stats?span=week") {
		inStats += day.Usage.InputTokens
		for _, u := range day.ByModel {
			byModel += u.InputTokens
		}
	}
	if inStats != want.InputTokens || byModel != want.InputTokens {
		t.Errorf("the stats have %d input tokens, and %d by model, want %d", inStats, byModel, want.InputTokens)
	}
}

// store adds usage straight to the daily usage.
func store(p *apptest.Perch, used []rollup.SourceUsage) {
	for some := range slices.Chunk(used, table.MaxOps) {
		ops := apptest.Must(rollup.AddDaily(p.T.Context(), p.Table, workspace, some))
		if err := p.Table.Write(p.T.Context(), ops...); err != nil {
			p.T.Fatal(err)
		}
	}
}

func TestAReportTooLargeForOneReplyComesInPagesAndIsRefusedAsCSV(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	const sources, days = 230, 28
	var used []rollup.SourceUsage
	for i := range sources {
		u := rollup.SourceUsage{Source: rollup.Source{AgentID: "gone", Repository: strings.Repeat("𝕣", 200), Model: fmt.Sprint(i, strings.Repeat("m", 190))}}
		for day := range days {
			u.Days = append(u.Days, rollup.DayUsage{Day: rollup.DayOf(p.Now()).AddDate(0, 0, -1-day), Usage: fleet.Usage{InputTokens: 1}})
		}
		used = append(used, u)
	}
	store(p, used)
	p.Do(p.Viewer, "GET /spend.csv?by=day,repository,model", nil).Expect(http.StatusBadRequest, "perch usage --csv")

	first := apptest.Get[v1.UsageReport](p, "/spend?by=day,model")
	// A row that arrives before the cursor must not push another onto the next page too.
	store(p, []rollup.SourceUsage{{Source: rollup.Source{AgentID: "gone", Model: "0"}, Days: used[0].Days[days-1:]}})
	seen, pages := map[string]bool{}, 0
	for page := first; ; page = apptest.Get[v1.UsageReport](p, "/spend?by=day,model&cursor="+page.NextCursor) {
		pages++
		for _, row := range page.Rows {
			if seen[row.Day+row.Model] {
				t.Fatalf("%+v came twice", row)
			}
			seen[row.Day+row.Model] = true
		}
		if page.NextCursor == "" {
			break
		}
	}
	if len(seen) != sources*days || pages < 2 {
		t.Errorf("%d rows came in %d pages, want %d in several", len(seen), pages, sources*days)
	}
}

func TestCSVKeepsNamesAsTextAndUnpricedTokensFromLookingFree(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	cells := map[string]string{
		"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@SUM(A1)": "'@SUM(A1)", " =x": "' =x", "\t=x": "'\t=x", "＝x": "'＝x", "a;=x": "a;'=x",
		"007": "'007", "1e5": "'1e5", "3-4": "'3-4", "TRUE": "'TRUE", "gpt-4.1": "gpt-4.1", "4o": "4o", "a,\"b\"\nc": "a,\"b\"\nc",
	}
	for model := range cells {
		use(p, unowned, "etl/1//"+model, time.Time{}, fleet.Usage{InputTokens: 5, UnpricedTokens: 5})
	}
	p.RunJobs("alerts")
	reply := p.Do(p.Viewer, "GET /spend.csv?by=model,day", nil).Expect(http.StatusOK)
	records := apptest.Must(csv.NewReader(strings.NewReader(string(reply.Body))).ReadAll())
	if header := strings.Join(records[0], " "); len(records) != 1+len(cells) || !strings.HasPrefix(header, "day model input_tokens") {
		t.Fatalf("got %q", records)
	}
	for _, cell := range cells {
		want := []string{"2077-03-01", cell, "5", "0", "0", "0", "", "", "", "5"}
		if !slices.ContainsFunc(records, func(record []string) bool { return slices.Equal(record, want) }) {
			t.Errorf("no row is %q", want)
		}
	}
	if got := reply.Header.Get("Content-Disposition"); got != "attachment; filename=perch-usage-2077-01-31-to-2077-03-01.csv" {
		t.Errorf("got %q", got)
	}
	// JSON has the names as they are.
	expectRows(p, "by=model&model="+url.QueryEscape("=1+1"), "=1+1 5")
}

func TestUsageThatIsTakenBackLeavesNoRow(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	for _, u := range []fleet.Usage{{InputTokens: 600, EstimatedUSD: 0.3}, {InputTokens: -200, EstimatedUSD: -0.1}, {InputTokens: -400, EstimatedUSD: -0.2}} {
		store(p, []rollup.SourceUsage{{Source: rollup.Source{AgentID: "gone"}, Days: []rollup.DayUsage{{Day: rollup.DayOf(p.Now()), Usage: u}}}})
	}
	if report := apptest.Get[v1.UsageReport](p, "/spend?by=model"); len(report.Rows) != 0 || translate.FromUsageFigures(report.Total) != (fleet.Usage{}) {
		t.Errorf("got %+v", report)
	}
}

func TestUsageOfFormat1AddsUpBeforeAndAfterItIsMoved(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	id := p.Register("etl")
	// The agent has more models than one write can move. The workspace's sums also have a deleted agent, and were trimmed.
	own := rollup.Sums{Runs: rollup.Tally{Count: 7}, Usage: fleet.Usage{InputTokens: 100}, Models: map[string]fleet.Usage{}}
	whole := rollup.Sums{Runs: own.Runs, Usage: fleet.Usage{InputTokens: 1100}, Models: map[string]fleet.Usage{"old": {InputTokens: 1000}}}
	for i := range 100 {
		model := fmt.Sprint("model-", i)
		own.Models[model] = fleet.Usage{InputTokens: 1}
		if i >= 98 {
			model = rollup.Other
		}
		whole.Models[model] = whole.Models[model].Plus(fleet.Usage{InputTokens: 1})
	}
	own.AgentsByName = map[string]fleet.Usage{"etl": own.Usage}
	whole.AgentsByName = map[string]fleet.Usage{"etl": own.Usage, "gone": {InputTokens: 1000}}
	for owner, sums := range map[string]rollup.Sums{id: own, fmt.Sprint(rollup.ShardOf(id)): whole} {
		item := table.Item{Key: table.Key{PK: rollup.AgentPK(workspace, owner), SK: "D20770301"}}
		if err := p.Table.Write(t.Context(), table.Put(item.With(sums))); err != nil {
			t.Fatal(err)
		}
	}
	use(p, unowned, "etl/1//new", time.Time{}, fleet.Usage{InputTokens: 10_000})
	p.Advance(5 * time.Minute)

	expectStats := func() {
		t.Helper()
		today := apptest.Get[[]rest.StatsPeriod](p, "/stats?span=week")[6]
		if today.Runs != 8 || today.Usage.InputTokens != 11_100 || today.ByAgent["etl"].InputTokens != 10_100 || today.ByAgent[spend.DeletedAgents].InputTokens != 1000 {
			t.Errorf("got %+v", today)
		}
	}
	expectStats()
	expectRows(p, "by=agent", "(upgrade in progress) 1100", "etl 10000")
	expectRows(p, "agent=etl", "10100")
	p.RunJobs("migration")
	expectStats()
	expectRows(p, "by=agent,person", "(no owner) (deleted agents) 1000", "(no owner) etl 10100")
	expectRows(p, "by=model&agent=(deleted agents)", "old 1000")
	expectRows(p, "by=agent&model=model-99", "etl 1")
}

func TestRetentionDeletesWholeMonthsOfUsage(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, func(o *app.Options) { o.Settings.Retention = 40 * 24 * time.Hour })
	for _, daysAgo := range []int{0, 45, 70} {
		use(p, unowned, "etl/1//", p.Now().AddDate(0, 0, -daysAgo), fleet.Usage{InputTokens: 1})
	}
	p.RunJobs("alerts", "retention", "retention")
	expectRows(p, "by=month&from=2076-01-01", "2077-01 1", "2077-03 1")
}
