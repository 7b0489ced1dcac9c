package translate

import (
	"cmp"

	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

// Usage translates a usage.
func Usage(u fleet.Usage) v1.Usage {
	return v1.Usage{
		InputTokens: u.InputTokens, OutputTokens: u.OutputTokens, CacheReadTokens: u.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens,
		CostUSD: u.CostUSD, EstimatedCostUSD: u.EstimatedUSD,
	}
}

// Counts is what a report's usage says, in Perch's own names or a provider's.
func Counts(u v1.Usage) fleet.Usage {
	details := cmp.Or(u.PromptDetails, u.InputDetails, u.InputTokenDetails)
	counts := fleet.Usage{
		InputTokens:  cmp.Or(u.InputTokens, u.PromptTokens, u.PromptTokenCount+u.ToolUseTokenCount, u.PromptEvalCount),
		OutputTokens: cmp.Or(u.OutputTokens, u.CompletionTokens, u.CandidatesTokenCount+u.ThoughtsTokenCount, u.EvalCount),
		CacheReadTokens: cmp.Or(u.CacheReadTokens, u.CacheReadInput, u.CachedInputTokens, u.PromptCacheHits, u.CachedTokenCount,
			details.CachedTokens, details.CacheRead, details.CacheReadTokens),
		CacheWriteTokens: cmp.Or(u.CacheWriteTokens, u.CacheCreationInput, u.CacheWriteInput, details.CacheCreation, details.CacheWriteTokens),
		CostUSD:          cmp.Or(u.CostUSD, providerCost(u.Cost)),
	}
	includesCached := u.InputTokens == 0 || details != v1.CachedInput{} || u.CachedInputTokens != 0
	if cached := counts.CacheReadTokens + counts.CacheWriteTokens; includesCached && counts.InputTokens >= cached {
		counts.InputTokens -= cached
	}
	switch rest := u.TotalTokens - counts.Tokens(); {
	case counts.Tokens() == 0: // as from some embedding models
		counts.InputTokens = u.TotalTokens
	case rest > 0 && u.PromptTokens != 0: // xAI has reasoning in the total alone
		counts.OutputTokens += rest
	}
	return counts
}

func providerCost(cost any) float64 {
	if parts, isObject := cost.(map[string]any); isObject {
		cost = parts["total_cost"]
	}
	usd, _ := cost.(float64)
	return usd
}
