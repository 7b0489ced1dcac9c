package app_test

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func usageOfRun(p *apptest.Perch, agentID, runID string) v1.Usage {
	for _, run := range apptest.Get[[]v1.Run](p, "/agents/"+agentID+"/runs") {
		if run.RunID == runID {
			run.Usage.EstimatedCostUSD = math.Round(run.Usage.EstimatedCostUSD*1e9) / 1e9
			return run.Usage
		}
	}
	return v1.Usage{}
}

func statusWithUsage(agentID, runID, model, usage string) json.RawMessage {
	return fmt.Appendf(nil, `{"agent_id":%q,"run_id":%q,"state":"running","model":%q,"usage":%s}`, agentID, runID, model, usage)
}

func TestUsageCountsAsEachProviderGivesIt(t *testing.T) {
	p := apptest.Start(t)
	id, session := p.Register("shop"), p.Connect(p.Admin, apptest.Connection{})
	read, both := v1.Usage{InputTokens: 1000, CacheReadTokens: 200, OutputTokens: 50}, v1.Usage{InputTokens: 1000, CacheReadTokens: 200, CacheWriteTokens: 30, OutputTokens: 50}
	for name, c := range map[string]struct {
		usage string
		want  v1.Usage
	}{
		"Perch":       {`{"input_tokens":1000,"cache_read_tokens":200,"cache_write_tokens":30,"output_tokens":50,"total_tokens":99999,"estimated_cost_usd":7}`, both},
		"Chat":        {`{"prompt_tokens":1200,"completion_tokens":50,"total_tokens":1250,"prompt_tokens_details":{"cached_tokens":200,"audio_tokens":null},"completion_tokens_details":null}`, read},
		"Responses":   {`{"input_tokens":1200,"input_tokens_details":{"cached_tokens":200},"output_tokens":50,"output_tokens_details":{"reasoning_tokens":10}}`, read},
		"Anthropic":   {`{"input_tokens":1000,"cache_read_input_tokens":200,"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_5m_input_tokens":30},"output_tokens":50,"service_tier":"standard"}`, both},
		"LiteLLM":     {`{"prompt_tokens":1230,"completion_tokens":50,"prompt_tokens_details":{"cached_tokens":200},"cache_read_input_tokens":200,"cache_creation_input_tokens":30}`, both},
		"Bedrock":     {`{"inputTokens":1000,"outputTokens":50,"totalTokens":1280,"cacheReadInputTokens":200,"cacheWriteInputTokens":30}`, both},
		"Gemini":      {`{"promptTokenCount":1200,"cachedContentTokenCount":200,"candidatesTokenCount":40,"thoughtsTokenCount":10,"promptTokensDetails":[{"modality":"TEXT","tokenCount":1200}]}`, read},
		"Gemini, SDK": {`{"prompt_token_count":1200,"cached_content_token_count":200,"candidates_token_count":50,"thoughts_token_count":null,"prompt_tokens_details":[{"modality":"TEXT","token_count":1200}]}`, read},
		"LangChain":   {`{"input_tokens":1230,"output_tokens":50,"input_token_details":{"cache_read":200,"cache_creation":30}}`, both},
		"AI SDK":      {`{"inputTokens":1230,"outputTokens":50,"inputTokenDetails":{"noCacheTokens":1000,"cacheReadTokens":200,"cacheWriteTokens":30}}`, both},
		"Codex":       {`{"input_tokens":1200,"cached_input_tokens":200,"output_tokens":50}`, read},
		"DeepSeek":    {`{"prompt_tokens":1200,"completion_tokens":50,"prompt_cache_hit_tokens":200,"prompt_cache_miss_tokens":1000}`, read},
		"xAI":         {`{"prompt_tokens":1200,"completion_tokens":10,"total_tokens":1250,"prompt_tokens_details":{"cached_tokens":200}}`, read},
		"Ollama":      {`{"prompt_eval_count":26,"eval_count":290}`, v1.Usage{InputTokens: 26, OutputTokens: 290}},
		"embeddings":  {`{"total_tokens":12}`, v1.Usage{InputTokens: 12}},
		"OpenRouter":  {`{"prompt_tokens":9,"completion_tokens":2,"cost":0.5}`, v1.Usage{InputTokens: 9, OutputTokens: 2, CostUSD: 0.5}},
		"Perplexity":  {`{"prompt_tokens":9,"completion_tokens":2,"cost":{"request_cost":0.2,"total_cost":0.5}}`, v1.Usage{InputTokens: 9, OutputTokens: 2, CostUSD: 0.5}},
	} {
		p.Do(p.Admin, "POST /status", statusWithUsage(id, name, "ours", c.usage)).Expect(200)
		apptest.Call[v1.Receipt](session, "post_status", statusWithUsage(id, name+" over MCP", "ours", c.usage))
		for _, run := range []string{name, name + " over MCP"} {
			if got := usageOfRun(p, id, run); got != c.want {
				t.Errorf("%s: got %+v, want %+v", run, got, c.want)
			}
		}
	}
	p.Do(p.Admin, "POST /status", statusWithUsage(id, "bad", "ours", `{"prompt_tokens":-1}`)).Expect(400, "input_tokens must be from 0")
}

func TestTokensWithNoCostAreEstimatedAtThePricesOfTheirTime(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("shop")
	const million = `{"input_tokens":1000000}`
	report := func(model, usage string, headers ...string) {
		p.Do(p.Admin, "POST /status", statusWithUsage(id, "r", model, usage), headers...).Expect(200)
	}
	expect := func(told, estimated float64) {
		t.Helper()
		if got := usageOfRun(p, id, "r"); got.CostUSD != told || got.EstimatedCostUSD != estimated {
			t.Errorf("got %+v, want $%v told and $%v estimated", got, told, estimated)
		}
	}
	report("gpt-4o", million, "Idempotency-Key", "first")
	report("gpt-4o", `{"input_tokens":1000000,"cost_usd":1}`)
	report("ours", million)
	expect(1, 2.5)

	p.Do(p.Admin, "PUT /prices", json.RawMessage(`{"model":"GPT-4*","input":10,"output":20}`)).Expect(200, `"gpt-4*"`)
	p.Do(p.Workspace("other"), "GET /prices", nil).Expect(200, `"overrides":[]`, "genai-prices")
	report("gpt-4o", million, "Idempotency-Key", "first") // a repeat is one still, at another price
	report("gpt-4o", million)
	expect(1, 12.5)

	p.Do(p.Admin, "DELETE /prices?model=gpt-4*", nil).Expect(204)
	p.Do(p.Admin, "DELETE /prices?model=gpt-4*", nil).Expect(404, "no price of its own")
	report("gpt-4o", million)
	expect(1, 15)

	for body, why := range map[string]string{
		`{"model":"m","output":1}`:            "input is required",
		`{"model":"m","input":-1,"output":1}`: "input must be from 0",
		`{"model":"*m","input":1,"output":1}`: "only at its end",
		`{"model":"  ","input":1,"output":1}`: "model is required",
	} {
		p.Do(p.Admin, "PUT /prices", json.RawMessage(body)).Expect(400, why)
	}
}
