package ask

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// maxServerRequests is how many requests to the admins a workspace may have open.
const maxServerRequests = 100

// Request is a question that is yet to be asked. Its fields are those of Question.
type Request struct {
	Kind Kind
	// Run is the run that asks, as fleet.Service.RunOfCall gives it.
	Run fleet.Target
	// Audience is OwnerOrAdmins unless given. It is always Admins for a KindServer, and OwnerOnly for a KindPermission.
	Audience Audience
	// Text goes on the run's timeline and into alerts, unless Audience is OwnerOnly. Keep arguments out of it.
	Text     string
	Choices  []string
	FreeText bool
	// Subject is required for an approval.
	Subject string
	Scope   string
	// Payload is the whole arguments or command. It is sealed, and shown as JSON if it
	// is that, else as text. A KindCall needs one.
	Payload []byte
	// Key tells apart requests that are otherwise the same, byte for byte. Nobody is shown it.
	Key string
	// ExpiresIn is DefaultExpiry unless given.
	ExpiresIn time.Duration
}

func (r Request) validate() error {
	switch {
	case strings.TrimSpace(r.Text) == "":
		return fault.Invalid("question", "question is required")
	case r.ExpiresIn < 0 || r.ExpiresIn > MaxExpiry:
		return ErrExpiry
	case r.Kind.IsApproval() && r.Subject == "":
		return fault.Invalid("tool", "tool is required")
	case r.Kind == KindCall && len(r.Payload) == 0:
		return fault.Invalid("arguments", "A held call needs its arguments")
	case len(r.Payload) > MaxPayloadBytes:
		return fault.TooLarge("arguments", "The arguments have %d bytes; the limit is %d MiB", len(r.Payload), MaxPayloadBytes>>20)
	}
	return fault.First(
		fault.OneOf("kind", r.Kind, []Kind{KindQuestion, KindCall, KindPermission, KindServer}),
		fault.MaxChars("question", r.Text, MaxQuestionChars),
		fault.MaxChars("tool", r.Subject, MaxChoiceChars),
		validateChoices(r.Choices),
	)
}

// ErrExpiry refuses a time to expiry that is out of range.
var ErrExpiry = fault.Invalid("expires_in_seconds", "expires_in_seconds must be from 1 to %d", int(MaxExpiry.Seconds()))

func validateChoices(choices []string) error {
	if len(choices) > MaxChoices {
		return fault.Invalid("choices", "There are %d choices; the limit is %d", len(choices), MaxChoices)
	}
	for i, choice := range choices {
		if err := fault.MaxChars("choices", choice, MaxChoiceChars); err != nil {
			return err
		}
		switch {
		case strings.TrimSpace(choice) == "":
			return fault.Invalid("choices", "Choice %d is empty", i+1)
		case slices.Contains(choices[:i], choice):
			return fault.Invalid("choices", "Choice %d repeats an earlier one", i+1)
		case redact.Text(choice) != choice:
			return fault.Invalid("choices", "Choice %d seems to hold a secret, and choices are shown to the whole team. Name it in other words", i+1)
		}
	}
	return nil
}

func (r Request) audience() Audience {
	switch r.Kind {
	case KindServer:
		return Admins
	case KindPermission:
		return OwnerOnly
	}
	return cmp.Or(r.Audience, OwnerOrAdmins)
}

// digest is the same for a repeat. A request to the admins is the same whoever makes it.
func (r Request) digest(by access.Principal) string {
	if r.Kind == KindServer {
		return table.Hash(string(r.Kind), r.Subject, r.Key)
	}
	fields := []string{string(r.Kind), credentialOf(by), string(r.audience()), r.Subject, r.Key, r.Text, string(r.Payload)}
	return table.Hash(append(fields, r.Choices...)...)
}

// question is the request as a record, so far without its run.
func (r Request) question(by access.Principal, now time.Time) Question {
	return Question{
		ID: newID(now), Workspace: by.Workspace, Kind: r.Kind, Audience: r.audience(), Status: Pending,
		Text: redact.Text(strings.TrimSpace(r.Text)), Choices: r.Choices, FreeText: r.FreeText || len(r.Choices) == 0,
		Subject: redact.Text(r.Subject), Scope: r.Scope, PayloadBytes: len(r.Payload),
		CreatedAt: now, ExpiresAt: now.Add(cmp.Or(r.ExpiresIn, DefaultExpiry)),
		Internal: questionInternal{Credential: credentialOf(by), Digest: r.digest(by)},
	}
}

// newID is a UUIDv7 of a given time.
func newID(at time.Time) string {
	return idPrefix(at) + uuid.Must(uuid.NewV7()).String()[len(idPrefix(at)):]
}

// idPrefix begins the ids of one millisecond.
func idPrefix(at time.Time) string {
	ms := max(at.UnixMilli(), 0)
	return fmt.Sprintf("%08x-%04x", ms>>16, ms&0xffff)
}

// setRun gives the question its run, and the run's owner. Any credential can name a run
// that has none, so there a person's agent still asks that person, and not the whole team.
func (q *Question) setRun(run fleet.RunView, asker access.Owner) {
	q.AgentID, q.AgentName, q.RunID = run.AgentID, run.AgentName, run.ID
	q.Owner, q.Origin, q.Internal.Term = cmp.Or(run.Owner, asker), run.Origin, run.Asking.Term
}

