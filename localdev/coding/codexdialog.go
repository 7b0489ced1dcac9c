package coding

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/coder/websocket/wsjson"

	"perch/shared/base/text"
)

// Codex's shared server puts each dialog, as a request, to every program that
// has joined the thread, the terminal included. The first response counts.

// codexDialogWait is how long other hooks and Codex's own review may take before the dialog is shown, if it ever is.
const codexDialogWait = time.Minute

// The requests that can be answered in Perch.
const (
	codexAsksCommand   = "item/commandExecution/requestApproval"
	codexAsksPatch     = "item/fileChange/requestApproval"
	codexAsksMCP       = "mcpServer/elicitation/request"
	codexAsksQuestions = "item/tool/requestUserInput"
)

func attachCodex(ctx context.Context, e Event) (Attachment, error) {
	thread := cmp.Or(e.Subagent, e.Session)
	server, err := dialCodex(ctx, e.Instance.Socket)
	if err != nil {
		return Attachment{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, codexDialogWait)
	defer cancel()
	if err := server.join(waiting, thread); err != nil {
		return Attachment{}, err
	}
	// The server also tells of other threads.
	ofThread := func(m codexMessage) bool { return m.Params.text("threadId") == thread }
	request, err := server.next(waiting, func(m codexMessage) bool { return ofThread(m) && codexDialog(m, e) != nil })
	if err != nil {
		return Attachment{}, err
	}

	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = server.next(ctx, func(m codexMessage) bool { // a lost connection closes it too
			resolved := m.Method == "serverRequest/resolved" && bytes.Equal(m.Params["requestId"], request.ID)
			return ofThread(m) && (resolved || m.Method == "turn/completed")
		})
	}()
	dialog := *codexDialog(request, e)
	answer := func(ctx context.Context, a Answer) error { return server.answer(ctx, request, dialog, a) }
	return Attachment{Dialog: dialog, Closed: closed, Answer: answer}, nil
}

// codexDialog reads a request, if it is about the event's call and can be answered in Perch.
// What the owner is shown comes from the request itself, but for a patch, which only the hook tells.
func codexDialog(m codexMessage, e Event) *Dialog {
	params, meta := m.Params, m.Params.object("_meta")
	item := params.text("itemId")
	ofCall := item != "" && (item == e.Call.ID || item == e.Call.ParentID)
	isNull := func(name string) bool { return !params.has(name) || string(params[name]) == "null" }
	switch {
	case m.Method == codexAsksCommand && ofCall && cmp.Or(params.text("kind"), "command") == "command":
		details := maps.Clone(params)
		for name := range params {
			if isNull(name) || slices.Contains(codexBookkeeping, name) {
				delete(details, name)
			}
		}
		return &Dialog{Tool: e.Call.Tool, Arguments: text.MustJSON(details), Dir: params.text("cwd")}
	case m.Method == codexAsksPatch && ofCall && e.Call.Tool == "apply_patch" && isNull("grantRoot"):
		return e.Dialog
	case m.Method == codexAsksMCP && meta.text("codex_approval_kind") == "mcp_tool_call":
		if bytes.Equal(text.CanonicalJSON(meta["tool_params"]), text.CanonicalJSON(e.Call.Input)) {
			return &Dialog{Tool: params.text("serverName") + "." + meta.text("tool_name"), Arguments: meta["tool_params"]}
		}
	case m.Method == codexAsksQuestions && ofCall:
		questions := get[[]Fields](params, "questions")
		if !slices.ContainsFunc(questions, func(q Fields) bool { return get[bool](q, "isSecret") }) {
			return readQuestions(questions, "id")
		}
	}
	return nil
}

// codexBookkeeping lists the fields of a request that say nothing of what an approval allows. Any other is shown.
var codexBookkeeping = []string{
	"kind", "threadId", "turnId", "itemId", "approvalId", "startedAtMs", "cwd", "commandActions",
	"availableDecisions", "proposedExecpolicyAmendment", "proposedNetworkPolicyAmendments",
}

type codexAnswers struct {
	Answers []string `json:"answers"`
}

type codexResult struct {
	Decision string                  `json:"decision,omitempty"`
	Action   string                  `json:"action,omitempty"`
	Answers  map[string]codexAnswers `json:"answers,omitempty"`
}

func (s *codexServer) answer(ctx context.Context, request codexMessage, dialog Dialog, a Answer) error {
	decision := "decline"
	if a.Approved {
		decision = "accept"
	}
	var result codexResult
	switch request.Method {
	case codexAsksQuestions:
		result.Answers = map[string]codexAnswers{}
		for i, question := range dialog.Questions {
			result.Answers[question.Key] = codexAnswers{Answers: []string{a.Texts[i]}}
		}
	case codexAsksMCP:
		result.Action = decision
	default:
		result.Decision = decision
	}
	if a.Note != "" {
		if err := s.steer(ctx, request, MessageContext(a.By, a.Note)); err != nil {
			return err
		}
	}
	return wsjson.Write(ctx, s.conn, codexMessage{ID: request.ID, Result: text.MustJSON(result)})
}

// steer adds words to the turn of a request, whose response has no place for a note.
func (s *codexServer) steer(ctx context.Context, request codexMessage, words string) error {
	return s.send(ctx, "turn/steer", struct {
		Thread string              `json:"threadId"`
		Turn   string              `json:"expectedTurnId"`
		Input  []map[string]string `json:"input"`
	}{
		Thread: request.Params.text("threadId"), Turn: request.Params.text("turnId"),
		Input: []map[string]string{{"type": "text", "text": words}},
	})
}
