package price

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"perch/shared/fleet/rollup"
)

// compareWithReference takes the lines of `reference.py cases`.
func compareWithReference(t *testing.T, lines string, count int) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var c struct {
			Call
			USD float64
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		got := Book{}.Estimate(c.Call)
		if c.Usage.Tokens() > 0 && (got.UnpricedTokens != 0 || math.Abs(got.EstimatedUSD-c.USD) > c.USD*1e-12) {
			t.Errorf("got %+v for %s", got, line)
		}
		count--
	}
	if count != 0 {
		t.Errorf("%d cases are missing", count)
	}
}

func TestEstimatesEqualTheLibrarys(t *testing.T) {
	lines, err := os.ReadFile("testdata/cases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	compareWithReference(t, string(lines), 100)
}

func TestEveryLineOfTheTableIsRead(t *testing.T) {
	lines := 1
	for _, p := range pinned().providers {
		lines += 1 + len(p.models())
		for _, m := range p.models() {
			if len(m.Tariffs) == 0 {
				t.Errorf("%s %s has no prices", p.ID, m.ID)
			}
		}
		for _, id := range p.Resells {
			if pinned().named(id) == nil {
				t.Errorf("%s resells the unknown %s", p.ID, id)
			}
		}
	}
	if want := strings.Count(tableText, "\n"); lines != want {
		t.Errorf("read %d lines of %d", lines, want)
	}
}

func TestAModelIsFoundAsSendersNameIt(t *testing.T) {
	for _, c := range []struct{ provider, model, want string }{
		{"", "gpt-4o-2024-08-06", "openai gpt-4o"},
		{"openai.chat", "GPT-4o ", "openai gpt-4o"},
		{"", "openai:gpt-4o", "openai gpt-4o"},
		{"litellm", "openai/gpt-4o", "openai gpt-4o"},
		{"openai", "claude-sonnet-4-5-20250929", "anthropic claude-sonnet-4-5"},
		{"", "claude-sonnet-4-5[1m]", "anthropic claude-sonnet-4-5"},
		{"gcp.gemini", "models/gemini-2.5-pro", "google gemini-2.5-pro"},
		{"", "us.amazon.nova-pro-v1:0", "aws amazon.nova-pro-v1:0"},
		{"", "meta-llama/llama-3.3-70b-instruct", "openrouter meta-llama/llama-3.3-70b-instruct"},
		{"ollama", "deepseek-r1", ""},
		{"", "ollama_chat/deepseek-r1", ""},
		{"openai", "whisper-1", ""},
		{"openai", "our-own-model", ""},
		{"openai", "", ""},
	} {
		got := ""
		quote, known := Book{}.Quote(Call{Model: c.model, Provider: c.provider, At: time.Now()})
		if known {
			got = quote.Provider + " " + quote.Model
		}
		if got != c.want {
			t.Errorf("%q of %q is priced as %q, want %q", c.model, c.provider, got, c.want)
		}
	}
}

func TestAnOverrideOutranksTheTableAndNoToldCost(t *testing.T) {
	flat := func(model string, usd float64) Override { return Override{Model: model, Input: &usd, Output: &usd} }
	book := Book{overrides: []Override{flat("gpt-4*", 1), flat("gpt-4o", 3), flat("gpt-4o*", 2), flat("local", 0)}}
	tokens := rollup.Usage{InputTokens: 400_000, OutputTokens: 100_000, CacheReadTokens: 300_000, CacheWriteTokens: 200_000}
	for model, want := range map[string]rollup.Usage{
		"gpt-4.1": {EstimatedUSD: 1}, "gpt-4o-mini": {EstimatedUSD: 2}, "GPT-4o": {EstimatedUSD: 3}, "local": {}, "local-2": {UnpricedTokens: 1_000_000},
	} {
		if got := book.Estimate(Call{Model: model, Usage: tokens}); got != tokens.Plus(want) {
			t.Errorf("%s: got %+v, want %+v", model, got, want)
		}
	}
	tokens.CostUSD = 9
	if got := book.Estimate(Call{Model: "gpt-4o", Usage: tokens}); got != tokens {
		t.Errorf("usage with a cost became %+v", got)
	}
}
