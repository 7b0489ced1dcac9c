package fleetpages

import (
	"cmp"
	"slices"
	"time"

	"perch/shared/alert"
	"perch/shared/api/translate"
	"perch/shared/api/usagecsv"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/spend"
	"perch/shared/store/paging"
	"perch/web/frame"
)

const (
	// A breakdown names topRows, or allRows once it is opened, and adds up the rest.
	topRows, allRows = 10, 1000
	// Past mostDaysByDay, a range is charted and listed by month.
	mostDaysByDay = 92
)

// breakdowns are the dimensions that the page ranks. Each is also a filter of its name.
var breakdowns = []spend.Dimension{spend.ByPerson, spend.ByRepository, spend.ByAgent, spend.ByModel}

// usageRange is a range of days that the page offers.
type usageRange struct {
	Span, Label string
	From, To    time.Time
}

func usageRanges(now time.Time) []usageRange {
	today, month := rollup.DayOf(now), rollup.MonthOf(now)
	return []usageRange{
		{Span: "day", Label: "Today", From: today, To: today},
		{Span: "week", Label: "7 days", From: today.AddDate(0, 0, -6), To: today},
		{Span: "month", Label: "30 days", From: today.AddDate(0, 0, 1-spend.DefaultDays), To: today},
		{Span: "this-month", Label: "This month", From: month, To: today},
		{Span: "last-month", Label: "Last month", From: month.AddDate(0, -1, 0), To: month.AddDate(0, 0, -1)},
	}
}

// usageQuery reads the page's address. Its days outrank its span.
func usageQuery(r *frame.Request) (spend.Query, error) {
	q := spend.Query{
		From: r.Field("from"), To: r.Field("to"),
		Person: r.Field("person"), Repository: r.Field("repository"), Agent: r.Field("agent"), Model: r.Field("model"),
	}
	span := r.Field("span")
	if span == "" || q.From != "" || q.To != "" {
		return q, nil
	}
	var spans []string
	for _, known := range usageRanges(r.Now()) {
		spans = append(spans, known.Span)
		if known.Span == span {
			q.From, q.To = known.From.Format(time.DateOnly), known.To.Format(time.DateOnly)
		}
	}
	return q, fault.OneOf("span", span, spans)
}

type usageView struct {
	spend.Report
	Ranges  []usageRange
	Filters []usageFilter
	Budgets []alert.Budget
	Charts  []chart
	// Periods are those of Step, a day or a month.
	Periods    []labelledUsage
	Step       spend.Dimension
	Breakdowns []breakdown
	Dimensions []spend.Dimension
	// Agent is set, and Runs are listed, if the page is about one agent.
	Agent fleet.Agent
	Runs  paging.Of[fleet.RunView]
}

// usageFilter is one of the page's filters, whose Value is empty if it is not in use.
type usageFilter struct{ Name, Value string }

// Filtered reports whether any filter is in use.
func (v usageView) Filtered() bool {
	return slices.ContainsFunc(v.Filters, func(f usageFilter) bool { return f.Value != "" })
}

// Empty reports whether the page has no usage to show.
func (v usageView) Empty() bool { return v.Total == fleet.Usage{} }

type labelledUsage struct {
	Label string
	Usage fleet.Usage
}

// breakdown ranks the usage by one dimension.
type breakdown struct {
	Name string
	Rows []breakdownRow
	// Others counts the rows that are left out, and Rest is their usage.
	Others int
	Rest   fleet.Usage
}

type breakdownRow struct {
	spend.Row
	Label string
	// Filter is the value that narrows the page to this row.
	Filter string
	Share  float64
}

func (p pages) usage(r *frame.Request) (frame.Page, error) {
	ctx := r.Context()
	q, err := usageQuery(r)
	if err != nil {
		return frame.Page{}, err
	}
	splits := []spend.Split{{spend.ByDay}}
	for _, d := range breakdowns {
		splits = append(splits, spend.Split{d})
	}
	v := usageView{Ranges: usageRanges(r.Now()), Dimensions: spend.Dimensions}
	v.Report, err = p.spend.Report(ctx, r.Workspace, q, splits...)
	if err != nil {
		return frame.Page{}, err
	}
	v.Budgets, err = p.alerts.Budgets(ctx, r.Principal)
	if err != nil {
		return frame.Page{}, err
	}
	if q.Agent != "" {
		v.Agent, err = p.fleet.ProfileByIDOrName(ctx, r.Workspace, q.Agent)
		if err == nil {
			v.Runs, err = p.fleet.Runs(ctx, r.Workspace, v.Agent.ID, r.Paging())
		}
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return frame.Page{}, err
		}
	}

	for i, d := range breakdowns {
		filter, shown := usageFilter{Name: string(d), Value: r.Field(string(d))}, topRows
		if d == spend.ByAgent {
			filter.Value = cmp.Or(v.Agent.Name, filter.Value)
		}
		if r.Field("all") == string(d) {
			shown = allRows
		}
		v.Filters = append(v.Filters, filter)
		v.Breakdowns = append(v.Breakdowns, newBreakdown(d, v.Tables[1+i], shown))
	}
	v.Step, v.Periods = usagePeriods(v.From, v.To, v.Tables[0])
	if len(v.Periods) > 1 {
		v.Charts = usageCharts(v.Total, v.Periods)
	}
	return frame.Page{Template: "usage", Title: "Usage", Data: v}, nil
}

