package knowledge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/lease"
	"perch/shared/store/table"
)

const (
	// fileTime is what the job may need for one file. With less left, it hands over to another run.
	fileTime = extractInJob + time.Minute
	// maxAttempts keeps a file that ends the whole job from doing so for ever.
	maxAttempts = 3
)

// RunExtractor makes documents of the uploads that wait for it, and reads again
// the documents that an older extractor or chunker read. A failure in one holds
// up no other. woken are uploads that the queue may not show yet. It returns
// lease.ErrUnfinished if its time has run out.
func (s *Service) RunExtractor(ctx context.Context, workspaces []string, woken []table.Key) (failures error) {
	failures = s.processUploads(ctx, woken)
	for _, workspace := range workspaces {
		if err := fault.Catch(func() error { return s.refresh(ctx, workspace) }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("read the documents of %s again: %w", workspace, err))
		}
	}
	if failures == nil && !deadline.Allows(ctx, fileTime) {
		return lease.ErrUnfinished
	}
	return failures
}

// processUploads takes the uploads that are due, and those of some keys, the oldest first.
func (s *Service) processUploads(ctx context.Context, woken []table.Key) (failures error) {
	due, err := table.Collect(table.DueItems(ctx, s.table, ExtractQueue, s.now()), 0)
	if err != nil {
		return fmt.Errorf("list pending uploads: %w", err)
	}
	var keys []table.Key
	for _, hint := range due {
		keys = append(keys, hint.Key)
	}
	for _, key := range slices.Concat(keys, woken) {
		if !deadline.Allows(ctx, fileTime) {
			break
		}
		if err := fault.Catch(func() error { return s.processUpload(ctx, key) }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("process %v: %w", key, err))
		}
	}
	return failures
}

func (s *Service) processUpload(ctx context.Context, key table.Key) error {
	u, item, err := s.takeUpload(ctx, key)
	if err != nil || !item.Exists() {
		return err
	}
	workspace := kind.WorkspaceOf(key)
	outcome := Upload{ID: u.Upload.ID, Ref: u.File.Ref, Status: StatusRefused, Error: "Perch failed each time that it tried to index the file; its log says why"}
	var failure error
	if u.Attempts <= maxAttempts {
		outcome, failure = s.process(ctx, u.Sender.principal(workspace), u, extractInJob, 0)
	}
	if failure != nil {
		// This may be a shutdown, after which the next start should not have to wait.
		item.Due = table.Due{Queue: ExtractQueue, At: s.now(), Wake: ctx.Err() == nil}
	} else {
		u.Upload, u.Attempts, item.Due = outcome, 0, table.Due{}
	}
	err = s.table.Write(context.WithoutCancel(ctx), table.Put(item.With(u)))
	if errors.Is(err, table.ErrConflict) { // another run has taken it since, and will find the document written
		err = nil
	}
	return errors.Join(failure, err)
}

// isTaken reports whether a run of the job may still be working on an upload.
func (s *Service) isTaken(u upload, item table.Item) bool {
	return u.Attempts > 0 && item.Due.At.After(s.now())
}

// takeUpload keeps other runs from an upload for as long as this one may need.
// The item is zero if the upload is not due.
func (s *Service) takeUpload(ctx context.Context, key table.Key) (u upload, taken table.Item, err error) {
	err = table.Retry(ctx, func() error {
		var item table.Item
		taken = table.Item{}
		u, item, err = table.Load[upload](ctx, s.table, key)
		if err != nil || u.Upload.Status != StatusPending || s.isTaken(u, item) {
			return err
		}
		u.Attempts++
		item.Due = table.Due{Queue: ExtractQueue, At: s.now().Add(fileTime)}
		put := table.Put(item.With(u))
		taken = put.Item
		return s.table.Write(ctx, put)
	})
	return u, taken, err
}
