// Package fixes makes known fixes searchable. The fleet stores each fix, and
// gives it to reports and alerts; this keeps a document in step with it, and
// finds the resolved errors that are like a new one.
package fixes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/fleet/errorgroup"
	"perch/shared/knowledge"
	"perch/shared/knowledge/extract"
	"perch/shared/store/table"
)

// Service is the known fixes of all workspaces.
type Service struct {
	fleet     *fleet.Service
	documents *knowledge.Service
	log       *slog.Logger
}

// New returns the service.
func New(agents *fleet.Service, documents *knowledge.Service, log *slog.Logger) *Service {
	return &Service{fleet: agents, documents: documents, log: log}
}

// Resolve changes an error group, and the document of its fix. If only the
// document fails, the change stands and PublishDue finishes it.
func (s *Service) Resolve(ctx context.Context, by access.Principal, fingerprint string, change fleet.Resolution) (errorgroup.Known, error) {
	known, err := s.fleet.Resolve(ctx, by, fingerprint, change)
	if err != nil || change.Fix == nil {
		return known, err
	}
	if err := s.publish(ctx, by, known.Fix.Fingerprint); err != nil {
		s.log.WarnContext(ctx, "a fix is not searchable yet", "workspace", by.Workspace, "fingerprint", known.Fix.Fingerprint, "err", err)
	}
	return known, nil
}

// PublishDue is the indexer's step that finishes what requests have left.
func (s *Service) PublishDue(ctx context.Context, _ []table.Key) (failures error) {
	for due, err := range s.fleet.DueFixes(ctx) {
		if err != nil {
			return errors.Join(failures, fmt.Errorf("list changed fixes: %w", err))
		}
		err := fault.Catch(func() error { return s.publish(ctx, access.System(due.Workspace, "known fixes"), due.Fingerprint) })
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("publish the fix of %s: %w", due.Fingerprint, err))
		}
	}
	return failures
}

func (s *Service) publish(ctx context.Context, by access.Principal, fingerprint string) error {
	return s.fleet.PublishFix(ctx, fleet.FixRef{Workspace: by.Workspace, Fingerprint: fingerprint}, func(fix errorgroup.Fix) error {
		return s.documents.PutFix(ctx, by, fingerprint, document(fix))
	})
}

// headingChars of an error are short enough to head each chunk of a long fix.
const headingChars = 100

// document is a fix as Markdown, or "" if it was removed.
func document(fix errorgroup.Fix) string {
	if fix.Text == "" {
		return ""
	}
	message := strings.Join(strings.Fields(fix.Error), " ")
	heading := text.Chars(message, headingChars)
	if heading == message && !strings.Contains(message, "<") {
		return fmt.Sprintf("# %s\n\n%s\n", heading, literal(fix.Text))
	}
	return fmt.Sprintf("# %s\n\n%s\n\n%s\n", heading, literal("Error: "+message), literal(fix.Text))
}

// mayBeMarkup finds what Markdown could take for a heading, or leave out as a script or a comment.
var mayBeMarkup = text.LazyRegexp(`(?m)<|^\s*(#|[-=]+\s*$)`)

// literal keeps words as they were typed, in a code block if need be.
func literal(words string) string {
	if !mayBeMarkup().MatchString(words) {
		return words
	}
	var w extract.Writer
	w.Code("", words)
	block, _ := w.Text() // a fix is far below the limit of a text
	return strings.TrimSpace(block.Content)
}
