package v1

import "time"

// UsageReport is the usage of some days, or a page of it.
type UsageReport struct {
	From  string       `json:"from" doc:"The first UTC day"`
	To    string       `json:"to" doc:"The last UTC day"`
	By    []string     `json:"by" nullable:"false" doc:"The dimensions that the rows are split by, in the order that they are sorted by"`
	Total UsageFigures `json:"total" doc:"Of all the pages"`
	Rows  []UsageRow   `json:"rows" nullable:"false"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"next_cursor,omitempty" doc:"Pass it as cursor to get the rest of the rows"`
}

// UsageRow is the usage that has the same label in each dimension of its report.
type UsageRow struct {
	Month         string `json:"month,omitempty"`
	Day           string `json:"day,omitempty"`
	Person        string `json:"person,omitempty" doc:"An e-mail address, or (no owner)"`
	PersonRemoved bool   `json:"person_removed,omitempty"`
	Repository    string `json:"repository,omitempty" doc:"Or (no repository)"`
	Agent         string `json:"agent,omitempty" doc:"A name, or (deleted agents)"`
	AgentID       string `json:"agent_id,omitempty"`
	Model         string `json:"model,omitempty" doc:"Or (no model)"`
	UsageFigures
}

// Label is the row's text in one of its report's dimensions.
func (r UsageRow) Label(dimension string) string {
	switch dimension {
	case "month":
		return r.Month
	case "day":
		return r.Day
	case "person":
		return r.Person
	case "repository":
		return r.Repository
	case "agent":
		return r.Agent
	}
	return r.Model
}

// UsageFigures is a sum of tokens, and what is known of their cost. A cost that is not known is left out.
type UsageFigures struct {
	InputTokens      int64   `json:"input_tokens"`
	OutputTokens     int64   `json:"output_tokens"`
	CacheReadTokens  int64   `json:"cache_read_tokens"`
	CacheWriteTokens int64   `json:"cache_write_tokens"`
	CostUSD          float64 `json:"cost_usd,omitempty" doc:"What Perch was told"`
	EstimatedCostUSD float64 `json:"estimated_cost_usd,omitempty" doc:"For the tokens that came with no cost"`
	TotalCostUSD     float64 `json:"total_cost_usd,omitempty" doc:"Those two together"`
	UnpricedTokens   int64   `json:"unpriced_tokens,omitempty" doc:"Tokens that are in neither cost, as their model has no known price"`
}

// Budget is how far one subject is into a budget for a day or a month.
type Budget struct {
	RuleID     string       `json:"alert_rule_id"`
	Name       string       `json:"name" doc:"The rule's"`
	Subject    string       `json:"subject" doc:"Whose spend this is, in words"`
	Owner      string       `json:"owner,omitempty"`
	AgentID    string       `json:"agent_id,omitempty"`
	Period     string       `json:"period" enum:"day,month"`
	StartsAt   time.Time    `json:"starts_at"`
	EndsAt     time.Time    `json:"ends_at"`
	MaxCostUSD float64      `json:"max_cost_usd,omitempty"`
	MaxTokens  int64        `json:"max_tokens,omitempty"`
	StopRun    bool         `json:"stop_run,omitempty"`
	Used       UsageFigures `json:"used"`
	Share      float64      `json:"share" doc:"Of the nearer limit, where 1 is all of it"`
	Exceeded   bool         `json:"exceeded"`
}
