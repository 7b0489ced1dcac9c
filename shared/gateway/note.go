package gateway

import (
	"context"
	"fmt"
	"slices"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// An approver's note goes with a result three times, for three kinds of reader: as its last
// text, in its structured content, which is all that some clients show, and in its _meta, for programs.
const (
	noteMember  = "perch_approval_note"
	noteMetaKey = "perch/note"
)

// notedApproval returns an answered question that has a note, with the note as it was typed, which only its asker may have.
func (s *Service) notedApproval(ctx context.Context, by access.Principal, id string) (*ask.Question, error) {
	q, err := s.Ask.Wait(ctx, by, id, 0)
	if err != nil {
		return nil, err
	}
	return &q, nil
}

// approversNote is what an agent is told of an approval with a note. It is empty for nil.
func approversNote(q *ask.Question) string {
	if q == nil {
		return ""
	}
	return q.AnsweredBy + " approved this call." + noteOf(*q)
}

// passNote makes an approver's note a message to the run, for an agent that will not see it in the call's result.
func (s *Service) passNote(ctx context.Context, q ask.Question) {
	said := fmt.Sprintf("I approved your call of %s, with this note: %s", q.Subject, q.Note)
	if err := s.Fleet.PassOn(ctx, q.Workspace, q.Run(), q.AnsweredBy, said); err != nil {
		s.Log.WarnContext(ctx, "pass on an approver's note", "question_id", q.ID, "err", err)
	}
}

// WithNote adds to a tool's result the note, if there is one, of the person who
// approved the call. closed is Offer.ClosesOutput, and leaves the structured content as it is.
func WithNote(result mcp.Object, note string, closed bool) mcp.Object {
	if note == "" || result == nil || mcp.NeedsInput(result) {
		return result
	}
	if structured := result.Object("structuredContent"); structured != nil && !closed {
		result = result.With("structuredContent", structured.With(noteMember, note))
	}
	content := append(result.Objects("content"), mcp.ObjectOf(mcpgo.NewTextContent(note)))
	return result.With("content", content).With("_meta", result.Object("_meta").With(noteMetaKey, note))
}

// FailureWithNote is WithNote for a call's error, which may be nil. A call that lacks an account keeps its note for its end.
func FailureWithNote(failure error, note string) error {
	if note == "" || lacksAccount(failure) {
		return failure
	}
	if answer, ok := mcp.AsError(failure); ok {
		return &mcp.Error{Code: answer.Code, Message: answer.Message + "\n" + note, Data: answer.Data}
	}
	if refusal, ok := fault.As(failure); ok {
		return &fault.Error{Kind: refusal.Kind, Message: refusal.Message + "\n" + note, Field: refusal.Field}
	}
	return failure // which is logged and not shown, and a note may hold a secret
}

// TakeNote undoes WithNote, for a program that wants only the tool's own output.
func TakeNote(result mcp.Object) (_ mcp.Object, note string) {
	meta := result.Object("_meta")
	note = meta.Text(noteMetaKey)
	if note == "" {
		return result, ""
	}
	if structured := result.Object("structuredContent"); structured[noteMember] != nil {
		result = result.With("structuredContent", structured.Without(noteMember))
	}
	content := slices.DeleteFunc(result.Objects("content"), func(block mcp.Object) bool { return block.Text("text") == note })
	return result.With("content", content).With("_meta", meta.Without(noteMetaKey)), note
}

// openKeywords are those of a schema that cannot refuse a member which it does not name.
var openKeywords = []string{"$comment", "$defs", "$id", "$schema", "default", "definitions", "description", "examples", "properties", "required", "title", "type"}

// ClosesOutput reports whether a client that checks a tool's result by its output schema might refuse one with a note in it.
func (srv Offer) ClosesOutput(tool string) bool {
	listed := srv.tools.byName[tool]
	if listed == nil || listed.original["outputSchema"] == nil {
		return false
	}
	schema := listed.original.Object("outputSchema")
	for keyword, value := range schema {
		allowsAny := keyword == "additionalProperties" && (string(value) == "true" || string(value) == "{}")
		if !allowsAny && !slices.Contains(openKeywords, keyword) {
			return true
		}
	}
	return schema.Text("type") != "object" || schema.Object("properties")[noteMember] != nil
}
