package hook

import (
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// maxCounters is how far back a client may tell a count again.
const maxCounters = 128

// counter is the most that a client has told under one name.
type counter struct {
	Totals v1.Usage  `json:"totals"`
	At     time.Time `json:"at"`
}

// count reports what is new in a client's counts.
func (s *step) count(counts []coding.Usage) {
	for _, told := range counts {
		usage := s.advance(told)
		if usage == (v1.Usage{}) {
			continue
		}
		usage.Model = text.FirstBytes(told.Model, maxName)
		r := v1.Report{Kind: vocab.KindUsage, Usage: usage}
		r.Meter = vocab.HookMeter
		s.report(r)
	}
}

// advance moves a counter up to the totals told, and returns by how much.
func (s *step) advance(told coding.Usage) v1.Usage {
	key := text.Hash(told.Counter)
	was := s.Counters[key].Totals
	totals := v1.Usage{
		InputTokens: max(was.InputTokens, told.InputTokens), OutputTokens: max(was.OutputTokens, told.OutputTokens),
		CacheReadTokens: max(was.CacheReadTokens, told.CacheReadTokens), CacheWriteTokens: max(was.CacheWriteTokens, told.CacheWriteTokens),
		CostUSD: max(was.CostUSD, told.CostUSD),
	}
	if told.Counter != "" {
		put(&s.Counters, key, counter{Totals: totals, At: s.now})
		bounded(s.Counters, maxCounters, func(c counter) time.Time { return c.At })
	}
	return v1.Usage{
		InputTokens: totals.InputTokens - was.InputTokens, OutputTokens: totals.OutputTokens - was.OutputTokens,
		CacheReadTokens: totals.CacheReadTokens - was.CacheReadTokens, CacheWriteTokens: totals.CacheWriteTokens - was.CacheWriteTokens,
		CostUSD: totals.CostUSD - was.CostUSD,
	}
}
