package dialect

import (
	"cmp"
	"strings"

	"perch/shared/trace"
)

// openLLMetry is the conventions of Traceloop's instrumentations, whose model calls use GenAI's names.
var openLLMetry = dialect{
	name:   "openllmetry",
	speaks: func(r *record) bool { return r.has("traceloop.span.kind", "llm.request.type") },
	read:   readOpenLLMetry,
}

func readOpenLLMetry(r *record) verdict {
	s := &r.span
	entity := r.take("traceloop.entity.name")
	switch r.peek("traceloop.span.kind") {
	case "workflow", "agent":
		s.Kind, s.Agent = trace.KindAgent, entity
	case "tool":
		s.Kind, s.Tool = trace.KindTool, cmp.Or(r.take("gen_ai.tool.name"), entity)
	case "task":
		s.Kind = trace.KindStep
	}
	if r.peek("traceloop.span.kind") == "workflow" && r.peek("gen_ai.provider.name") == "langgraph" && s.ParentID != "" {
		s.Kind = trace.KindStep // its parent is the same graph's agent span, so this is no subagent
	}
	if r.take("llm.request.type") != "" {
		s.Kind = trace.KindModel
	}
	if s.Kind == trace.KindStep && strings.Contains(r.scope, "crewai") && strings.HasSuffix(r.name, ".task") {
		// The span is named after the task's description, which is a prompt.
		r.content.Input, s.Name = r.said(roleUser, strings.TrimSuffix(r.name, ".task")), "task"
	}
	if s.Kind == trace.KindTool || s.Kind != trace.KindModel && r.keepContent {
		r.readOpenLLMetryCall()
	}
	return readGenAI(r)
}

// readOpenLLMetryCall takes a tool's or a step's arguments and result out of what LangChain's callbacks add to them.
// That differs from call to call, and so would hide a loop.
func (r *record) readOpenLLMetryCall() {
	arguments := r.take("traceloop.entity.input", "gen_ai.tool.call.arguments", "gen_ai.task.input")
	result := r.take("traceloop.entity.output", "gen_ai.tool.call.result", "gen_ai.task.output")
	if wrapper := membersOf(parse(arguments)); exists(wrapper.get("tags")) && exists(wrapper.get("kwargs")) {
		arguments = cmp.Or(wrapper.text("inputs", "input_str"), arguments)
		r.span.CallID = membersOf(wrapper.get("kwargs")).text("tool_call_id")
	}
	if !r.keepContent {
		r.setCall(arguments, "")
		return
	}
	if wrapper := membersOf(parse(result)); exists(wrapper.get("kwargs")) {
		output := wrapper.text("output", "outputs")
		result = cmp.Or(inside(output, "kwargs", "content"), output, result)
	}
	r.setCall(arguments, result)
}