func newBreakdown(d spend.Dimension, rows []spend.Row, shown int) breakdown {
	slices.SortStableFunc(rows, spend.ByCost)
	b := breakdown{Name: string(d), Others: max(len(rows)-shown, 0)}
	for i, row := range rows {
		if i >= shown {
			b.Rest = b.Rest.Plus(row.Usage)
			continue
		}
		label := row.Label(d)
		b.Rows = append(b.Rows, breakdownRow{Row: row, Label: label, Filter: cmp.Or(row.AgentID, label), Share: shareOf(row.Usage, rows[0].Usage)})
	}
	return b
}

// shareOf compares usage with the greatest: by cost or, if that has none, by tokens.
func shareOf(u, greatest fleet.Usage) float64 {
	if most := greatest.Cost().Total(); most > 0 {
		return max(u.Cost().Total()/most, 0)
	}
	return max(float64(u.Tokens())/float64(max(greatest.Tokens(), 1)), 0)
}

// usagePeriods has every day of a short range. Of a long one it has every
// month from the first with usage to the last.
func usagePeriods(from, to time.Time, days []spend.Row) (step spend.Dimension, periods []labelledUsage) {
	if len(days) == 0 {
		return spend.ByDay, nil
	}
	step, layout, startOf := spend.ByDay, "Mon 2 Jan", rollup.DayOf
	next := func(t time.Time) time.Time { return t.AddDate(0, 0, 1) }
	if !to.Before(from.AddDate(0, 0, mostDaysByDay)) {
		step, layout, startOf = spend.ByMonth, "Jan 2006", rollup.MonthOf
		next = func(t time.Time) time.Time { return t.AddDate(0, 1, 0) }
		from, to = days[0].Start, days[len(days)-1].Start
	}
	used := map[time.Time]fleet.Usage{}
	for _, day := range days {
		start := startOf(day.Start)
		used[start] = used[start].Plus(day.Usage)
	}
	for start := startOf(from); !start.After(to); start = next(start) {
		periods = append(periods, labelledUsage{Label: start.Format(layout), Usage: used[start]})
	}
	return step, periods
}

// usageCharts draws tokens and, if any of it is known, cost.
func usageCharts(total fleet.Usage, periods []labelledUsage) (charts []chart) {
	costs, tokens := make([]point, len(periods)), make([]point, len(periods))
	for i, p := range periods {
		costs[i] = point{label: p.Label, value: p.Usage.Cost().Total(), exact: p.Usage.Cost().Exact()}
		tokens[i] = point{label: p.Label, value: float64(p.Usage.Tokens())}
	}
	if total.Cost().Total() > 0 {
		charts = append(charts, newChart("Cost", total.Cost().String(), "accent", costs, inDollars))
	}
	return append(charts, newChart("Tokens", figure.Count(total.Tokens()), "info", tokens, inCounts))
}

// byteOrderMark tells a spreadsheet that a file is UTF-8.
const byteOrderMark = "\uFEFF"

func (p pages) usageCSV(r *frame.Request) (frame.Reply, error) {
	q, badRange := usageQuery(r)
	split, badSplit := spend.ParseSplit(r.URL.Query()["by"]...)
	if err := fault.First(badRange, badSplit); err != nil {
		return nil, err
	}
	report, err := p.spend.Report(r.Context(), r.Workspace, q, split)
	if err != nil {
		return nil, err
	}
	whole := translate.UsageReport(report, split, report.Tables[0])
	data, err := usagecsv.Reply(whole)
	return frame.File{Name: usagecsv.FileName(whole), ContentType: usagecsv.ContentType, Data: append([]byte(byteOrderMark), data...)}, err
}
