// Package price estimates what a model call cost, from a pinned copy of the
// genai-prices table and the prices that a workspace's admins have set.
package price

import (
	"strings"
	"time"

	"perch/shared/fleet/rollup"
)

// Call is one request to a model.
type Call struct {
	// Provider is who served it, by any of its usual names. It may be empty.
	Model, Provider string
	At              time.Time
	Usage           rollup.Usage
}

// Book is the prices of one workspace. The zero Book has the table's alone.
type Book struct{ overrides []Override }

// Estimate returns the call's usage with its estimate, or with its tokens marked
// as unpriced. Usage that came with a cost gets neither.
func (b Book) Estimate(call Call) rollup.Usage {
	usage := call.Usage
	usage.EstimatedUSD, usage.UnpricedTokens = 0, 0
	if usage.CostUSD != 0 || usage.Tokens() == 0 {
		return usage
	}
	quote, known := b.Quote(call)
	if !known {
		usage.UnpricedTokens = usage.Tokens()
		return usage
	}
	perMillion := quote.Input*float64(usage.InputTokens) + quote.Output*float64(usage.OutputTokens) +
		quote.CacheRead*float64(usage.CacheReadTokens) + quote.CacheWrite*float64(usage.CacheWriteTokens)
	usage.EstimatedUSD = perMillion/1e6 + quote.PerCall
	return usage
}

// Quote is the prices that apply to one call.
type Quote struct {
	// Model is the entry that gave them. Provider is empty for an override.
	Model, Provider string
	// These are US dollars for a million tokens.
	Input, Output, CacheRead, CacheWrite float64
	// PerCall is US dollars on top.
	PerCall float64
}

// Quote finds a call's prices, which may depend on its time and the size of its input.
func (b Book) Quote(call Call) (quote Quote, known bool) {
	name := canonical(call.Model)
	if name == "" {
		return Quote{}, false
	}
	override, found := b.override(name)
	if found {
		return override.quote(), true
	}
	entry := pinned().find(name, canonical(call.Provider))
	if entry == nil {
		return Quote{}, false
	}
	return entry.quote(call.At, call.Usage.Tokens()-call.Usage.OutputTokens)
}

func canonical(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// Source names the table and its version.
func Source() string { return pinned().source }
