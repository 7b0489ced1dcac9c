package ask

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/store/table"
)

// The Answer of a question that is approved or denied.
const (
	AnswerApproved = "approved"
	AnswerDenied   = "denied"
)

// maskedReplyLasts is how long the asker can get a reply that holds a secret.
const maskedReplyLasts = 24 * time.Hour

// Reply is a person's answer: Answer for a KindQuestion, and Approve for the other kinds.
type Reply struct {
	Answer  string
	Approve *bool
	// ForRun also approves the question's Scope for the rest of the run.
	ForRun bool
	Note   string
}

// exactReply is a reply's text before redaction.
type exactReply struct {
	Answer string `json:"answer"`
	Note   string `json:"note"`
}

// checkReply refuses a reply that does not fit the question.
func (q Question) checkReply(r Reply) error {
	switch {
	case q.Kind.IsApproval() && (r.Approve == nil || r.Answer != ""):
		return fault.Invalid("approve", "This is approved or denied: give approve as true or false, and any text as note")
	case r.ForRun && (q.Scope == "" || r.Approve == nil || !*r.Approve):
		return fault.Invalid("for_run", "Only the approval of a held call can be for the rest of the run")
	case q.Kind.IsApproval():
	case r.Approve != nil:
		return fault.Invalid("answer", "This is a question: give answer, and not approve")
	case strings.TrimSpace(r.Answer) == "":
		return fault.Invalid("answer", "answer is required")
	case !q.FreeText && !slices.Contains(q.Choices, r.Answer):
		return fault.Invalid("answer", "answer must be one of the choices: %s", fault.Choices(q.Choices))
	}
	return fault.First(fault.MaxChars("answer", r.Answer, MaxAnswerChars), fault.MaxChars("note", r.Note, MaxAnswerChars))
}

// Answer answers a pending question. Of two answers, the second is refused.
func (s *Service) Answer(ctx context.Context, by access.Principal, id string, r Reply) (Question, error) {
	if _, err := s.Get(ctx, by, id); err != nil {
		return Question{}, err
	}
	q, err := s.update(ctx, by.Workspace, id, func(q *Question) ([]table.Op, error) {
		if err := s.MayAnswer(ctx, by, *q); err != nil {
			return nil, err
		}
		if q.Status != Pending {
			return nil, q.errClosed()
		}
		if err := q.checkReply(r); err != nil {
			return nil, err
		}
		return s.takeReply(ctx, by, q, r)
	})
	if err != nil {
		return Question{}, fmt.Errorf("answer question: %w", err)
	}
	return q, nil
}

// takeReply puts a reply in its question, and returns what is stored with it.
func (s *Service) takeReply(ctx context.Context, by access.Principal, q *Question, r Reply) (ops []table.Op, err error) {
	exact := exactReply{Answer: r.Answer, Note: strings.TrimSpace(r.Note)}
	action := "answered"
	switch {
	case r.Approve == nil:
	case *r.Approve:
		exact.Answer, action = AnswerApproved, AnswerApproved
		ops, err = s.approve(ctx, by, *q)
		if err != nil {
			return nil, err
		}
		q.Approved, q.ForRun = true, r.ForRun
	default:
		exact.Answer, action = AnswerDenied, AnswerDenied
	}
	q.Status, q.ClosedAt, q.AnsweredBy = Answered, s.now(), by.Name
	q.Answer, q.Note = redact.Text(exact.Answer), redact.Text(exact.Note)
	q.Internal.Masked = q.Answer != exact.Answer || q.Note != exact.Note
	if q.ForRun {
		ops = append(ops, q.standingApproval(by))
	}
	if q.Internal.Masked {
		op, err := seal(ctx, s.Vault, q.replyKey(), exact, q.ClosedAt.Add(maskedReplyLasts))
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return append(ops, by.Audit(q.ClosedAt, action, q.auditSubject(), access.Change{Field: "Outcome", To: q.outcomeText()})), nil
}

// approve returns what an approval stores beside its question.
func (s *Service) approve(ctx context.Context, by access.Principal, q Question) ([]table.Op, error) {
	lost, err := s.payloadLost(ctx, q)
	if err != nil {
		return nil, err
	}
	if lost {
		return nil, errPayloadGone
	}
	if effect := s.onApproval[q.Kind]; effect != nil {
		return effect(ctx, by, q)
	}
	return nil, nil
}

// Withdraw takes back a pending question, for its asker or for one who may answer it. reason,
// which may be empty, finishes the sentence "It was withdrawn, because". Withdrawing twice is no error.
func (s *Service) Withdraw(ctx context.Context, by access.Principal, id, reason string) (Question, error) {
	if err := fault.MaxChars("reason", reason, MaxChoiceChars); err != nil {
		return Question{}, err
	}
	if _, err := s.Get(ctx, by, id); err != nil {
		return Question{}, err
	}
	q, err := s.update(ctx, by.Workspace, id, func(q *Question) ([]table.Op, error) {
		p, why := q.parties(), redact.Text(strings.TrimSpace(reason))
		switch {
		case !p.askedBy(by) && !p.addressedTo(by):
			return nil, fault.Forbidden("Only the credential that asked, or someone who may answer, can withdraw a question")
		case q.Status == Withdrawn:
			return nil, nil
		case q.Status != Pending:
			return nil, q.errClosed()
		case why == "" && p.askedBy(by):
			why = "its agent no longer needs an answer"
		case why == "":
			why = by.Name + " dismissed it"
		}
		*q = q.withdrawn(why, s.now())
		return []table.Op{by.Audit(q.ClosedAt, "withdrew the question of", q.auditSubject())}, nil
	})
	if err != nil {
		return Question{}, fmt.Errorf("withdraw question: %w", err)
	}
	return q, nil
}
