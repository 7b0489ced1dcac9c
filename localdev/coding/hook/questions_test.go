package hook_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"perch/localdev/coding"
)

func opencodeEvent(name, data string) string {
	return fmt.Sprintf(`{"event": %q, "session": "s1", "directory": "/src/shop", "pid": %d, "data": %s}`, name, os.Getpid(), data)
}

func TestAStopWithdrawsAQuestionThatOutlastsAnother(t *testing.T) {
	r := newReplay(t)
	second := opencodeEvent("permission.asked", `{"id": "q2"}`)
	for _, event := range []string{
		opencodeEvent("chat.message", `{"parts": [{"text": "Go"}]}`),
		opencodeEvent("permission.asked", `{"id": "q1"}`),
		second,
		opencodeEvent("permission.replied", `{"requestID": "q1"}`),
		opencodeEvent("message.part.updated", `{"part": {"callID": "c1", "tool": "write", "state": {"status": "completed"}}}`),
	} {
		r.spool("opencode", event)
	}
	r.deliver()
	r.expect("s1 waiting/permission")

	r.spool("opencode", opencodeEvent("tool.execute.before", `{"part": {"callID": "c3", "tool": "read"}}`))
	r.deliver()
	r.stop("{}")
	r.follow()
	var reply strings.Builder
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r.store.Hold(ctx, r.invocation("opencode"), strings.NewReader(second), &reply)
	if !strings.Contains(reply.String(), `{"stop":`) {
		t.Errorf("the hook that stayed printed %q", reply.String())
	}
}

func TestOnlyARefusalThatLeavesTheTurnGoingCountsTowardsEndingAClient(t *testing.T) {
	for _, c := range []struct {
		client, tool string
		endsTurn     bool
	}{{"gemini", "read_file", true}, {"copilot", "Bash", true}, {"copilot", "Read", false}, {"codex", "Bash", false}} {
		if coding.Named(c.client).EndsTurnAt(coding.Call{Tool: c.tool}) != c.endsTurn {
			t.Errorf("%+v", c)
		}
	}
}
