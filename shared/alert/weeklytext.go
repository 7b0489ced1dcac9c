package alert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/base/figure"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/spend"
)

// These keep a digest within the 2,600 bytes that the tightest channel takes.
const (
	topSpenders, topErrors = 3, 5
	nameBytes, titleBytes  = 60, 140
)

// digest tells of what a rule covers, over the seven days up to last.
func (s *Service) digest(ctx context.Context, workspace string, r Rule, last time.Time) (channel.Alert, error) {
	first := last.AddDate(0, 0, 1-daysInWeek)
	r.Enabled = true // a test is sent even if it is not
	week := func(first time.Time) spend.Query {
		return spend.Query{
			From: first.Format(time.DateOnly), To: first.AddDate(0, 0, daysInWeek-1).Format(time.DateOnly),
			Covers: func(u fleet.NamedUsage) bool { return r.covers(u.AgentID, u.AgentName, access.Owner{ID: u.OwnerID}) },
		}
	}
	scope := fleet.Scope{First: first, Last: last, OwnerID: r.Owner.ID}
	if r.AgentID != "" || r.AgentPattern != "" {
		scope.Agents = func(id, name string) bool { return r.covers(id, name, r.Owner) }
	}

	who, whoErr := s.spenderOf(ctx, workspace, r.AgentID, r.Owner.ID, r.AgentPattern)
	spent, spentErr := s.spend.Report(ctx, workspace, week(first), spend.Split{spend.ByPerson}, spend.Split{spend.ByAgent}, spend.Split{spend.ByModel})
	before, beforeErr := s.spend.Report(ctx, workspace, week(first.AddDate(0, 0, -daysInWeek)))
	runs, runsErr := s.fleet.CountRuns(ctx, workspace, scope)
	errs, errsErr := s.fleet.CountErrors(ctx, workspace, scope)
	if err := cmp.Or(whoErr, spentErr, beforeErr, runsErr, errsErr); err != nil {
		return channel.Alert{}, fmt.Errorf("make the digest of rule %q: %w", r.Name, err)
	}

	var d digestText
	d.line("%s to %s (UTC)", first.Format("Mon 2 Jan"), last.Format("Mon 2 Jan 2006"))
	d.line("Spend: %s. The week before: %s.", spendText(spent.Total), spendText(before.Total))
	d.top("People", spend.ByPerson, spent.Tables[0])
	d.top("Agents", spend.ByAgent, spent.Tables[1])
	d.top("Models", spend.ByModel, spent.Tables[2])
	d.line("Runs: %s, of which %s failed (%s).", figure.Count(runs.Count), figure.Count(runs.Failed), figure.Percent(float64(runs.Failed)/float64(max(runs.Count, 1))))
	d.errors(errs)

	alert := who.alert(OnWeeklyDigest, strings.Join(d.lines, "\n"), s.now().UTC())
	alert.Since, alert.Page, alert.Quoted = first, who.usagePage(first, last), d.agentIDs
	return alert, nil
}

// digestText gathers the lines of a digest, and the agents whose names or words are in them.
type digestText struct {
	lines, agentIDs []string
}

func (d *digestText) line(format string, values ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, values...))
}

func spendText(u fleet.Usage) string {
	tokens := figure.Compact(float64(u.Tokens())) + " tokens"
	switch {
	case u == fleet.Usage{}:
		return "none"
	case !u.Cost().Known():
		return tokens
	case u.Tokens() == 0:
		return u.Cost().String()
	}
	return u.Cost().String() + ", " + tokens
}

// top names the rows that cost most. It says nothing of people if no usage had an owner.
func (d *digestText) top(heading string, by spend.Dimension, rows []spend.Row) {
	if len(rows) == 0 || (len(rows) == 1 && rows[0].Person == spend.NoOwner) {
		return
	}
	slices.SortStableFunc(rows, spend.ByCost)
	var parts []string
	for _, row := range rows[:min(len(rows), topSpenders)] {
		parts = append(parts, fmt.Sprintf("%s (%s)", brief(row.Label(by), nameBytes), spendText(row.Usage)))
		if row.AgentID != "" {
			d.agentIDs = append(d.agentIDs, row.AgentID)
		}
	}
	if more := len(rows) - len(parts); more > 0 {
		parts = append(parts, figure.Count(more)+" more")
	}
	d.line("%s: %s", heading, strings.Join(parts, "; "))
}

func (d *digestText) errors(counts fleet.ErrorCounts) {
	total := 0
	for _, g := range counts.Groups {
		total += g.Count
	}
	if counts.Since.IsZero() {
		d.line("Errors: %s, of %s.", figure.Count(total), figure.Plural(len(counts.Groups), "kind"))
	} else {
		d.line("Errors: too many to read. Since %s: %s, of %s.", channel.Clock(counts.Since), figure.Count(total), figure.Plural(len(counts.Groups), "kind"))
	}
	for _, g := range counts.Groups[:min(len(counts.Groups), topErrors)] {
		d.line("%s × %s (%s)", figure.Count(g.Count), cmp.Or(brief(g.Title, titleBytes), "(no message)"), brief(g.AgentName, nameBytes))
		d.agentIDs = append(d.agentIDs, g.AgentID)
	}
}

// brief is the start of a user's text, on one line.
func brief(s string, bytes int) string {
	return text.Bytes(strings.Join(strings.Fields(s), " "), bytes)
}
