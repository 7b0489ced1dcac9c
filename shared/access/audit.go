package access

import (
	"context"
	"iter"
	"time"

	"github.com/google/uuid"

	"perch/shared/base/text"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

const maxSubjectChars, maxChangeChars = 300, 1000

// AuditEntry is one change to a workspace. What agents report of themselves is not audited.
type AuditEntry struct {
	At    time.Time `json:"at"`
	KeyID string    `json:"key_id"`
	// By is the person's address, or the label of an unowned key.
	By  string         `json:"by"`
	Via CredentialKind `json:"via,omitempty" enum:"api_key,sign_in,oauth_token,system"`
	// Action and Subject read as a phrase: "deleted agent", "nightly".
	Action  string `json:"action"`
	Subject string `json:"subject"`
	// Changes says what an edit changed.
	Changes []Change `json:"changes,omitempty"`
}

// Change is one field of an edit, in the words of the form. For a secret, leave
// From empty and let To say only that it was "replaced".
type Change struct {
	Field string `json:"field"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

// Audit returns the entry for a change by the principal. Write it with the
// change, so that neither is stored without the other. subject and changes must
// hold no secret. A Change whose two values are equal is left out.
func (p Principal) Audit(at time.Time, action, subject string, changes ...Change) table.Op {
	entry := AuditEntry{At: at.UTC(), KeyID: p.Via.KeyID, By: p.Name, Via: p.Via.Kind, Action: action, Subject: text.Chars(subject, maxSubjectChars)}
	for _, c := range changes {
		if c.From != c.To {
			entry.Changes = append(entry.Changes, Change{Field: c.Field, From: text.Chars(c.From, maxChangeChars), To: text.Chars(c.To, maxChangeChars)})
		}
	}
	key := table.Key{PK: p.Workspace + "#AUDIT", SK: uuid.Must(uuid.NewV7()).String()}
	return table.Overwrite(table.Item{Key: key}.With(entry))
}

// AuditList returns a workspace's changes, newest first.
func (s *Service) AuditList(ctx context.Context, workspace string, r paging.Request) (paging.Of[AuditEntry], error) {
	return paging.Read[AuditEntry](ctx, s.table, r, table.Query{PK: workspace + "#AUDIT", Reverse: true})
}

// Format1Audit yields the entries that format 1 wrote, oldest first. They come
// before all others, and do not say how their principal proved who it was.
func Format1Audit(ctx context.Context, t table.Table, workspace string) iter.Seq2[AuditEntry, error] {
	return func(yield func(AuditEntry, error) bool) {
		for it, err := range table.All(ctx, t, table.Query{PK: workspace + "#AUDIT", Limit: paging.MaxLimit}) {
			var entry AuditEntry
			if err == nil {
				entry, err = table.Decode[AuditEntry](it)
			}
			if entry.Via != "" || !yield(entry, err) {
				return
			}
		}
	}
}
