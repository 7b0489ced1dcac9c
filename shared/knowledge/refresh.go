package knowledge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fault"
	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
	"perch/shared/store/table"
)

// A workspace's item with this key says which readers all its documents have had.
const (
	readersSuffix = "#DOCREAD"
	readersSK     = "VERSIONS"
)

// refreshFor is how long new uploads wait behind a refresh, unless one file takes longer.
const refreshFor = 5 * time.Second

// refresh reads a workspace's documents again, if the extractor or the chunker is
// newer than what read them. It goes on where an earlier run stopped.
func (s *Service) refresh(ctx context.Context, workspace string) (failures error) {
	done, marker, err := table.Load[readers](ctx, s.table, table.Key{PK: workspace + readersSuffix, SK: readersSK})
	if err != nil || !done.outdated() {
		return err
	}
	documents, unpublished, pause := 0, 0, time.Now().Add(refreshFor)
	for item, err := range table.All(ctx, s.table, table.Query{PK: partition(workspace)}) {
		if err != nil {
			return errors.Join(failures, err)
		}
		if !deadline.Allows(ctx, fileTime) {
			return failures // the indexer publishes what is left pending
		}
		documents++
		changed, err := s.refreshDocument(ctx, workspace, item)
		failures = errors.Join(failures, err)
		if changed {
			unpublished++
		}
		if unpublished > 0 && time.Now().After(pause) {
			failures = errors.Join(failures, s.fill(ctx, workspace), s.processUploads(ctx, nil))
			unpublished, pause = 0, time.Now().Add(refreshFor)
		}
	}
	if unpublished > 0 {
		failures = errors.Join(failures, s.fill(ctx, workspace))
	}
	// A Perch with no documents must stay empty, or a restore would refuse it.
	if failures != nil || documents == 0 {
		return failures
	}
	return s.overwrite(ctx, table.Overwrite(marker.With(currentReaders())))
}

// refreshDocument gives an outdated document a new version, and leaves it pending.
// Its author and its time stay as they are.
func (s *Service) refreshDocument(ctx context.Context, workspace string, item table.Item) (changed bool, err error) {
	r, err := table.Decode[record](item)
	if err != nil || !r.live() || !r.outdated() {
		return false, err
	}
	err = fault.Catch(func() error {
		next, err := s.reread(ctx, workspace, r)
		if errors.Is(err, errLost) {
			return nil // only its sender can help it
		} else if err != nil {
			return err
		}
		return table.Retry(ctx, func() error {
			latest, item, err := table.Load[record](ctx, s.table, item.Key)
			if err != nil || latest.Version != r.Version {
				return err
			}
			changed = true
			_, err = s.replace(ctx, workspace, item, next)
			return err
		})
	})
	if err != nil {
		return changed, fmt.Errorf("read document %q again: %w", r.Name, err)
	}
	return changed, nil
}

// reread returns a record as today's readers make it. If they refuse its
// original, it keeps the text that it had, and its notice says why.
func (s *Service) reread(ctx context.Context, workspace string, r record) (record, error) {
	if r.Extractor < extract.Version {
		data, err := s.load(ctx, r.stored)
		if err != nil {
			return record{}, err
		}
		next := r
		// Format 1 kept no file names, and took a PDF as text if it was all ASCII.
		if r.FileName == "" && bytes.HasPrefix(data, []byte("%PDF-")) {
			next.FileName = withPDFEnding(path.Base(r.Name), data)
		}
		extracted, err := s.extractAndSplit(ctx, inputOf(next.Ref, next.FileName, data), extractInJob)
		if err == nil {
			next.reading, err = s.keepReading(ctx, workspace, extracted)
			return next, err
		}
		refusal, refused := RefusalOf(r.Ref, err)
		if !refused {
			return record{}, err
		}
		r.Notice = "This Perch would refuse the document: " + refusal.Why.Message
	}
	text, err := s.textOf(ctx, r)
	r.readers, r.Chunks = currentReaders(), len(chunk.Split(text))
	return r, err
}
