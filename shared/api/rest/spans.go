package rest

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/trace"
)

type spanRoutes struct{ traces *trace.Service }

// SpanRoutes are the routes of runs' spans, and of the choice to keep their content.
func SpanRoutes(traces *trace.Service) []Route {
	s := spanRoutes{traces}
	return []Route{
		route(Spec{Pattern: "GET /agents/{id}/spans", Need: access.View, Summary: "List a run's spans, each followed by those below it"}, s.list),
		route(Spec{Pattern: "GET /telemetry", Need: access.View, Summary: "Say whether spans' content is kept"}, s.settings),
		route(Spec{Pattern: "PUT /telemetry", Need: access.Manage, Summary: "Turn the keeping of spans' content on or off"}, s.configure),
	}
}

// Span is one span of a run.
type Span struct {
	TraceID      string     `json:"trace_id"`
	SpanID       string     `json:"span_id"`
	ParentSpanID string     `json:"parent_span_id,omitempty" doc:"As it was sent, whether or not that span has arrived"`
	Depth        int        `json:"depth"`
	Name         string     `json:"name"`
	Kind         trace.Kind `json:"kind" enum:"agent,model,tool,step,other"`
	Service      string     `json:"service,omitempty"`
	Agent        string     `json:"agent,omitempty"`
	Tool         string     `json:"tool_name,omitempty"`
	Model        string     `json:"model,omitempty"`
	Provider     string     `json:"provider,omitempty"`
	StartedAt    time.Time  `json:"started_at"`
	EndedAt      time.Time  `json:"ended_at"`
	DurationMS   int64      `json:"duration_ms"`
	Status       string     `json:"status" enum:"success,error"`

	Error      *SpanError        `json:"error,omitempty"`
	Usage      v1.Usage          `json:"usage,omitzero" doc:"What no other span accounts for, so that the spans add up to the run"`
	TotalUsage v1.Usage          `json:"total_usage,omitzero" doc:"With the spans below"`
	Attributes map[string]string `json:"attributes,omitempty"`
	HasContent bool              `json:"has_content,omitempty"`
	Content    *SpanContent      `json:"content,omitempty" doc:"For admins and the run's owner, and for members if it has none"`
	Cuts       []string          `json:"cuts,omitempty" doc:"What was left out or changed. The first span also has what the whole list lacks"`
}

// SpanError is why a span failed.
type SpanError struct {
	Type       string `json:"type,omitempty"`
	Message    string `json:"message,omitempty"`
	StackTrace string `json:"stack_trace,omitempty"`
}

// SpanContent is a span's conversation, or its arguments and result.
type SpanContent struct {
	Input      []SpanMessage   `json:"input,omitempty"`
	Output     []SpanMessage   `json:"output,omitempty"`
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	Result     json.RawMessage `json:"result,omitempty"`
	Attributes []SpanAttribute `json:"attributes,omitempty" doc:"The attributes and events that are not known to be free of content"`
}

// SpanMessage is one turn of a conversation.
type SpanMessage struct {
	Role  string     `json:"role"`
	Parts []SpanPart `json:"parts,omitempty"`
}

// SpanPart is a piece of a message.
type SpanPart struct {
	Type   trace.PartType  `json:"type" enum:"text,reasoning,tool_call,tool_result,other"`
	Text   string          `json:"text,omitempty"`
	Tool   string          `json:"tool_name,omitempty"`
	CallID string          `json:"call_id,omitempty"`
	JSON   json.RawMessage `json:"json,omitempty" doc:"A call's arguments or its result"`
}

// SpanAttribute is an attribute or an event, whose keys may repeat.
type SpanAttribute struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func spanOf(listed trace.Listed) Span {
	node, span := listed.Node, listed.Span
	out := Span{
		TraceID: node.TraceID, SpanID: node.ID, ParentSpanID: node.ParentID, Depth: node.Depth, Name: span.Name, Kind: node.Kind,
		Service: node.Service, Agent: span.Agent, Tool: span.Tool, Model: span.Model, Provider: span.Provider,
		StartedAt: node.Start, EndedAt: node.End, DurationMS: node.End.Sub(node.Start).Milliseconds(), Status: "success",
		Usage: translate.Usage(node.Counted), TotalUsage: translate.Usage(node.Total),
		Attributes: map[string]string{}, HasContent: node.HasContent, Content: contentOf(span.Content), Cuts: slices.Concat(node.Cuts, span.Cuts),
	}
	if node.Failed {
		out.Status, out.Error = "error", &SpanError{Message: node.Failure}
	}
	if span.Error != nil {
		out.Error = new(SpanError(*span.Error))
	}
	for _, a := range span.Attributes {
		out.Attributes[a.Key] = a.Value
	}
	return out
}

func contentOf(content *trace.Content) *SpanContent {
	if content == nil {
		return nil
	}
	out := &SpanContent{Input: messagesOf(content.Input), Output: messagesOf(content.Output), Arguments: content.Arguments, Result: content.Result}
	for _, a := range content.Attributes {
		out.Attributes = append(out.Attributes, SpanAttribute(a))
	}
	return out
}

func messagesOf(messages []trace.Message) []SpanMessage {
	out := make([]SpanMessage, len(messages))
	for i, m := range messages {
		out[i].Role = m.Role
		for _, part := range m.Parts {
			out[i].Parts = append(out[i].Parts, SpanPart(part))
		}
	}
	return out
}

func (s spanRoutes) list(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	Paging
	RunID string `query:"run_id" required:"true"`
}) (*list[Span], error) {
	page, err := s.traces.List(ctx, c, in.ID, in.RunID, in.whole())
	return listOf(&in.Paging, page, spanOf), err
}

// Telemetry is a workspace's choices about telemetry.
type Telemetry struct {
	KeepContent *bool `json:"keep_content" nullable:"false" doc:"Store prompts, replies, and tools' arguments and results"`
}

func (s spanRoutes) settings(ctx context.Context, c access.Principal, _ *nothing) (*reply[Telemetry], error) {
	settings, err := s.traces.Settings(ctx, c.Workspace)
	return answer(Telemetry{KeepContent: &settings.KeepContent}, err)
}

func (s spanRoutes) configure(ctx context.Context, c access.Principal, in *request[Telemetry]) (*reply[Telemetry], error) {
	if in.Body.KeepContent == nil {
		return nil, fault.Invalid("keep_content", "keep_content is required")
	}
	return answer(in.Body, s.traces.Configure(ctx, c, trace.Settings{KeepContent: *in.Body.KeepContent}))
}
