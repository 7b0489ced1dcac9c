package dialect

import (
	"slices"
	"strconv"
	"strings"

	"perch/shared/fleet"
)

// spelling is the attributes in which a dialect tells usage. Within a list, the first that is there counts.
type spelling struct {
	input, output, cacheRead, cacheWrite []string
	// reasoning and total only show what the other figures include.
	reasoning, total []string
	// cost is in US dollars.
	cost []string
	// cachedApart says that input never includes the cached tokens.
	cachedApart bool
}

// or adds another dialect's names after these, as senders mix them.
func (s spelling) or(other spelling) spelling {
	return spelling{
		input: slices.Concat(s.input, other.input), output: slices.Concat(s.output, other.output),
		cacheRead: slices.Concat(s.cacheRead, other.cacheRead), cacheWrite: slices.Concat(s.cacheWrite, other.cacheWrite),
		reasoning: slices.Concat(s.reasoning, other.reasoning), total: slices.Concat(s.total, other.total),
		cost: slices.Concat(s.cost, other.cost), cachedApart: s.cachedApart,
	}
}

// maxAmount is the fleet's limit on tokens, dollars and milliseconds.
const maxAmount = 1e12

// isAmount refuses NaN too.
func isAmount(value float64) bool { return value >= 0 && value <= maxAmount }

// amount takes a figure, which some senders write as a string. A missing one is 0.
func (r *record) amount(keys ...string) float64 {
	written := r.take(keys...)
	if written == "" {
		return 0
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(written), 64)
	if err == nil && isAmount(value) {
		return value
	}
	for _, key := range keys {
		if r.malformed == "" && r.peek(key) == written {
			r.malformed = key + " must be a number from 0"
		}
	}
	return 0
}

// usage takes a record's tokens, with the cached ones apart from input, and reasoning within output.
func (r *record) usage(s spelling) fleet.Usage {
	u := fleet.Usage{
		InputTokens:      int64(r.amount(s.input...)),
		OutputTokens:     int64(r.amount(s.output...)),
		CacheReadTokens:  int64(r.amount(s.cacheRead...)),
		CacheWriteTokens: int64(r.amount(s.cacheWrite...)),
		CostUSD:          r.amount(s.cost...),
	}
	cached := u.CacheReadTokens + u.CacheWriteTokens
	// These two are only hints, so a malformed one spoils nothing.
	reasoning, _ := strconv.ParseInt(r.peek(s.reasoning...), 10, 64)
	total, _ := strconv.ParseInt(r.take(s.total...), 10, 64)
	if total < 0 || total > maxAmount {
		total = 0
	}

	// What the total has beyond input and output is what they leave out.
	beyond := total - u.InputTokens - u.OutputTokens
	if reasoning > 0 && (beyond == reasoning || beyond == reasoning+cached) && beyond != cached {
		u.OutputTokens += reasoning
		beyond -= reasoning
	}
	// Most senders include the cached tokens. One whose input is too small for that does not.
	apart := s.cachedApart || u.InputTokens < cached || beyond == cached
	if !apart {
		u.InputTokens -= cached
	}
	if u.Tokens() == 0 {
		u.InputTokens = total // as for an embedding
	}
	return u
}
