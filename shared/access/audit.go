package access

import (
	"context"
	"time"

	"github.com/google/uuid"

	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// AuditEntry is one change that an admin made.
type AuditEntry struct {
	At    time.Time `json:"at"`
	KeyID string    `json:"key_id"`
	// By is the key's label.
	By string `json:"by"`
	// Action and Subject read as a phrase: "deleted agent", "nightly".
	Action  string `json:"action"`
	Subject string `json:"subject"`
}

func (s *Service) entry(by Caller, action, subject string) table.Op {
	entry := AuditEntry{At: s.now(), KeyID: by.KeyID, By: by.Label, Action: action, Subject: subject}
	key := table.Key{PK: by.Workspace + "#AUDIT", SK: uuid.Must(uuid.NewV7()).String()}
	return table.Overwrite(table.Item{Key: key}.With(entry))
}

// Audit records a change that has been made; subject must hold no secret. The
// change stands either way, so an entry that cannot be stored goes to the log.
func (s *Service) Audit(ctx context.Context, by Caller, action, subject string) {
	if err := s.table.Write(context.WithoutCancel(ctx), s.entry(by, action, subject)); err != nil {
		s.log.Error("store audit entry", "key_id", by.KeyID, "action", action, "subject", subject, "err", err)
	}
}

// AuditList returns a workspace's changes, newest first.
func (s *Service) AuditList(ctx context.Context, workspace string, r paging.Request) (paging.Of[AuditEntry], error) {
	return paging.Read[AuditEntry](ctx, s.table, r, table.Query{PK: workspace + "#AUDIT", Reverse: true})
}
