package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"perch/localdev/client"
	"perch/shared/api/translate"
	"perch/shared/api/usagecsv"
	v1 "perch/shared/api/v1"
	"perch/shared/base/figure"
	"perch/shared/fleet/rollup"
)

type usageCommand struct {
	By         []string `default:"person,agent" help:"Split by any of month, day, person, repository, agent and model."`
	From       string   `placeholder:"DAY" help:"The first UTC day, as 2027-01-31. Without it, the range has 30 days."`
	To         string   `placeholder:"DAY" help:"The last UTC day. Without it, today."`
	Person     string   `placeholder:"EMAIL" help:"Only this person's usage."`
	Repository string   `help:"Only this repository's."`
	Agent      string   `help:"Only this agent's, by name or id."`
	Model      string   `help:"Only this model's."`
	Budgets    bool     `xor:"csv" help:"Show how far each daily and monthly budget is used, in place of the usage."`
	CSV        bool     `xor:"csv,format" help:"Print CSV."`
	JSON       bool     `xor:"format" help:"Print the API's objects."`
}

func (usageCommand) Help() string {
	return `Examples:

  perch usage --by person
  perch usage --by day,model --agent support-bot
  perch usage --from 2027-01-01 --to 2027-01-31 --by person,repository --csv
  perch usage --budgets`
}

func (c usageCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if c.Budgets {
		return c.printBudgets(ctx, env, perch)
	}
	report, err := c.read(ctx, perch)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(env.Stdout, report)
	case c.CSV:
		_, err = env.Stdout.Write(usagecsv.Encode(report))
		return err
	case len(report.Rows) == 0:
		_, err = fmt.Fprintf(env.Stdout, "No usage from %s to %s (UTC).\n", report.From, report.To)
		return err
	}
	fmt.Fprintf(env.Stdout, "%s to %s (UTC)\n", report.From, report.To)
	if err := printTable(env.Stdout, usageRows(report)); err != nil {
		return err
	}
	if n := report.Total.UnpricedTokens; n != 0 {
		fmt.Fprintf(env.Stdout, "The cost leaves out %s. An admin can price models at %s/settings/prices.\n", figure.Plural(n, "unpriced token"), perch.URL)
	}
	return nil
}

// read returns the report with the rows of all its pages.
func (c usageCommand) read(ctx context.Context, perch *client.Client) (v1.UsageReport, error) {
	query := url.Values{
		"by": c.By, "from": {c.From}, "to": {c.To},
		"person": {c.Person}, "repository": {c.Repository}, "agent": {c.Agent}, "model": {c.Model},
	}
	rows := []v1.UsageRow{}
	for {
		page, err := client.Get[v1.UsageReport](ctx, perch, "/spend?"+query.Encode())
		rows = append(rows, page.Rows...)
		if err != nil || page.NextCursor == "" {
			page.Rows = rows
			return page, err
		}
		// The range must not move if the day changes meanwhile.
		query.Set("from", page.From)
		query.Set("to", page.To)
		query.Set("cursor", page.NextCursor)
	}
}

// usageRows puts the greatest cost first, within each day or month if the report has those.
func usageRows(report v1.UsageReport) [][]string {
	slices.SortStableFunc(report.Rows, func(a, b v1.UsageRow) int {
		byCost := rollup.CostlierFirst(translate.FromUsageFigures(a.UsageFigures), translate.FromUsageFigures(b.UsageFigures))
		return cmp.Or(cmp.Compare(a.Month+a.Day, b.Month+b.Day), byCost)
	})
	var header []string
	for _, dimension := range report.By {
		header = append(header, strings.ToUpper(dimension))
	}
	rows := [][]string{append(header, "INPUT", "OUTPUT", "CACHE READS", "CACHE WRITES", "COST")}
	for _, row := range report.Rows {
		var labels []string
		for _, dimension := range report.By {
			labels = append(labels, row.Label(dimension))
		}
		rows = append(rows, append(labels, usageCells(row.UsageFigures)...))
	}
	if len(report.By) > 0 {
		labels := make([]string, len(report.By))
		labels[0] = "Total"
		rows = append(rows, append(labels, usageCells(report.Total)...))
	}
	return rows
}

func usageCells(f v1.UsageFigures) []string {
	cost := translate.FromUsageFigures(f).Cost().String()
	return []string{figure.Count(f.InputTokens), figure.Count(f.OutputTokens), figure.Count(f.CacheReadTokens), figure.Count(f.CacheWriteTokens), cost}
}

func (c usageCommand) printBudgets(ctx context.Context, env *Env, perch *client.Client) error {
	budgets, err := client.List[v1.Budget](ctx, perch, "/budgets")
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(env.Stdout, budgets)
	case len(budgets) == 0:
		_, err = fmt.Fprintf(env.Stdout, "No budget for a day or a month is in use. Make one at %s/usage.\n", perch.URL)
		return err
	}
	rows := [][]string{{"BUDGET", "FOR", "LIMIT", "COST", "TOKENS", "USED"}}
	for _, b := range budgets {
		var limits []string
		if b.MaxCostUSD > 0 {
			limits = append(limits, figure.ExactDollars(b.MaxCostUSD))
		}
		if b.MaxTokens > 0 {
			limits = append(limits, figure.Plural(b.MaxTokens, "token"))
		}
		used, share := translate.FromUsageFigures(b.Used), figure.Percent(b.Share)
		if b.Exceeded {
			share += ", exceeded"
		}
		rows = append(rows, []string{b.Name, b.Subject, strings.Join(limits, " or ") + " a " + b.Period, used.Cost().String(), figure.Count(used.Tokens()), share})
	}
	return printTable(env.Stdout, rows)
}
