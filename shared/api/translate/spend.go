package translate

import (
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/spend"
)

// UsageReport translates a report, with some rows of one of its splits.
func UsageReport(r spend.Report, split spend.Split, rows []spend.Row) v1.UsageReport {
	out := v1.UsageReport{
		From: r.From.Format(time.DateOnly), To: r.To.Format(time.DateOnly), Total: UsageFigures(r.Total),
		By: make([]string, len(split)), Rows: make([]v1.UsageRow, len(rows)),
	}
	for i, d := range split {
		out.By[i] = string(d)
	}
	for i, row := range rows {
		out.Rows[i] = v1.UsageRow{
			Person: row.Person, PersonRemoved: row.PersonRemoved, Repository: row.Repository,
			Agent: row.Agent, AgentID: row.AgentID, Model: row.Model, UsageFigures: UsageFigures(row.Usage),
		}
		if split.Has(spend.ByMonth) {
			out.Rows[i].Month = row.Label(spend.ByMonth)
		}
		if split.Has(spend.ByDay) {
			out.Rows[i].Day = row.Label(spend.ByDay)
		}
	}
	return out
}

// UsageFigures translates a sum of usage.
func UsageFigures(u fleet.Usage) v1.UsageFigures {
	return v1.UsageFigures{
		InputTokens: u.InputTokens, OutputTokens: u.OutputTokens, CacheReadTokens: u.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens,
		CostUSD: u.CostUSD, EstimatedCostUSD: u.EstimatedUSD, TotalCostUSD: figure.Denoise(u.Cost().Total()), UnpricedTokens: u.UnpricedTokens,
	}
}

// FromUsageFigures is the inverse of UsageFigures.
func FromUsageFigures(f v1.UsageFigures) fleet.Usage {
	return fleet.Usage{
		InputTokens: f.InputTokens, OutputTokens: f.OutputTokens, CacheReadTokens: f.CacheReadTokens, CacheWriteTokens: f.CacheWriteTokens,
		CostUSD: f.CostUSD, EstimatedUSD: f.EstimatedCostUSD, UnpricedTokens: f.UnpricedTokens,
	}
}
