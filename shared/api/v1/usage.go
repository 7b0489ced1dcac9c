package v1

// Usage is tokens and cost. In a report it is what was used since the last.
type Usage struct {
	Model            string  `json:"model,omitempty"`
	InputTokens      int64   `json:"input_tokens,omitempty"`
	OutputTokens     int64   `json:"output_tokens,omitempty"`
	CacheReadTokens  int64   `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64   `json:"cache_write_tokens,omitempty"`
	CostUSD          float64 `json:"cost_usd,omitempty"`
	EstimatedCostUSD float64 `json:"estimated_cost_usd,omitempty" readOnly:"true" doc:"For the tokens that came with no cost"`

	Provider string `json:"provider,omitempty" writeOnly:"true" doc:"Who served the model, such as bedrock, if not its maker"`
	ProviderUsage
}

// ProviderUsage lets a report pass on a provider's or a framework's usage as it is.
type ProviderUsage struct {
	// OpenAI's Chat, and those who copy it. The prompt includes the cached tokens.
	PromptTokens     int64       `json:"prompt_tokens,omitempty" writeOnly:"true"`
	CompletionTokens int64       `json:"completion_tokens,omitempty" writeOnly:"true"`
	TotalTokens      int64       `json:"total_tokens,omitempty" writeOnly:"true"`
	PromptDetails    CachedInput `json:"prompt_tokens_details,omitzero" writeOnly:"true"`
	PromptCacheHits  int64       `json:"prompt_cache_hit_tokens,omitempty" writeOnly:"true"`
	// Cost is a number of dollars from OpenRouter, and an object from Perplexity.
	Cost any `json:"cost,omitempty" writeOnly:"true"`

	// With any of these, input_tokens includes the cached ones: OpenAI's Responses, LangChain, the AI SDK and Codex.
	InputDetails      CachedInput `json:"input_tokens_details,omitzero" writeOnly:"true"`
	InputTokenDetails CachedInput `json:"input_token_details,omitzero" writeOnly:"true"`
	CachedInputTokens int64       `json:"cached_input_tokens,omitempty" writeOnly:"true"`

	// Anthropic and Bedrock, whose input_tokens leaves them out.
	CacheReadInput     int64 `json:"cache_read_input_tokens,omitempty" writeOnly:"true"`
	CacheCreationInput int64 `json:"cache_creation_input_tokens,omitempty" writeOnly:"true"`
	CacheWriteInput    int64 `json:"cache_write_input_tokens,omitempty" writeOnly:"true"`

	// Gemini, whose prompt includes them.
	PromptTokenCount     int64 `json:"prompt_token_count,omitempty" writeOnly:"true"`
	ToolUseTokenCount    int64 `json:"tool_use_prompt_token_count,omitempty" writeOnly:"true"`
	CachedTokenCount     int64 `json:"cached_content_token_count,omitempty" writeOnly:"true"`
	CandidatesTokenCount int64 `json:"candidates_token_count,omitempty" writeOnly:"true"`
	ThoughtsTokenCount   int64 `json:"thoughts_token_count,omitempty" writeOnly:"true"`

	// Ollama.
	PromptEvalCount int64 `json:"prompt_eval_count,omitempty" writeOnly:"true"`
	EvalCount       int64 `json:"eval_count,omitempty" writeOnly:"true"`
}

// CachedInput is the part of an input that was read from a cache or written to one, under each of its names.
type CachedInput struct {
	CachedTokens     int64 `json:"cached_tokens,omitempty"`
	CacheRead        int64 `json:"cache_read,omitempty"`
	CacheReadTokens  int64 `json:"cache_read_tokens,omitempty"`
	CacheCreation    int64 `json:"cache_creation,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
}
