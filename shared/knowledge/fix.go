package knowledge

import (
	"context"
	"fmt"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/search/index"
)

// fixFolder starts the name of a known fix, which goes on with its error's fingerprint.
const fixFolder = "errors/"

var fixName = text.LazyRegexp(`^` + fixFolder + `[0-9a-f]{16}$`)

// isKnownFix tells Perch's own documents from those to which a user gave the same type.
func (r Ref) isKnownFix() bool { return r.Type == TypeFix && fixName().MatchString(r.Name) }

// errKnownFix refuses a change that would leave a fix and its document at odds.
func (r Ref) errKnownFix() error {
	return fault.Conflict("%s is a known fix, and follows its error group: edit or remove the fix on the page /%s", r.Name, r.Name)
}

// PutFix stores the document of a known fix, which is Markdown. An empty one is deleted.
func (s *Service) PutFix(ctx context.Context, by access.Principal, fingerprint, content string) error {
	ref := Ref{Type: TypeFix, Name: fixFolder + fingerprint}
	if content != "" {
		d := draft{File: File{Ref: ref, IfExists: Replace}, data: []byte(content), extractFor: extractInRequest, embedFor: embedInRequest}
		_, _, err := s.write(ctx, by, d)
		return err
	}
	records, err := s.named(ctx, by.Workspace, ref)
	if err != nil {
		return err
	}
	if err := s.delete(ctx, by, ref, records); !fault.Is(err, fault.KindNotFound) {
		return err
	}
	return nil
}

// minFixLikeness keeps out the errors that share only the wording of all errors.
const minFixLikeness = 0.45

// FixesLike returns the fingerprints of the known fixes that are near an error's message, the nearest first.
func (s *Service) FixesLike(ctx context.Context, workspace, message string, limit int) (fingerprints []string, err error) {
	found, err := s.search(ctx, workspace, index.Query{
		Text: message, Limit: limit, OnePerDoc: true, MinLikeness: minFixLikeness,
		Filter: func(id, kind string) bool { return kind == TypeFix && refOf(id).isKnownFix() },
	})
	if err != nil {
		return nil, fmt.Errorf("search known fixes: %w", err)
	}
	for _, hit := range found.Hits {
		fingerprints = append(fingerprints, strings.TrimPrefix(refOf(hit.ID).Name, fixFolder))
	}
	return fingerprints, nil
}
