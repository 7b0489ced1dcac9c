package modeltest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"perch/shared/base/text"
)

// Replies are written as text, so that each reads as its provider's reference shows it.

func quoted(s string) string { return string(text.MustJSON(s)) }

func writeJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

// writeData adds an event with no name to a stream.
func writeData(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\n", data)
}

// writeEvent adds a named event to a stream. members is JSON text, with a comma before each.
func writeEvent(w http.ResponseWriter, kind, members string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, members)
}

func refuse(w http.ResponseWriter, status int, why string) {
	writeJSON(w, status, fmt.Sprintf(`{"type":"error","error":{"type":"invalid_request_error","message":%s}}`, quoted(why)))
}

func countTokens(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, fmt.Sprintf(`{"input_tokens":%d,"totalTokens":%[1]d}`, InputTokens))
}

func writeMessages(w http.ResponseWriter, r reply) {
	// block is a content block: whole, and as a stream starts and fills it.
	type block struct{ whole, start, delta string }
	var blocks []block
	stop := "tool_use"
	for _, call := range r.calls {
		head := fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%q,"input":`, rand.Text(), call.name)
		blocks = append(blocks, block{head + call.arguments + "}", head + "{}}", `{"type":"input_json_delta","partial_json":` + quoted(call.arguments) + "}"})
	}
	if blocks == nil {
		blocks = []block{{`{"type":"text","text":` + quoted(r.text) + "}", `{"type":"text","text":""}`, `{"type":"text_delta","text":` + quoted(r.text) + "}"}}
		stop = "end_turn"
	}
	message := func(content, stopReason string, output int) string {
		usage := fmt.Sprintf(`{"input_tokens":%d,"cache_read_input_tokens":%d,"cache_creation_input_tokens":0,"output_tokens":%d}`, InputTokens, CachedTokens, output)
		return fmt.Sprintf(`{"id":"msg_%s","type":"message","role":"assistant","model":%q,"content":[%s],"stop_reason":%s,"stop_sequence":null,"usage":%s}`, rand.Text(), r.model, content, stopReason, usage)
	}
	if !r.stream {
		var content []string
		for _, b := range blocks {
			content = append(content, b.whole)
		}
		writeJSON(w, http.StatusOK, message(strings.Join(content, ","), quoted(stop), OutputTokens))
		return
	}
	writeEvent(w, "message_start", `,"message":`+message("", "null", 1))
	for i, b := range blocks {
		writeEvent(w, "content_block_start", fmt.Sprintf(`,"index":%d,"content_block":%s`, i, b.start))
		writeEvent(w, "content_block_delta", fmt.Sprintf(`,"index":%d,"delta":%s`, i, b.delta))
		writeEvent(w, "content_block_stop", fmt.Sprintf(`,"index":%d`, i))
	}
	writeEvent(w, "message_delta", fmt.Sprintf(`,"delta":{"stop_reason":%q,"stop_sequence":null},"usage":{"output_tokens":%d}`, stop, OutputTokens))
	writeEvent(w, "message_stop", "")
}

func writeResponses(w http.ResponseWriter, r reply) {
	var items []string
	for _, call := range r.calls {
		namespace := ""
		if call.namespace != "" {
			namespace = `"namespace":` + quoted(call.namespace) + ","
		}
		items = append(items, fmt.Sprintf(`{"type":"function_call","id":"fc_%s","call_id":"call_%[1]s","status":"completed",%s"name":%q,"arguments":%s}`, rand.Text(), namespace, call.name, quoted(call.arguments)))
	}
	if items == nil {
		items = []string{fmt.Sprintf(`{"type":"message","id":"msg_%s","role":"assistant","status":"completed","content":[{"type":"output_text","text":%s,"annotations":[]}]}`, rand.Text(), quoted(r.text))}
	}
	head := fmt.Sprintf(`{"id":"resp_%s","object":"response","created_at":%d,"model":%q,"parallel_tool_calls":true,"tool_choice":"auto","tools":[]`, rand.Text(), time.Now().Unix(), r.model)
	usage := fmt.Sprintf(`{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":0},"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":%d}`,
		InputTokens+CachedTokens, CachedTokens, OutputTokens, InputTokens+CachedTokens+OutputTokens)
	whole := fmt.Sprintf(`%s,"status":"completed","output":[%s],"usage":%s}`, head, strings.Join(items, ","), usage)
	if !r.stream {
		writeJSON(w, http.StatusOK, whole)
		return
	}
	writeEvent(w, "response.created", `,"response":`+head+`,"status":"in_progress","output":[]}`)
	for i, item := range items {
		writeEvent(w, "response.output_item.added", fmt.Sprintf(`,"output_index":%d,"item":%s`, i, item))
		writeEvent(w, "response.output_item.done", fmt.Sprintf(`,"output_index":%d,"item":%s`, i, item))
	}
	writeEvent(w, "response.completed", `,"response":`+whole)
}

func writeChat(w http.ResponseWriter, r reply) {
	message, finish := `{"role":"assistant","content":`+quoted(r.text)+"}", "stop"
	if r.calls != nil {
		var calls []string
		for i, call := range r.calls {
			calls = append(calls, fmt.Sprintf(`{"index":%d,"id":"call_%s","type":"function","function":{"name":%q,"arguments":%s}}`, i, rand.Text(), call.name, quoted(call.arguments)))
		}
		message, finish = `{"role":"assistant","content":null,"tool_calls":[`+strings.Join(calls, ",")+"]}", "tool_calls"
	}
	head := fmt.Sprintf(`{"id":"chatcmpl-%s","created":%d,"model":%q`, rand.Text(), time.Now().Unix(), r.model)
	usage := fmt.Sprintf(`{"prompt_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d},"completion_tokens":%d,"total_tokens":%d}`,
		InputTokens+CachedTokens, CachedTokens, OutputTokens, InputTokens+CachedTokens+OutputTokens)
	if !r.stream {
		writeJSON(w, http.StatusOK, fmt.Sprintf(`%s,"object":"chat.completion","choices":[{"index":0,"message":%s,"finish_reason":%q}],"usage":%s}`, head, message, finish, usage))
		return
	}
	writeData(w, fmt.Sprintf(`%s,"object":"chat.completion.chunk","choices":[{"index":0,"delta":%s,"finish_reason":null}]}`, head, message))
	writeData(w, fmt.Sprintf(`%s,"object":"chat.completion.chunk","choices":[{"index":0,"delta":{},"finish_reason":%q}],"usage":%s}`, head, finish, usage))
	writeData(w, "[DONE]")
}

func writeGemini(w http.ResponseWriter, r reply) {
	var parts []string
	for _, call := range r.calls {
		parts = append(parts, fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, call.name, call.arguments))
	}
	if parts == nil {
		parts = []string{`{"text":` + quoted(r.text) + "}"}
	}
	usage := fmt.Sprintf(`{"promptTokenCount":%d,"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"totalTokenCount":%d}`,
		InputTokens+CachedTokens, CachedTokens, OutputTokens, InputTokens+CachedTokens+OutputTokens)
	whole := fmt.Sprintf(`{"responseId":%q,"modelVersion":%q,"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}],"usageMetadata":%s}`,
		rand.Text(), r.model, strings.Join(parts, ","), usage)
	if r.stream {
		writeData(w, whole)
		return
	}
	writeJSON(w, http.StatusOK, whole)
}
