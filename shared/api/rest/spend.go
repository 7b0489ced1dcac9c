package rest

import (
	"context"
	"mime"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/api/translate"
	"perch/shared/api/usagecsv"
	v1 "perch/shared/api/v1"
	"perch/shared/spend"
)

type spendRoutes struct {
	spend  *spend.Service
	alerts *alert.Service
}

// SpendRoutes say who spends what, and how far each budget is used.
func SpendRoutes(reports *spend.Service, alerts *alert.Service) []Route {
	u := spendRoutes{spend: reports, alerts: alerts}
	return []Route{
		route(Spec{Pattern: "GET /spend", Need: access.View, Summary: "Get tokens and cost by person, repository, agent, model, day or month"}, u.report),
		route(Spec{Pattern: "GET /spend.csv", Need: access.View, Summary: "Get the same as CSV"}, u.csv),
		route(Spec{Pattern: "GET /budgets", Need: access.View, Summary: "List how far each daily and monthly budget is used"}, u.budgets),
	}
}

// UsageQuery selects usage, and says how to split it.
type UsageQuery struct {
	From       string   `query:"from" doc:"The first UTC day, as 2027-01-31. Without it, the range has 30 days"`
	To         string   `query:"to" doc:"The last UTC day. Without it, today"`
	By         []string `query:"by,explode" doc:"Any of month, day, person, repository, agent and model, between commas. Without it there is one row"`
	Person     string   `query:"person" doc:"Filter by e-mail address. Each filter also takes a label, such as (no owner)"`
	Repository string   `query:"repository"`
	Agent      string   `query:"agent" doc:"Filter by name or id"`
	Model      string   `query:"model"`
}

func (u spendRoutes) read(ctx context.Context, c access.Principal, in UsageQuery) (spend.Report, spend.Split, error) {
	split, err := spend.ParseSplit(in.By...)
	if err != nil {
		return spend.Report{}, nil, err
	}
	q := spend.Query{From: in.From, To: in.To, Person: in.Person, Repository: in.Repository, Agent: in.Agent, Model: in.Model}
	report, err := u.spend.Report(ctx, c.Workspace, q, split)
	return report, split, err
}

func (u spendRoutes) report(ctx context.Context, c access.Principal, in *struct {
	UsageQuery
	Cursor string `query:"cursor" doc:"The next_cursor of the previous page"`
}) (*reply[v1.UsageReport], error) {
	report, split, err := u.read(ctx, c, in.UsageQuery)
	if err != nil {
		return nil, err
	}
	rows, next, err := spend.Page(report.Tables[0], in.Cursor)
	page := translate.UsageReport(report, split, rows)
	page.NextCursor = next
	return answer(page, err)
}

type csvFile struct {
	ContentType string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte `contentType:"text/csv"`
}

func (u spendRoutes) csv(ctx context.Context, c access.Principal, in *UsageQuery) (*csvFile, error) {
	report, split, err := u.read(ctx, c, *in)
	if err != nil {
		return nil, err
	}
	whole := translate.UsageReport(report, split, report.Tables[0])
	data, err := usagecsv.Reply(whole)
	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": usagecsv.FileName(whole)})
	return &csvFile{ContentType: usagecsv.ContentType, Disposition: disposition, Body: data}, err
}

func (u spendRoutes) budgets(ctx context.Context, c access.Principal, _ *nothing) (*list[v1.Budget], error) {
	budgets, err := u.alerts.Budgets(ctx, c)
	var rows []v1.Budget
	for _, b := range budgets {
		for _, p := range b.Subjects {
			rows = append(rows, v1.Budget{
				RuleID: b.ID, Name: b.Name, Subject: p.Name, Owner: p.Owner, AgentID: p.AgentID,
				Period: string(b.Period), StartsAt: b.Start, EndsAt: b.End, MaxCostUSD: b.MaxCostUSD, MaxTokens: b.MaxTokens, StopRun: b.StopRun,
				Used: translate.UsageFigures(p.Used), Share: p.Share, Exceeded: p.Exceeded,
			})
		}
	}
	return all(rows, err)
}
