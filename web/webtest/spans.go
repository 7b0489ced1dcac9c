package webtest

import (
	"encoding/json"
	"fmt"
	"time"

	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/trace"
)

// TraceID is that of the spans below, and so the id of their run.
const TraceID = "0af7651916cd43dd8448eb211c80319c"

// SpanID is the id of the span with a number.
func SpanID(n int) string { return fmt.Sprintf("%016x", n) }

// Span makes the span with a number, under another's, or under none for 0. Spans start a millisecond apart.
func Span(n, parent int, kind trace.Kind, name string, start time.Time) trace.Span {
	start = start.Add(time.Duration(n) * time.Millisecond)
	span := trace.Span{
		TraceID: TraceID, ID: SpanID(n), Kind: kind, Name: name, Dialect: "genai",
		Start: start, End: start.Add(time.Millisecond), Source: trace.Source{Service: "support-bot"},
	}
	if parent != 0 {
		span.ParentID = SpanID(parent)
	}
	if kind == trace.KindTool {
		span.Tool = name
	}
	return span
}

// Refund is an agent that asks its model, fails in a tool, and asks a subagent. Each text ends with suffix.
func Refund(start time.Time, suffix string) []trace.Span {
	said := func(role, words string) trace.Message {
		return trace.Message{Role: role, Parts: []trace.Part{{Type: trace.PartText, Text: words + suffix}}}
	}
	arguments := json.RawMessage(`{"order":` + string(text.MustJSON("A1"+suffix)) + `}`)

	agent := Span(1, 0, trace.KindAgent, "support"+suffix, start)
	agent.End = agent.Start.Add(10 * time.Millisecond)

	ask := Span(2, 1, trace.KindModel, "chat"+suffix, start)
	ask.Model, ask.Usage = "gpt-4o", fleet.Usage{InputTokens: 1000, OutputTokens: 50}
	ask.Attributes, ask.Cuts = []trace.Attribute{{Key: "region" + suffix, Value: "eu" + suffix}}, []string{"One attribute was too long." + suffix}
	ask.Content = &trace.Content{
		Input:  []trace.Message{said("system", "Be brief."), said("user", "Hello."), said("assistant", "Hello."), said("user", "I have a problem."), said("user", "Refund order A1.")},
		Output: []trace.Message{{Role: "assistant", Parts: []trace.Part{{Type: trace.PartToolCall, Tool: "refund" + suffix, JSON: arguments}}}},
	}

	refund := Span(3, 1, trace.KindTool, "refund"+suffix, start)
	refund.Error = &trace.Error{Type: "ValueError", Message: "The card has expired." + suffix, StackTrace: "File \"bot.py\", line 9, in refund" + suffix}
	refund.Content = &trace.Content{Arguments: arguments, Result: text.MustJSON("No refund.\nAsk the bank." + suffix)}

	apology := Span(5, 4, trace.KindModel, "chat"+suffix, start)
	apology.Model, apology.Usage = "in-house"+suffix, fleet.Usage{InputTokens: 300}
	return []trace.Span{agent, ask, refund, Span(4, 1, trace.KindAgent, "writer"+suffix, start), apology}
}
