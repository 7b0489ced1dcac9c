package ask

import (
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
)

// Kind is what a question is about.
type Kind string

// The kinds. A KindQuestion is answered with text, and the others are approved or denied.
const (
	KindQuestion   Kind = "question"
	KindCall       Kind = "call"       // a call that the gateway holds
	KindPermission Kind = "permission" // a coding client's permission prompt
	KindServer     Kind = "server"     // a request to the admins to allow a catalog server
)

// IsApproval reports whether a question of this kind is approved or denied.
func (k Kind) IsApproval() bool { return k != KindQuestion }

// holdsRun reports whether a question of this kind makes its run wait, and ends with it.
func (k Kind) holdsRun() bool { return k != KindServer }

// Status is how far a question has come.
type Status string

// The statuses. Only Pending leads to another.
const (
	Pending   Status = "pending"
	Answered  Status = "answered"
	Expired   Status = "expired"
	Withdrawn Status = "withdrawn"
)

// Statuses lists them all.
var Statuses = []Status{Pending, Answered, Expired, Withdrawn}

// Audience is who may answer a question.
type Audience string

// The audiences.
const (
	// OwnerOrAdmins is the run's owner and the admins, or any member if the run has no owner.
	OwnerOrAdmins Audience = "owner"
	Admins        Audience = "admins"
	// OwnerOnly is the run's owner, or the admins if it has none. Nobody else sees the question.
	OwnerOnly Audience = "owner_only"
)

// Question is anything that an agent puts to a person.
type Question struct {
	// ID is a UUIDv7, so ids sort by age.
	ID        string   `json:"id"`
	Workspace string   `json:"workspace"`
	Kind      Kind     `json:"kind"`
	Audience  Audience `json:"audience"`
	Status    Status   `json:"status"`

	// Text is the question, or a line that says what is to be approved. It is redacted.
	Text    string   `json:"text"`
	Choices []string `json:"choices,omitempty"`
	// FreeText allows an answer that is none of the Choices.
	FreeText bool `json:"free_text,omitempty"`
	// Subject is the tool or the server that is to be approved.
	Subject string `json:"subject,omitempty"`
	// Scope, unless empty, is what an approval for the rest of the run would cover.
	Scope string `json:"scope,omitempty"`
	// PayloadBytes is the size of the arguments or command, which are sealed in items of their own.
	PayloadBytes int `json:"payload_bytes,omitempty"`

	AgentID   string       `json:"agent_id"`
	AgentName string       `json:"agent"`
	RunID     string       `json:"run_id"`
	Owner     access.Owner `json:"owner,omitzero"`
	Origin    fleet.Origin `json:"origin,omitzero"`

	CreatedAt time.Time `json:"created"`
	ExpiresAt time.Time `json:"expires"`
	// ClosedAt is when it was answered, expired or was withdrawn.
	ClosedAt time.Time `json:"closed,omitzero"`
	// Reason says why it was withdrawn, as in "its run has ended".
	Reason string `json:"reason,omitempty"`

	// Answer is the text of the answer, or "approved" or "denied".
	Answer     string `json:"answer,omitempty"`
	AnsweredBy string `json:"answered_by,omitempty"`
	Approved   bool   `json:"approved,omitempty"`
	// ForRun is set if the approval also covers Scope for the rest of the run.
	ForRun bool   `json:"for_run,omitempty"`
	Note   string `json:"note,omitempty"`
	// UsedAt is when the approval was spent.
	UsedAt time.Time `json:"used,omitzero"`

	Internal questionInternal `json:"internal"`
}

// questionInternal is what the package keeps about a question for itself.
type questionInternal struct {
	// Credential is the key, token or sign-in that asked.
	Credential string `json:"credential"`
	// Term is that of the run when it asked. See fleet.Asking.
	Term string `json:"term,omitempty"`
	// Digest is the same for a repeat of the question.
	Digest string `json:"digest"`
	// Masked is set if redaction changed the answer or the note, which are then also sealed whole.
	Masked bool `json:"masked,omitempty"`
	// Finished is set once nothing is left to wait for, collect or spend. A repeat is then a new question.
	Finished bool `json:"finished,omitempty"`
}

