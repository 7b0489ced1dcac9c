package knowledge

import (
	"context"
	"errors"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/base/charset"
	"perch/shared/base/fault"
)

// Content is a file with its bytes.
type Content struct {
	File
	Data []byte
}

// AddFile takes a file that fits one request. Text is found by keyword when it
// returns, or refused with an error. Any other file becomes a pending upload.
func (s *Service) AddFile(ctx context.Context, by access.Principal, c Content) (Upload, error) {
	return s.addFile(ctx, by, c, embedInRequest)
}

// AddFiles is AddFile for several, and waits for vectors no longer than for one.
// A refusal stops no other file.
func (s *Service) AddFiles(ctx context.Context, by access.Principal, files []Content) (taken []Upload, refusals []Refusal, err error) {
	until := time.Now().Add(embedInRequest)
	for _, c := range files {
		outcome, err := s.addFile(ctx, by, c, time.Until(until))
		refusal, refused := RefusalOf(c.Ref, err)
		switch {
		case refused:
			refusals = append(refusals, refusal)
		case err != nil:
			return nil, nil, err
		default:
			taken = append(taken, outcome)
		}
	}
	return taken, refusals, nil
}

// Refusal says why one file was not taken.
type Refusal struct {
	Ref
	Why *fault.Error
}

// RefusalOf reports whether an error is about one file, so that the next may well succeed.
func RefusalOf(ref Ref, err error) (Refusal, bool) {
	why, isFault := fault.As(err)
	refused := isFault && slices.Contains([]fault.Kind{fault.KindInvalid, fault.KindTooLarge, fault.KindConflict}, why.Kind)
	return Refusal{Ref: ref, Why: why}, refused
}

func (s *Service) addFile(ctx context.Context, by access.Principal, c Content, embedFor time.Duration) (Upload, error) {
	f, err := c.checked()
	if err != nil {
		return Upload{}, err
	}
	f.FileName = withPDFEnding(f.FileName, c.Data)
	if isShortText(f.FileName, len(c.Data)) {
		outcome, err := s.writeFile(ctx, by, draft{File: f, data: c.Data, extractFor: extractInRequest, embedFor: embedFor})
		if !errors.Is(err, errExists) {
			return outcome, err
		}
	}
	u, err := s.Begin(ctx, by, f, len(c.Data))
	if err != nil {
		return Upload{}, err
	}
	for n, part := range slices.Collect(slices.Chunk(c.Data, PartBytes)) {
		if err := s.PutPart(ctx, by, u.ID, n, part); err != nil {
			return Upload{}, err
		}
	}
	return s.Finish(ctx, by, u.ID, "")
}

// IsBlankFile reports whether a file is text with nothing in it but space.
func IsBlankFile(fileName string, data []byte) bool {
	if !isShortText(fileName, len(data)) {
		return false
	}
	content, err := charset.Decode(data)
	return err == nil && isBlank(content)
}

// writeFile is write for a file. A blank one deletes nothing, as it is more often a mistake.
func (s *Service) writeFile(ctx context.Context, by access.Principal, d draft) (Upload, error) {
	if IsBlankFile(d.FileName, d.data) {
		return Upload{}, errEmptyFile
	}
	ref, indexed, err := s.write(ctx, by, d)
	return Upload{Ref: ref, Status: StatusIndexed, Indexed: indexed}, err
}
