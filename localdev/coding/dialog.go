package coding

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"perch/shared/base/text"
)

// Dialog is what a client asks its person, whole: a permission, or else Questions.
type Dialog struct {
	// Tool is to be permitted, with its Arguments, in the folder Dir.
	Tool      string
	Arguments json.RawMessage
	Dir       string

	Questions []Question
}

// Details writes the whole arguments for a person. A command or a plan reads badly
// inside JSON, so it is given as it is. It comes last, after a line for each other
// argument, so that nothing in it can pass for one of those.
func (d Dialog) Details() string {
	arguments := fieldsOf(d.Arguments)
	main := "command"
	if !arguments.has(main) {
		main = "plan"
	}
	if arguments.text(main) == "" {
		return string(d.Arguments)
	}
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if name != main {
			fmt.Fprintf(&lines, "%q: %s\n", name, text.MustJSON(arguments[name]))
		}
	}
	if lines.Len() > 0 {
		lines.WriteString("\n")
	}
	return lines.String() + arguments.text(main)
}

// Question is one of a dialog's questions. An answer need not be one of its Choices.
type Question struct {
	// Key is what the client files the answer under.
	Key string
	// Text has the question, and what the client says of each choice.
	Text    string
	Choices []string
}

// Answer is what the run's owner has answered in Perch.
type Answer struct {
	By string
	// Approved and Note are for a permission.
	Approved bool
	Note     string
	// Texts has an answer for each of the dialog's questions, in their order.
	Texts []string
}

// denial tells the model of a permission that was denied.
func (a Answer) denial() string {
	if a.Note == "" {
		return a.By + " denied this in Perch."
	}
	return a.By + " denied this in Perch, and said: " + a.Note
}

// readQuestions reads a list of questions, whose shape the clients share. key
// names the field that a client files an answer under. It gives nil for no questions.
func readQuestions(list []Fields, key string) *Dialog {
	if len(list) == 0 {
		return nil
	}
	dialog := &Dialog{}
	for _, asked := range list {
		q := Question{Key: asked.text(key)}
		paragraphs := []string{asked.text("question")}
		for _, option := range get[[]Fields](asked, "options") {
			q.Choices = append(q.Choices, option.text("label"))
			if about := joinLines(option.text("description"), option.text("preview")); about != "" {
				paragraphs = append(paragraphs, fmt.Sprintf("%s: %s", option.text("label"), about))
			}
		}
		if get[bool](asked, "multiSelect") || get[bool](asked, "multiple") {
			paragraphs = append(paragraphs, "To choose several, type them with commas between.")
		}
		q.Text = strings.Join(paragraphs, "\n\n")
		dialog.Questions = append(dialog.Questions, q)
	}
	return dialog
}

// Attachment is a connection to a client, through which one of its open dialogs can be answered.
type Attachment struct {
	Dialog Dialog
	// Closed is closed when the dialog is, whoever answered it, or when the connection is lost.
	Closed <-chan struct{}
	Answer func(context.Context, Answer) error
}

// Answerable reports whether the client's dialogs can be answered from outside while it shows them.
func (c Client) Answerable() bool { return c.holds || c.endsHold || c.Attaches() }

// Attaches reports whether the client shows a dialog only once its hooks have
// ended. Then no hook can stay to answer, and Attach is the way.
func (c Client) Attaches() bool { return c.attach != nil }

// Attach waits for the dialog that an event foretells. The event needs its
// Instance, and the ids of its Call. The attachment lasts until ctx ends.
func (c Client) Attach(ctx context.Context, e Event) (Attachment, error) { return c.attach(ctx, e) }
