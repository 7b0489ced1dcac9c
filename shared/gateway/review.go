package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// ChangeKind says what happened to a tool.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Changed ChangeKind = "changed"
	Removed ChangeKind = "removed"
)

// Change is one difference between what an admin last saw of a server and
// what it lists now.
type Change struct {
	// Tool is empty for the instructions that the server gives to models.
	Tool string     `json:"tool,omitempty"`
	Kind ChangeKind `json:"kind"`
	Diff string     `json:"diff" doc:"A unified diff of the definition, without its headings."`

	before, after string
}

// Review is what waits for an admin on one server.
type Review struct {
	Digest  string   `json:"digest" doc:"Names this state of the lists. Approving takes it."`
	Held    bool     `json:"held" doc:"Whether agents still see the approved definitions."`
	Changes []Change `json:"changes"`
}

// Review returns what a server has changed since an admin last approved it.
func (s *Service) Review(ctx context.Context, workspace, name string) (Review, error) {
	srv, err := s.loadOffer(ctx, workspace, name)
	if err != nil {
		return Review{}, err
	}
	review := Review{Digest: srv.Latest.Digest, Held: srv.Hold, Changes: []Change{}}
	for _, change := range srv.changes {
		change.Diff = diff(change.before, change.after)
		review.Changes = append(review.Changes, change)
	}
	return review, nil
}

// Approve accepts the changes of the Review with this digest, and refuses if
// the server has changed again since.
func (s *Service) Approve(ctx context.Context, by access.Principal, name, digest string) (Server, error) {
	err := s.update(ctx, by.Workspace, name, func(r *record) ([]table.Op, error) {
		if r.Latest.Digest != digest {
			return nil, fault.Conflict("%s has changed again since that review; look at it once more", name)
		}
		r.Approved = r.Latest
		return []table.Op{by.Audit(s.Now(), "approved the changes of server", name)}, nil
	})
	if err != nil {
		return Server{}, err
	}
	s.reindex(ctx, by.Workspace)
	return s.Server(ctx, by.Workspace, name)
}

// compare finds the changes to what a model reads without being asked: the
// server's instructions and its tools.
func compare(approved, latest upstream.Lists) (changes []Change) {
	note := func(tool, before, after string) {
		change := Change{Tool: tool, Kind: Changed, before: before, after: after}
		switch {
		case before == after:
			return
		case before == "":
			change.Kind = Added
		case after == "":
			change.Kind = Removed
		}
		changes = append(changes, change)
	}
	note("", approved.About.Instructions, latest.About.Instructions)
	known := byName(approved.Tools)
	for _, tool := range latest.Tools {
		name := tool.Text("name")
		note(name, canonical(known[name]), canonical(tool))
		delete(known, name)
	}
	for _, tool := range approved.Tools {
		if name := tool.Text("name"); known[name] != nil {
			note(name, canonical(tool), "")
		}
	}
	return changes
}

// hold returns latest with each tool as it was approved, and without those
// that never were.
func hold(approved, latest upstream.Lists) upstream.Lists {
	held, known := latest, byName(approved.Tools)
	held.About.Instructions, held.Tools = approved.About.Instructions, nil
	for _, tool := range latest.Tools {
		if was, ok := known[tool.Text("name")]; ok {
			held.Tools = append(held.Tools, was)
		}
	}
	return held
}

func byName(entries []mcp.Object) map[string]mcp.Object {
	named := make(map[string]mcp.Object, len(entries))
	for _, entry := range entries {
		named[entry.Text("name")] = entry
	}
	return named
}

// canonical spells equal objects alike, whatever the order of their members.
func canonical(object mcp.Object) string {
	if object == nil {
		return ""
	}
	return string(text.CanonicalJSON(mcp.Encode(object)))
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
