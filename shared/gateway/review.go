package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway/account"
	"perch/shared/store/table"
)

// Change is one difference between what an admin last saw of a server and
// what it lists now.
type Change struct {
	List      ListKind   `json:"list" enum:"instructions,tools,prompts,resources,templates"`
	Name      string     `json:"name,omitempty" doc:"The entry's name or URI. A server's instructions have none."`
	Tool      string     `json:"tool,omitempty" doc:"The same as name, for a tool."`
	Kind      ChangeKind `json:"kind"`
	Diff      string     `json:"diff" doc:"A unified diff of the definition, without its headings."`
	Continued bool       `json:"continued,omitempty" doc:"The diff goes on from the page before."`
}

// Review is a page of what waits for an admin on one server.
type Review struct {
	Digest  string   `json:"digest" doc:"Names this state of the lists. Approving takes it, and covers every page."`
	Held    bool     `json:"held" doc:"Whether agents still see the approved definitions."`
	Total   int      `json:"total" doc:"How many changes there are on all pages."`
	Changes []Change `json:"changes"`
	Next    string   `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
	Unseen  []Unseen `json:"unseen,omitempty" doc:"With personal accounts, the changes above are of the caller's own lists. These are held in others'."`
}

const (
	// changeOverheadBytes is what a change counts for on a page, beside its diff.
	changeOverheadBytes = 200
	maxShownNameChars   = 200
)

// Review returns what a server has changed since an admin last approved it, in
// pages of about pageBytes. A diff that is larger goes on in the next page, so
// that an admin can read all that they approve.
func (s *Service) Review(ctx context.Context, caller access.Principal, name, cursor string, pageBytes int) (Review, error) {
	srv, err := s.loadOffer(ctx, caller, name)
	if err != nil {
		return Review{}, err
	}
	at, err := parseReviewCursor(cursor, srv.record)
	if err != nil {
		return Review{}, err
	}
	review := Review{Digest: srv.Latest.Digest, Held: srv.Hold, Total: len(srv.changes), Changes: []Change{}}
	for room := pageBytes; at.change < len(srv.changes); at.change, at.offset = at.change+1, 0 {
		change := srv.changes[at.change].shownFrom(at.offset)
		room -= changeOverheadBytes + len(change.Name) + len(change.Tool) + len(change.Diff)
		if room < 0 && len(review.Changes) > 0 {
			review.Next = at.String()
			break
		}
		whole := len(change.Diff)
		change.Diff = text.FirstBytes(change.Diff, pageBytes)
		review.Changes = append(review.Changes, change)
		if len(change.Diff) < whole {
			at.offset += len(change.Diff)
			review.Next = at.String()
			break
		}
	}
	review.Unseen, err = s.unseenChanges(ctx, srv)
	return review, err
}

// shownFrom returns the change with its diff from an offset on.
func (d difference) shownFrom(offset int) Change {
	whole := diff(d.before, d.after)
	change := Change{List: d.List, Name: text.Chars(d.Name, maxShownNameChars), Kind: d.kind(), Diff: whole[min(offset, len(whole)):], Continued: offset > 0}
	if d.List == Tools {
		change.Tool = change.Name
	}
	return change
}

// reviewCursor is a place in the changes between two states of a server's lists.
type reviewCursor struct {
	state          string
	change, offset int
}

func (c reviewCursor) String() string { return fmt.Sprintf("%d.%d.%s", c.change, c.offset, c.state) }

func parseReviewCursor(cursor string, r record) (at reviewCursor, err error) {
	state := table.Hash(r.Approved.Digest, r.Latest.Digest, strconv.FormatBool(r.Hold))
	if cursor == "" {
		return reviewCursor{state: state}, nil
	}
	if _, err := fmt.Sscanf(cursor, "%d.%d.%s", &at.change, &at.offset, &at.state); err != nil || at.change < 0 || at.offset < 0 {
		return at, errBadCursor
	}
	if at.state != state {
		return at, fault.Conflict("The changes of %s are no longer those of the page before; start again from the first page", r.Name)
	}
	return at, nil
}

// Approve accepts the changes of the Review with this digest, and refuses if
// the server has changed again since.
func (s *Service) Approve(ctx context.Context, by access.Principal, name, digest string) (Server, error) {
	server, _, err := s.loadServer(ctx, by.Workspace, name)
	switch {
	case err != nil:
	case server.accountKind() == account.Personal:
		err = s.approveForAll(ctx, by, name, digest)
	default:
		err = s.update(ctx, by.Workspace, name, func(r *record) ([]table.Op, error) {
			if r.Latest.Digest != digest {
				return nil, errChangedAgain(name)
			}
			r.Approved = r.Latest
			return []table.Op{by.Audit(s.Now(), approvedAction, name)}, nil
		})
	}
	if err != nil {
		return Server{}, err
	}
	s.reindex(ctx, by.Workspace)
	return s.Server(ctx, by, name)
}

const approvedAction = "approved the changes of server"

func errChangedAgain(server string) error {
	return fault.Conflict("%s has changed again since that review; look at it once more", server)
}

// maxIndentedBytes bounds a definition that is shown over several lines:
// indenting grows with the square of the nesting.
const maxIndentedBytes = 32 << 10

func diff(before, after string) string {
	lines := func(text string) string {
		var indented bytes.Buffer
		shallow := strings.Count(text, "{")+strings.Count(text, "[") < 1000
		if len(text) <= maxIndentedBytes && shallow && json.Indent(&indented, []byte(text), "", "  ") == nil {
			text = indented.String()
		}
		if text == "" {
			return ""
		}
		return text + "\n"
	}
	return strings.TrimPrefix(udiff.Unified("a", "b", lines(before), lines(after)), "--- a\n+++ b\n")
}

// lost reports whether err is the loss of a stored copy, which harms only its server.
func lost(err error) bool { return errors.Is(err, errCopyLost) }
