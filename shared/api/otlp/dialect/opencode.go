package dialect

import (
	"perch/shared/trace"
)

// opencode sends the Vercel AI SDK's spans among hundreds of its own workings, all in one trace. Its logs are plain lines.
var opencode = client{
	name:        "opencode",
	sent:        func(r *record) bool { return r.from.service == "opencode" },
	sessionKeys: []string{"session.id", "ai.telemetry.metadata.sessionId"},
	readSpan:    readOpencodeSpan,
}

func readOpencodeSpan(r *record) verdict {
	if !vercel.speaks(r) {
		return skip
	}
	r.noteSubagent(r.span.Session, r.peek("ai.request.headers.x-opencode-parent-session-id", "ai.request.headers.x-parent-session-id"))
	kept := readVercel(r)
	if s := &r.span; s.Kind == trace.KindAgent {
		// It is one request and its calls, and its parent was left out.
		s.Kind, s.ParentID, s.Agent = trace.KindStep, "", ""
	}
	return kept
}