// Ask is Open and then Wait, for a question whose Run is as its sender's arguments name it.
func (s *Service) Ask(ctx context.Context, by access.Principal, from fleet.Sender, r Request, wait time.Duration) (q Question, err error) {
	if err := r.validate(); err != nil {
		return Question{}, err
	}
	r.Run, err = s.Fleet.RunOfQuestion(ctx, by, from, r.Run)
	if err != nil {
		return Question{}, err
	}
	q, err = s.Open(ctx, by, r)
	if err != nil {
		return Question{}, err
	}
	return s.Wait(ctx, by, q.ID, wait)
}

// Open asks a question, and makes its run wait. A repeat by the same credential,
// for the same run, returns the first one: while that is pending, and once it is
// answered until Wait has given the answer to its asker or Spend has used it.
// A stopped run is refused.
//
// A KindServer is different. Its run does not wait for it, it outlives that run,
// and a repeat from any run is the same one.
func (s *Service) Open(ctx context.Context, by access.Principal, r Request) (Question, error) {
	if err := r.validate(); err != nil {
		return Question{}, err
	}
	fresh, payload := r.question(by, s.now()), &upload{payload: r.Payload}
	var q Question
	var err error
	if r.Kind.holdsRun() {
		wait := fleet.OpenQuestion{ID: fresh.ID, Reason: fleet.WaitAnswer, Until: fresh.ExpiresAt}
		if r.Kind.IsApproval() {
			wait.Reason = fleet.WaitPermission
		}
		err = s.Fleet.OpenQuestion(ctx, by, r.Run, wait, fresh.publicText(), func(run fleet.RunView) (ops []table.Op, err error) {
			q, ops, err = s.findOrCreate(ctx, by, fresh, payload, run)
			return ops, err
		})
	} else {
		q, err = s.openForAdmins(ctx, by, fresh, r.Run, payload)
	}
	// After any other error the question may have been stored, and its parts are left to Tend.
	unused := fault.Is(err, fault.KindTooMany) || (err == nil && q.ID != fresh.ID)
	if unused && payload.first != nil {
		s.removeParts(ctx, fresh, 1)
	}
	if err != nil {
		return Question{}, fmt.Errorf("open question: %w", err)
	}
	return q, nil
}

// findOrCreate returns the question that fresh repeats, or else fresh and the writes that create it.
func (s *Service) findOrCreate(ctx context.Context, by access.Principal, fresh Question, payload *upload, run fleet.RunView) (Question, []table.Op, error) {
	fresh.setRun(run, by.Owner)
	earlier, pointerItem, err := table.Load[pointer](ctx, s.Table, fresh.repeatKey())
	if err != nil {
		return Question{}, nil, err
	}
	if q, repeats, err := s.unfinished(ctx, by.Workspace, earlier.ID, run.Run); err != nil || repeats {
		return q, nil, err
	}
	ops := []table.Op{
		fresh.put(table.Item{}),
		table.Put(pointerItem.With(pointer{ID: fresh.ID})),
		table.Overwrite(table.Item{Key: fresh.inboxKey()}.With(fresh.entry())),
		by.Audit(fresh.CreatedAt, "asked", fresh.auditSubject()),
	}
	firstPart, err := s.store(ctx, fresh, payload)
	return fresh, append(ops, firstPart...), err
}

// unfinished returns a question of a run, and whether a repeat of it is still the same one.
func (s *Service) unfinished(ctx context.Context, workspace, id string, run fleet.Run) (Question, bool, error) {
	was, err := s.load(ctx, workspace, id)
	if fault.Is(err, fault.KindNotFound) {
		return Question{}, false, nil
	} else if err != nil {
		return Question{}, false, err
	}
	q := was.asOf(run, s.now())
	lost, err := s.payloadLost(ctx, q)
	return q, !q.Internal.Finished && !lost, err
}

func (s *Service) openForAdmins(ctx context.Context, by access.Principal, fresh Question, t fleet.Target, payload *upload) (q Question, err error) {
	// The request names its run, which a heartbeat begins if need be.
	receipt, err := s.Fleet.Report(ctx, by, fleet.Report{Target: t, Kind: fleet.KindHeartbeat})
	if err != nil {
		return Question{}, err
	}
	run, err := s.Fleet.Run(ctx, by.Workspace, receipt.AgentID, receipt.RunID)
	if err != nil {
		return Question{}, err
	}
	err = table.Retry(ctx, func() error {
		var ops []table.Op
		q, ops, err = s.findOrCreate(ctx, by, fresh, payload, run)
		if err != nil || len(ops) == 0 {
			return err
		}
		others := table.Query{PK: fresh.repeatKey().PK, Prefix: repeatPrefix}
		open, err := table.Collect(table.All(ctx, s.Table, others), maxServerRequests)
		if err != nil {
			return err
		}
		if len(open) == maxServerRequests {
			return fault.TooMany("The admins already have %d open requests for servers, which is the limit", maxServerRequests)
		}
		return s.Table.Write(ctx, append(ops, s.Fleet.RequestOp(by.Workspace, run, q.ID, q.publicText()))...)
	})
	return q, err
}

func (q Question) auditSubject() string {
	return fmt.Sprintf("%s, run %s: %s", q.AgentName, fleet.RunLabel(q.RunID), q.publicText())
}
