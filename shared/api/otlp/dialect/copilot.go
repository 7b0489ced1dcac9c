package dialect

import (
	"perch/shared/fleet"
	"perch/shared/trace"
)

// copilot is Copilot CLI, which sends GenAI's spans, a trace for each prompt. Its metrics name no session.
var copilot = client{
	name:        "copilot-cli",
	sent:        func(r *record) bool { return r.from.service == "github-copilot" || r.scope == "github.copilot" },
	sessionKeys: []string{"gen_ai.conversation.id"},
	readSpan:    readCopilotSpan,
}

func readCopilotSpan(r *record) verdict {
	s := &r.span
	kept := readGenAI(r)
	if s.Kind == trace.KindAgent {
		s.Usage = fleet.Usage{} // a sum of its requests, without their cached tokens
	}
	if code := r.peek("process.exit.code"); s.Error == nil && code != "" && code != "0" {
		s.Error = &trace.Error{Message: "exit code " + shortName(code)}
	}
	return kept
}
