package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"perch/shared/app"
	"perch/shared/fleet"
	"perch/shared/trace"
)

const tracedAgent = prefix + "refund-assistant"

// addTrace adds an agent that is known only by its spans, with their content.
func addTrace(ctx context.Context, perch *app.App) error {
	if err := perch.Traces.Configure(ctx, author, trace.Settings{KeepContent: true}); err != nil {
		return fmt.Errorf("keep the content of spans: %w", err)
	}
	if _, err := perch.Traces.Take(ctx, author, trace.Export{Spans: refundTrace(perch.Now().Add(-time.Minute))}); err != nil {
		return fmt.Errorf("add a trace: %w", err)
	}
	return nil
}

// refundTrace is an agent's span and its steps, of which one fails and is tried again.
func refundTrace(start time.Time) []trace.Span {
	const complaint = "I was charged twice for order 4711."
	refund := `{"order":4711,"amount":"24.90"}`
	failed := toolSpan("issue_refund", refund, `null`)
	failed.Error = &trace.Error{Type: "TimeoutError", Message: "The payment service did not answer in time"}
	spans := []trace.Span{
		{Name: "invoke_agent " + tracedAgent, Kind: trace.KindAgent, Agent: tracedAgent},
		modelSpan(1800, complaint, "I will look at the order's payments."),
		toolSpan("list_payments", `{"order":4711}`, `[{"amount":"24.90"},{"amount":"24.90"}]`),
		modelSpan(2300, complaint, "There are two payments of 24.90. I will refund one."),
		failed,
		toolSpan("issue_refund", refund, `{"status":"refunded"}`),
		modelSpan(2700, complaint, "The second payment of 24.90 is on its way back to your card."),
	}

	const stepTakes = 2 * time.Second
	for i := range spans {
		span := &spans[i]
		span.TraceID, span.ID = "5a3b1e0000000000000000000000d3a0", fmt.Sprintf("%016x", i+1)
		span.Source.Service = tracedAgent
		if i == 0 {
			span.Start, span.End = start, start.Add(time.Duration(len(spans)-1)*stepTakes)
			continue
		}
		span.ParentID = spans[0].ID
		span.Start = start.Add(time.Duration(i-1) * stepTakes)
		span.End = span.Start.Add(stepTakes)
	}
	return spans
}

func modelSpan(inputTokens int64, prompt, reply string) trace.Span {
	message := func(role, text string) []trace.Message {
		return []trace.Message{{Role: role, Parts: []trace.Part{{Type: trace.PartText, Text: text}}}}
	}
	return trace.Span{
		Name: "chat sample-small", Kind: trace.KindModel, Model: "sample-small",
		Usage:   fleet.Usage{InputTokens: inputTokens, OutputTokens: inputTokens / 20, CostUSD: float64(inputTokens) * 2e-6},
		Content: &trace.Content{Input: message("user", prompt), Output: message("assistant", reply)},
	}
}

func toolSpan(name, arguments, result string) trace.Span {
	return trace.Span{
		Name: "execute_tool " + name, Kind: trace.KindTool, Tool: name,
		Content: &trace.Content{Arguments: json.RawMessage(arguments), Result: json.RawMessage(result)},
	}
}
