package access

import (
	"context"
	"time"

	"github.com/google/uuid"

	"perch/shared/base/text"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

const maxSubjectChars = 300

// AuditEntry is one change to a workspace. What agents report of themselves is not audited.
type AuditEntry struct {
	At    time.Time `json:"at"`
	KeyID string    `json:"key_id"`
	// By is the principal's name.
	By  string         `json:"by"`
	Via CredentialKind `json:"via,omitempty" enum:"api_key,sign_in,system"`
	// Action and Subject read as a phrase: "deleted agent", "nightly".
	Action  string `json:"action"`
	Subject string `json:"subject"`
}

// Audit returns the entry for a change by the principal. Write it with the
// change, so that neither is stored without the other. subject must hold no secret.
func (p Principal) Audit(at time.Time, action, subject string) table.Op {
	entry := AuditEntry{At: at.UTC(), KeyID: p.Via.KeyID, By: p.Name, Via: p.Via.Kind, Action: action, Subject: text.Chars(subject, maxSubjectChars)}
	key := table.Key{PK: p.Workspace + "#AUDIT", SK: uuid.Must(uuid.NewV7()).String()}
	return table.Overwrite(table.Item{Key: key}.With(entry))
}

// AuditList returns a workspace's changes, newest first.
func (s *Service) AuditList(ctx context.Context, workspace string, r paging.Request) (paging.Of[AuditEntry], error) {
	return paging.Read[AuditEntry](ctx, s.table, r, table.Query{PK: workspace + "#AUDIT", Reverse: true})
}
