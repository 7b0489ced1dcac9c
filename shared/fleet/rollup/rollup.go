// Package rollup keeps sums by hour and by day, for each agent and each
// workspace, so that a chart costs the same however many events lie behind it.
// It also keeps each day's usage by agent, owner, repository and model.
// It leaves to fleet when to add, and making sure that nothing is added twice.
package rollup

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"perch/shared/base/figure"
)

// Usage is tokens and their cost. InputTokens leaves out the cached ones.
type Usage struct {
	InputTokens      int64 `json:"in,omitempty"`
	OutputTokens     int64 `json:"out,omitempty"`
	CacheReadTokens  int64 `json:"cache_read,omitempty"`
	CacheWriteTokens int64 `json:"cache_write,omitempty"`
	// CostUSD is what Perch was told, and EstimatedUSD its estimate for the tokens that came with no cost.
	CostUSD      float64 `json:"usd,omitempty"`
	EstimatedUSD float64 `json:"est,omitempty"`
	// UnpricedTokens are those of the tokens that came with no cost, for a model with no known price.
	UnpricedTokens int64 `json:"unpriced,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		InputTokens:      u.InputTokens + v.InputTokens,
		OutputTokens:     u.OutputTokens + v.OutputTokens,
		CacheReadTokens:  u.CacheReadTokens + v.CacheReadTokens,
		CacheWriteTokens: u.CacheWriteTokens + v.CacheWriteTokens,
		CostUSD:          addDollars(u.CostUSD, v.CostUSD),
		EstimatedUSD:     addDollars(u.EstimatedUSD, v.EstimatedUSD),
		UnpricedTokens:   u.UnpricedTokens + v.UnpricedTokens,
	}
}

// Minus returns the usage less another.
func (u Usage) Minus(v Usage) Usage {
	return u.Plus(Usage{
		InputTokens: -v.InputTokens, OutputTokens: -v.OutputTokens, CacheReadTokens: -v.CacheReadTokens, CacheWriteTokens: -v.CacheWriteTokens,
		CostUSD: -v.CostUSD, EstimatedUSD: -v.EstimatedUSD, UnpricedTokens: -v.UnpricedTokens,
	})
}

// TakesBack reports whether the usage corrects an earlier one, by a negative amount.
func (u Usage) TakesBack() bool {
	return min(u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens, u.UnpricedTokens) < 0 || min(u.CostUSD, u.EstimatedUSD) < 0
}

// rounding is the share by which the same costs, added in another order, may differ.
const rounding = 1e-9

// addDollars leaves nothing of an amount that is taken back, in whatever parts.
func addDollars(a, b float64) float64 {
	if sum := a + b; math.Abs(sum) > rounding*math.Abs(a) {
		return sum
	}
	return 0
}

// Rounded is the usage without the noise that adding floats leaves in its costs.
func (u Usage) Rounded() Usage {
	u.CostUSD, u.EstimatedUSD = figure.Denoise(u.CostUSD), figure.Denoise(u.EstimatedUSD)
	return u
}

// Tokens is the count of all kinds together.
func (u Usage) Tokens() int64 {
	return u.InputTokens + u.OutputTokens + u.CacheReadTokens + u.CacheWriteTokens
}

// Cost is the usage's cost, for showing.
func (u Usage) Cost() figure.Cost {
	return figure.Cost{Told: u.CostUSD, Estimated: u.EstimatedUSD, UnpricedTokens: u.UnpricedTokens}
}

// CostlierFirst orders usages by their cost, and then by their tokens.
func CostlierFirst(a, b Usage) int {
	return cmp.Or(cmp.Compare(b.Cost().Total(), a.Cost().Total()), cmp.Compare(b.Tokens(), a.Tokens()))
}

// Timing is the durations of the runs or calls that had one.
type Timing struct {
	Timed   int64 `json:"timed,omitempty"`
	TotalMS int64 `json:"ms,omitempty"`
	MaxMS   int64 `json:"max_ms,omitempty"`
}

// MeanMS is the mean duration, or zero if there was none.
func (t Timing) MeanMS() int64 { return t.TotalMS / max(t.Timed, 1) }

func (t Timing) plus(u Timing) Timing {
	return Timing{t.Timed + u.Timed, t.TotalMS + u.TotalMS, max(t.MaxMS, u.MaxMS)}
}

// Tally counts runs, or the calls of a tool.
type Tally struct {
	Count  int64 `json:"n,omitempty"`
	Failed int64 `json:"failed,omitempty"`
	// Unknown counts the calls whose outcome was not told.
	Unknown int64 `json:"unknown,omitempty"`
	Timing
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally {
	return Tally{Count: t.Count + u.Count, Failed: t.Failed + u.Failed, Unknown: t.Unknown + u.Unknown, Timing: t.plus(u.Timing)}
}

// Sums is what happened in one period.
type Sums struct {
	// Runs are those that started in the period, however late they ended. One
	// has failed if that is its last word, or it went silent with nobody at it.
	Runs   Tally `json:"runs,omitzero"`
	Calls  Tally `json:"calls,omitzero"`
	Errors int64 `json:"errors,omitempty"`
	// Usage, Models and Agents are stored only for an hour. A day has them from the daily usage, or from format 1.
	Usage Usage `json:"usage,omitzero"`
	// Tools and Models break the above down by name, and Agents by id. Those past
	// the limit of a period are added up under Other; so is usage with no model.
	Tools  map[string]Tally `json:"tools,omitempty"`
	Models map[string]Usage `json:"models,omitempty"`
	Agents map[string]Usage `json:"agent_ids,omitempty"`
	// AgentsByName has what format 1 added. Series.Attribute moves it to Agents.
	AgentsByName map[string]Usage `json:"agents,omitempty"`
}

const (
	// Other is the name under which a breakdown has the rest.
	Other = ""
	// maxNames bounds each breakdown of a stored period.
	maxNames = 100
)

func (s *Sums) add(t Sums) {
	s.Runs, s.Calls, s.Errors, s.Usage = s.Runs.Plus(t.Runs), s.Calls.Plus(t.Calls), s.Errors+t.Errors, s.Usage.Plus(t.Usage)
	s.Tools, s.Models, s.Agents = merge(s.Tools, t.Tools), merge(s.Models, t.Models), merge(s.Agents, t.Agents)
	s.AgentsByName = merge(s.AgentsByName, t.AgentsByName)
}

type summable[T any] interface {
	comparable
	Plus(T) T
}

func merge[T summable[T]](into, from map[string]T) map[string]T {
	if into == nil && len(from) > 0 {
		into = make(map[string]T, len(from))
	}
	for name, v := range from {
		var nothing T
		into[name] = into[name].Plus(v)
		if into[name] == nothing { // all of it was taken back
			delete(into, name)
		}
	}
	return into
}

// trim keeps the names that weigh most, so that an item stays small.
func (s *Sums) trim() {
	trim(s.Tools, func(a, b Tally) int { return cmp.Or(cmp.Compare(b.TotalMS, a.TotalMS), cmp.Compare(b.Count, a.Count)) })
	trim(s.Models, CostlierFirst)
	trim(s.Agents, CostlierFirst)
}

func trim[T summable[T]](m map[string]T, heavierFirst func(a, b T) int) {
	if len(m) <= maxNames {
		return
	}
	rest := m[Other]
	delete(m, Other)
	names := slices.SortedFunc(maps.Keys(m), func(a, b string) int { return cmp.Or(heavierFirst(m[a], m[b]), cmp.Compare(a, b)) })
	for _, name := range names[maxNames-1:] {
		rest = rest.Plus(m[name])
		delete(m, name)
	}
	m[Other] = rest
}
