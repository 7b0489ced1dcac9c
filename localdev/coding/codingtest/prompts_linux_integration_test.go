//go:build integration

package codingtest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"perch/localdev/client"
	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// promptRig is a client at a terminal, whose person also answers in Perch.
type promptRig struct {
	*rig
	terminal *codingtest.Terminal
	phone    *client.Client
}

func newPromptRig(t *testing.T, name string) *promptRig {
	r := newRig(t, name)
	r.Run("setup", name, "--answer-in-perch").Expect(0, "Answer them there or at the terminal")
	key := apptest.Must(client.Post[rest.CreatedKey](t.Context(), r.admin, "/keys", rest.KeyOrder{Label: "phone", Role: access.Admin}))
	return &promptRig{rig: r, phone: client.New(r.admin.URL, key.Secret)}
}

// pending waits for so many open questions, and returns them oldest first.
func (r *promptRig) pending(n int) (questions []v1.Question) {
	r.T.Helper()
	perchtest.Eventually(r.T, fmt.Sprint(n, " open questions"), func() bool {
		questions = apptest.Must(client.List[v1.Question](r.T.Context(), r.phone, "/questions?status=pending"))
		return len(questions) == n
	})
	slices.Reverse(questions)
	return questions
}

// prompted has the model take a step, and returns the one request for permission that follows. Its details must have a text.
func (r *promptRig) prompted(step modeltest.Step, dialog, details string) v1.Question {
	r.T.Helper()
	r.terminal.Say(r.model.Script(step, modeltest.Step{}))
	r.terminal.Await(dialog)
	q := apptest.Must(client.Get[v1.Question](r.T.Context(), r.phone, "/questions/"+r.pending(1)[0].ID))
	r.T.Logf("%s\n%+v", q.Question, q.Details)
	if q.Kind != "permission" || q.Details == nil || !strings.Contains(q.Details.Text, details) {
		r.T.Errorf("the prompt is %+v, with %+v", q, q.Details)
	}
	return q
}

func (r *promptRig) answer(q v1.Question, answer v1.Answer) {
	apptest.Must(client.Post[v1.Question](r.T.Context(), r.phone, "/questions/"+q.ID+"/answer", answer))
}

// expectTold waits for the turn's end, by which the model must have been told the texts.
func (r *promptRig) expectTold(texts ...string) {
	r.T.Helper()
	r.expectHealth("waiting turn")
	for _, text := range texts {
		if request := r.lastRequest(); !strings.Contains(request, text) {
			r.T.Errorf("the model was not told %q", text)
		}
	}
}

func (r *promptRig) expectWithdrawn(q v1.Question) {
	r.T.Helper()
	r.eventually("the prompt", "withdrawn: it was answered or closed at the terminal", func() string {
		q = apptest.Must(client.Get[v1.Question](r.T.Context(), r.phone, "/questions/"+q.ID))
		return q.Status + ": " + q.Reason
	})
}

// answerCommands takes commands through each way of being answered. asking makes
// a step that needs permission, and dialog is what the terminal then shows.
func (r *promptRig) answerCommands(asking func(command string) modeltest.Step, dialog string) {
	// The same command twice: its approval is good for one.
	const count = "echo ran >> count"
	r.answer(r.prompted(asking(count), dialog, count), v1.Answer{Approve: new(true)})
	r.await("count")
	r.expectTold()
	r.answer(r.prompted(asking(count+"; touch denied"), dialog, "touch denied"), v1.Answer{Approve: new(false), Note: "Not on a Friday"})
	r.expectTold("Not on a Friday")

	q := r.prompted(asking(count), dialog, count)
	r.terminal.Press(codingtest.Esc)
	r.expectWithdrawn(q)
	r.expectTold()

	// The prompt is withdrawn while its command still runs.
	r.Write("wait.sh", waitForGo)
	q = r.prompted(asking("sh wait.sh"), dialog, "wait.sh")
	r.approve(r.terminal, "began")
	r.expectWithdrawn(q)
	r.Write("go", "")
	r.expectTold()

	if ran := string(apptest.Must(os.ReadFile(filepath.Join(r.Project, "count")))); ran != "ran\n" || r.made("denied") {
		r.T.Errorf("the counted command left %q, and the denied one ran: %v", ran, r.made("denied"))
	}
}

