package dialect

import (
	"cmp"
	"strings"

	"perch/shared/fleet"
	"perch/shared/trace"
)

const claudePrefix = "claude_code."

// claudeCode tells of each request in events, in counters and, if its tracing is on, in spans.
var claudeCode = client{
	name: "claude-code",
	sent: func(r *record) bool {
		return strings.HasPrefix(r.from.service, "claude-code") || strings.HasPrefix(r.scope, "com.anthropic.claude_code") ||
			strings.HasPrefix(r.name, claudePrefix) || strings.HasPrefix(r.body.GetStringValue(), claudePrefix) ||
			r.name == "api_request" && r.has("session.id")
	},
	sessionKeys: []string{"session.id"},
	readSpan:    readClaudeSpan,
	readEvent:   readClaudeEvent,
	readCounter: readClaudeCounter,
}

var claudeUsage = spelling{
	input: []string{"input_tokens"}, output: []string{"output_tokens"},
	cacheRead: []string{"cache_read_tokens"}, cacheWrite: []string{"cache_creation_tokens"},
	cost: []string{"cost_usd"}, cachedApart: true,
}

func readClaudeSpan(r *record) verdict {
	s := &r.span
	s.Name = strings.TrimPrefix(r.name, claudePrefix)
	switch s.Name {
	case "interaction":
		s.Kind = trace.KindAgent
		if prompt := r.take("user_prompt"); !isWithheld(prompt) {
			r.content.Input = r.said(roleUser, prompt)
		}
	case "llm_request":
		r.readClaudeRequest()
		s.Kind, s.Name = trace.KindModel, "chat "+s.Model
	case "tool": // the wait for permission and then the execution, which alone tells the outcome
		s.Kind, s.Name = trace.KindStep, "tool "+r.take("tool_name")
	case "tool.execution":
		s.Kind, s.Tool, s.CallID = trace.KindTool, r.take("tool_name"), r.take("tool_use_id")
	default:
		s.Kind = trace.KindStep
	}
	return readGenAI(r)
}

func (r *record) readClaudeRequest() {
	s := &r.span
	s.Model, s.Provider, s.ResponseID = r.take("model"), "anthropic", r.take("request_id")
	s.Usage = r.usage(claudeUsage)
	s.Usage.CostUSD = cmp.Or(s.Usage.CostUSD, r.amount("cost_usd_micros")/1e6)
}

func readClaudeEvent(r *record) verdict {
	s := &r.span
	switch strings.TrimPrefix(cmp.Or(r.name, r.body.GetStringValue()), claudePrefix) {
	case "user_prompt":
		r.becomePrompt(r.take("prompt", "prompt_text"))
	case "api_request":
		r.readClaudeRequest()
		r.becomeSpan(trace.KindModel, "chat "+s.Model, s.ResponseID) // requests through Bedrock or Vertex may have no id
	case "api_error":
		s.Model = r.take("model")
		s.Error = r.boundedError(trace.Error{Message: r.take("error")})
		r.becomeSpan(trace.KindModel, "chat "+s.Model, "")
	case "tool_result":
		s.Tool, s.CallID = r.take("tool_name"), r.take("tool_use_id")
		if s.Tool == "" {
			return skip
		}
		r.becomeSpan(trace.KindTool, s.Tool, s.CallID)
		r.setCall(r.take("tool_input", "tool_parameters"), "")
		if r.take("success") == "false" {
			s.Error = r.boundedError(trace.Error{Type: r.take("error_type"), Message: r.take("error")})
		}
	case "assistant_response":
		if reply, request := r.take("response"), r.take("request_id"); request != "" && !isWithheld(reply) {
			r.becomeSpan(trace.KindModel, "", request)
			r.content.Output = r.said(roleAssistant, reply)
			r.supplement()
		}
		return skip
	default:
		return skip
	}
	return keep
}

func readClaudeCounter(e *reader, c counter) {
	if c.name != claudePrefix+"token.usage" && c.name != claudePrefix+"cost.usage" {
		return
	}
	for _, point := range c.points {
		amount, ok := e.amountOf(c, point)
		if !ok {
			continue
		}
		var usage fleet.Usage
		switch tokenType := appendAttributes(nil, point.GetAttributes()).peek("type"); {
		case c.name == claudePrefix+"cost.usage":
			usage.CostUSD = amount
		case tokenType == "input":
			usage.InputTokens = int64(amount)
		case tokenType == "output":
			usage.OutputTokens = int64(amount)
		case tokenType == "cacheRead":
			usage.CacheReadTokens = int64(amount)
		case tokenType == "cacheCreation":
			usage.CacheWriteTokens = int64(amount)
		default:
			e.reject("the type of claude_code.token.usage must be input, output, cacheRead or cacheCreation")
		}
		const priced = true // by the counter of cost
		e.countPoint(c, point, usage, priced)
	}
}