var errNoQuestion = fault.NotFound("Question not found. It may be for its run's owner alone")

// Run names the question's run.
func (q Question) Run() fleet.RunRef { return fleet.RunRef{AgentID: q.AgentID, RunID: q.RunID} }

// HasPayload reports whether the question's payload is still kept.
func (q Question) HasPayload() bool {
	return q.PayloadBytes > 0 && (q.Status == Pending || q.Spendable())
}

// Spendable reports whether the question is an approved call that has neither run nor lapsed.
func (q Question) Spendable() bool { return q.Kind == KindCall && q.Approved && !q.Internal.Finished }

// lapsesAt is when the question is finished, if nothing else happens first.
func (q Question) lapsesAt() time.Time {
	if q.Status == Pending {
		return q.ExpiresAt
	}
	return q.ClosedAt.Add(ApprovalLasts)
}

// asOf returns the question as its run and the time leave it.
func (q Question) asOf(run fleet.Run, now time.Time) Question {
	if q.Status == Pending && run.ID != "" {
		q.Origin = run.Origin // which a report may tell after the question
	}
	termOver := q.Kind.holdsRun() && run.Asking.Term != q.Internal.Term
	switch {
	case q.Internal.Finished:
	case q.Status == Pending && !now.Before(q.ExpiresAt):
		q.Status, q.ClosedAt, q.Internal.Finished = Expired, q.ExpiresAt, true
	case q.Status == Pending && termOver && run.Stop.CreatedAt.After(q.CreatedAt.Add(-time.Millisecond)):
		q = q.withdrawn("its run was stopped", now)
	case q.Status == Pending && termOver:
		q = q.withdrawn("its run has ended", now)
	case termOver || !now.Before(q.lapsesAt()):
		q.Internal.Finished = true
	}
	return q
}

func (q Question) withdrawn(reason string, now time.Time) Question {
	q.Status, q.Reason, q.ClosedAt, q.Internal.Finished = Withdrawn, reason, now, true
	return q
}

// errClosed says why a question that is not pending takes no answer.
func (q Question) errClosed() error {
	switch {
	case q.Status == Expired:
		return fault.Conflict("This question expired at %s, and can no longer be answered", q.ExpiresAt.Format(time.RFC3339))
	case q.Status == Withdrawn:
		return fault.Conflict("This question was withdrawn, because %s", q.Reason)
	case q.Kind.IsApproval():
		return fault.Conflict("This was already answered: it was %s by %s", q.Answer, q.AnsweredBy)
	}
	return fault.Conflict("This question was already answered by %s", q.AnsweredBy)
}

// publicText is what everyone in the workspace may know of the question. It goes on timelines and into alerts.
func (q Question) publicText() string {
	switch {
	case q.Audience != OwnerOnly:
		return text.Visible(q.Text)
	case q.Kind.IsApproval():
		return "Needs permission for " + text.Visible(q.Subject)
	}
	return "Has a question for its owner"
}

// outcomeText tells everyone in the workspace how the question was closed.
func (q Question) outcomeText() string {
	var outcome, detail string
	switch {
	case q.Status == Expired:
		return "The question expired with no answer"
	case q.Status == Withdrawn:
		return "The question was withdrawn, because " + text.Visible(q.Reason)
	case !q.Kind.IsApproval():
		outcome, detail = "Answered by "+q.AnsweredBy, q.Answer
	case q.ForRun:
		outcome, detail = q.Subject+" approved for the rest of the run by "+q.AnsweredBy, q.Note
	default:
		outcome, detail = q.Subject+" "+q.Answer+" by "+q.AnsweredBy, q.Note
	}
	if detail == "" || q.Audience == OwnerOnly {
		return text.Visible(outcome)
	}
	// After a name such as ci-key and a colon, redaction would take the detail for a secret.
	return text.Visible(outcome + ", who said: " + detail)
}