// answerQuestions has the model put two questions with a tool, and answers one by a choice and one in other words.
func (r *promptRig) answerQuestions(tool, moreFields string) {
	question := func(id, text string) string {
		const format = `{%s"header": "Pick", "question": %q, "options": [{"label": "Staging", "description": "Safe"}, {"label": "Production", "description": "Risky"}]}`
		return fmt.Sprintf(format, strings.ReplaceAll(moreFields, "ID", id), text)
	}
	arguments := `{"questions": [` + question("db", "Which database?") + `, ` + question("queue", "Which queue?") + `]}`
	r.terminal.Say(r.model.Script(modeltest.Do(tool, arguments), modeltest.Step{}))
	r.terminal.Await("Which database?")
	questions := r.pending(2)
	if q := questions[0]; q.Question != "(1 of 2) Which database?\n\nStaging: Safe\n\nProduction: Risky" || len(q.Choices) != 2 {
		r.T.Errorf("the first question is %+v", q)
	}
	r.answer(questions[1], v1.Answer{Answer: "The one in Oslo"})
	r.answer(questions[0], v1.Answer{Answer: "Staging"})
	r.expectTold("The one in Oslo")
}

func TestIntegrationClaudeCodesPromptsAreAnsweredInPerch(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newPromptRig(t, "claude")
		r.skipClaudesWelcome()
		r.sessions++
		r.terminal = r.client.Open("--permission-mode", "default")
		r.terminal.Await("for shortcuts")
		r.expectHealth("waiting turn")
		r.message("Mind the gap") // which an idle session gets with its next prompt
		r.answerCommands(r.shell, "Do you want to proceed?")
		r.answerQuestions("AskUserQuestion", `"multiSelect": false, `)
		r.expectTold("Mind the gap")

		// A message that comes with a call is kept though the call is denied.
		late := r.shell("touch denied")
		late.Before = func(context.Context) { r.message("Before the denial") }
		r.answer(r.prompted(late, "Do you want to proceed?", "touch denied"), v1.Answer{Approve: new(false)})
		r.expectTold("Before the denial")
	})
}

func TestIntegrationCodexsPromptsAreAnsweredInPerch(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newPromptRig(t, "codex")
		r.terminal = r.openCodex()
		r.terminal.Await("Trust all and continue")
		r.terminal.Press("2")
		r.terminal.Press(codingtest.Enter)
		r.answerCommands(escalated, "Yes, proceed")

		r.message("Mind the gap")
		patch := "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: .codex/patched\n+a new line\n*** End Patch\nEOF"
		r.answer(r.prompted(r.shell(patch), "Yes, proceed", "+a new line"), v1.Answer{Approve: new(true)})
		r.await(".codex/patched")
		r.expectTold("Mind the gap")

		indexing := modeltest.Do("index_document", `{"source_name": "plan", "content": "Ship it"}`)
		r.answer(r.prompted(indexing, "Allow the perch MCP server", "Ship it"), v1.Answer{Approve: new(true)})
		r.expectTold()
		if sources := apptest.Must(client.List[v1.Source](t.Context(), r.phone, "/embeddings/sources")); len(sources) != 1 {
			t.Errorf("the approved tool left %+v", sources)
		}

		r.terminal.Press("\x1b[Z") // Shift-Tab, for the mode in which Codex asks questions
		r.answerQuestions("request_user_input", `"id": "ID", `)
	})
}

func TestIntegrationOpencodesPromptsAreAnsweredInPerch(t *testing.T) {
	t.Parallel()
	codingtest.Isolate(t, func(t *testing.T) {
		r := newPromptRig(t, "opencode")
		r.Write("opencode.json", `{"permission": {"bash": "ask"}}`)
		r.sessions++
		r.terminal = r.client.Open("--prompt", r.model.Script(modeltest.Step{Text: "Ready."}))
		r.terminal.Await("Ready.")
		r.answerCommands(r.shell, "Allow once")
		r.answerQuestions("question", "")
	})
}
