package ask

import (
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// partBytes leaves room in an item for the encoding of a sealed part.
const partBytes = 192 << 10

const sealedField = "content"

// sealed is an item that holds a part of a payload, or a reply.
type sealed[T any] struct {
	Content vault.Secret[T] `json:"content"`
}

var errPayloadGone = fault.Conflict("The details of this request are no longer kept, so it cannot be approved")

// seal returns the write of a sealed item, which Tend deletes at until if nothing has before.
func seal[T any](ctx context.Context, v *vault.Vault, key table.Key, content T, until time.Time) (table.Op, error) {
	secret, err := vault.Seal(ctx, v, vault.Place{Item: key, Field: sealedField}, content)
	item := table.Item{Key: key, Due: table.Due{Queue: Queue, At: until}}
	return table.Overwrite(item.With(sealed[T]{Content: secret})), err
}

func unseal[T any](ctx context.Context, v *vault.Vault, item table.Item) (content T, err error) {
	record, err := table.Decode[sealed[T]](item)
	if err != nil {
		return content, err
	}
	return record.Content.Open(ctx, v, vault.Place{Item: item.Key, Field: sealedField})
}

// parts is how many items hold the question's payload.
func (q Question) parts() int { return (q.PayloadBytes + partBytes - 1) / partBytes }

// upload is a new question's payload on its way into the table.
type upload struct {
	payload []byte
	// first is the write of the first part, once the others are stored.
	first []table.Op
}

// store stores every part but the first, once, and returns the write of that one. It is
// written and deleted with the question, so a payload is whole if it has its first part.
func (s *Service) store(ctx context.Context, q Question, u *upload) ([]table.Op, error) {
	if u.first != nil {
		return u.first, nil
	}
	for i, part := range slices.Backward(slices.Collect(slices.Chunk(u.payload, partBytes))) {
		op, err := seal(ctx, s.Vault, q.payloadKey(i), part, q.ExpiresAt.Add(ApprovalLasts))
		if err == nil && i > 0 {
			err = s.Table.Write(ctx, op)
		}
		if err != nil {
			return nil, fmt.Errorf("store payload: %w", err)
		}
		if i == 0 {
			u.first = []table.Op{op}
		}
	}
	return u.first, nil
}

// removeParts deletes the parts of a payload from one on. What it fails to delete is left to Tend.
func (s *Service) removeParts(ctx context.Context, q Question, from int) {
	for part := from; part < q.parts(); part++ {
		if err := s.Table.Write(ctx, table.Remove(q.payloadKey(part))); err != nil {
			s.Log.WarnContext(ctx, "payload left for the job to delete", "question_id", q.ID, "err", err)
			return
		}
	}
}

// payloadLost reports whether a payload that should be kept is not, as after a restore.
func (s *Service) payloadLost(ctx context.Context, q Question) (bool, error) {
	if !q.HasPayload() {
		return false, nil
	}
	items, err := s.Table.Get(ctx, q.payloadKey(0))
	return err == nil && !items[0].Exists(), err
}

// Payload returns the whole arguments or command of a question, secrets
// included. Only those who may answer the question get it.
func (s *Service) Payload(ctx context.Context, by access.Principal, q Question) ([]byte, error) {
	if err := s.MayAnswer(ctx, by, q); err != nil {
		return nil, err
	}
	if !q.HasPayload() {
		return nil, errPayloadGone
	}
	keys := make([]table.Key, q.parts())
	for part := range keys {
		keys[part] = q.payloadKey(part)
	}
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read payload: %w", err)
	}
	var payload []byte
	for _, item := range items {
		if !item.Exists() {
			return nil, errPayloadGone
		}
		part, err := unseal[[]byte](ctx, s.Vault, item)
		if err != nil {
			return nil, err
		}
		payload = append(payload, part...)
	}
	return payload, nil
}
