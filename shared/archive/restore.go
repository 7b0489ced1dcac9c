package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/migrate"
	"perch/shared/store/table"
)

const (
	// pauseFor is how long jobs wait for a restore's next step before they take it as abandoned.
	pauseFor = 2 * time.Minute
	// A restored item can be 400 KB, and a write 4 MB.
	writeBytes = table.MaxWriteBytes - table.MaxItemBytes
)

var restoreKey = table.Key{PK: "RESTORE", SK: "RESTORE"}

var (
	errOver    = fault.NotFound("This restore has ended, or another has taken its place")
	errCleared = errors.New("nothing to clear")
)

// restore is the one restore under way.
type restore struct {
	ID     string    `json:"id"`
	Active time.Time `json:"active"`
	// Cleared is set once what was there before has gone: first the records, as
	// far as Scan says until Scanned, then the documents.
	Cleared bool   `json:"cleared,omitempty"`
	Scan    string `json:"scan,omitempty"`
	Scanned bool   `json:"scanned,omitempty"`
}

// Restoring reports whether a restore is under way. Jobs wait for its end, or
// they would act on records that refer to others not yet restored.
func (s *Service) Restoring(ctx context.Context) (bool, error) {
	r, _, err := table.Load[restore](ctx, s.table, restoreKey)
	return s.now().Sub(r.Active).Abs() < pauseFor, err
}

// Begin starts a restore and returns its id. Clear, Restore and Finish follow.
// Unless overwrite is set, it refuses a Perch that holds more than keys.
func (s *Service) Begin(ctx context.Context, by access.Principal, header Header, overwrite bool) (id string, err error) {
	if err := table.CheckFormat(header.Format); err != nil {
		return "", invalid("%v", err)
	}
	if !overwrite {
		if err := s.requireEmpty(ctx); err != nil {
			return "", err
		}
	}
	r := restore{ID: rand.Text(), Active: s.now(), Cleared: !overwrite}
	audit := by.Audit(s.now(), "began to restore", "the backup of "+header.CreatedAt.Format(time.RFC3339))
	if err := s.table.Write(ctx, table.Overwrite(table.Item{Key: restoreKey}.With(r)), migrate.Restart(s.now()), audit); err != nil {
		return "", fmt.Errorf("begin restore: %w", err)
	}
	return r.ID, nil
}

// isData reports whether a restore would replace the item.
func (s *Service) isData(it table.Item) bool {
	k := s.kinds.Of(it.Key)
	return k.Backup == kind.Included && (k.Keep == nil || !k.Keep(it))
}

func (s *Service) requireEmpty(ctx context.Context) (err error) {
	for page := (table.Page{}); ; {
		if page, err = s.table.Scan(ctx, page.Next); err != nil {
			return fmt.Errorf("look for data: %w", err)
		}
		if slices.ContainsFunc(page.Items, s.isData) {
			return fault.Conflict("This Perch already holds data. To delete all of it and put the backup in its place, restore with --overwrite")
		}
		if page.Next == "" {
			return nil
		}
	}
}

// step runs work for the restore with this id, and keeps jobs waiting.
// audit is stored with its progress.
func (s *Service) step(ctx context.Context, id string, audit table.Op, work func(*restore) error) error {
	r, it, err := table.Load[restore](ctx, s.table, restoreKey)
	if err != nil {
		return fmt.Errorf("load restore: %w", err)
	}
	if !it.Exists() || r.ID != id {
		return errOver
	}
	if err := work(&r); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	r.Active = s.now()
	err = s.table.Write(ctx, table.Put(it.With(r)), audit)
	if errors.Is(err, table.ErrConflict) {
		return fault.Unavailable("Another request is working on this restore; try again")
	}
	return err
}

// Clear deletes some of what the restore replaces, and reports whether all has gone.
func (s *Service) Clear(ctx context.Context, by access.Principal, id string) (done bool, err error) {
	audit := by.Audit(s.now(), "cleared data to restore", "a backup")
	err = s.step(ctx, id, audit, func(r *restore) (err error) {
		switch {
		case r.Cleared:
			return errCleared
		case r.Scanned:
			r.Cleared, err = s.clearFiles(ctx)
		default:
			err = s.clearItems(ctx, r)
		}
		done = r.Cleared
		return err
	})
	if errors.Is(err, errCleared) {
		return true, nil
	}
	return done, err
}

func (s *Service) clearItems(ctx context.Context, r *restore) error {
	page, err := s.table.Scan(ctx, r.Scan)
	if err != nil {
		return err
	}
	old := slices.DeleteFunc(page.Items, func(it table.Item) bool { return !s.isData(it) })
	if len(old) <= partItems { // else the next step reads the rest of this page
		r.Scan, r.Scanned = page.Next, page.Next == ""
	}
	var ops []table.Op
	for _, it := range old[:min(len(old), partItems)] {
		ops = append(ops, table.Remove(it.Key))
	}
	return s.writeAll(ctx, ops)
}

// clearFiles deletes some documents, and reports whether they were the last.
func (s *Service) clearFiles(ctx context.Context) (done bool, err error) {
	old, err := s.listBlobs(ctx, kind.Included, partFiles)
	if err != nil {
		return false, err
	}
	return len(old) < partFiles, s.deleteBlobs(ctx, old)
}

func (s *Service) deleteBlobs(ctx context.Context, old []blob.Info) error {
	var deletes errgroup.Group
	deletes.SetLimit(parallel)
	for _, info := range old {
		deletes.Go(func() error { return s.blobs.Delete(ctx, info.Key) })
	}
	return deletes.Wait()
}

// Restore stores one of an archive's Parts.
func (s *Service) Restore(ctx context.Context, by access.Principal, id string, data []byte) error {
	ops, files, err := s.readPart(data)
	if err != nil {
		return err
	}
	audit := by.Audit(s.now(), "restored", fmt.Sprintf("%d records and %d documents of a backup", len(ops), len(files)))
	return s.step(ctx, id, audit, func(r *restore) error {
		if !r.Cleared {
			return fault.Conflict("The data that this restore replaces has not been cleared yet")
		}
		var writes errgroup.Group
		writes.SetLimit(parallel)
		for _, f := range files {
			writes.Go(func() error { return s.blobs.Put(ctx, f.Key, bytes.NewReader(f.Data)) })
		}
		ops = slices.DeleteFunc(ops, func(op table.Op) bool {
			k := s.kinds.Of(op.Item.Key)
			if k.Restore != nil {
				writes.Go(func() error { return k.Restore(ctx, s.table, op.Item) })
			}
			return k.Restore != nil || k.Backup != kind.Included
		})
		return fault.First(s.writeAll(ctx, ops), writes.Wait())
	})
}

func (s *Service) readPart(data []byte) (ops []table.Op, files []*file, err error) {
	size := 0
	seen := map[table.Key]bool{}
	for l, err := range lines(bytes.NewReader(data)) {
		if err != nil {
			return nil, nil, err
		}
		size += len(l.text)
		if size > maxLineBytes || len(ops) > partItems || len(files) > partFiles {
			return nil, nil, fault.TooLarge("archive", "a part holds at most %d records, %d documents and %d MiB", partItems, partFiles, maxLineBytes>>20)
		}
		if l.File != nil {
			if err := l.File.check(s.kinds); err != nil {
				return nil, nil, err
			}
			files = append(files, l.File)
		}
		if l.Item != nil {
			if op := l.Item.put(); !seen[op.Item.Key] {
				ops, seen[op.Item.Key] = append(ops, op), true
			}
		}
	}
	return ops, files, nil
}

func (s *Service) writeAll(ctx context.Context, ops []table.Op) error {
	var writes errgroup.Group
	writes.SetLimit(parallel)
	for len(ops) > 0 {
		n := 0
		for size := 0; n < min(len(ops), table.MaxOps) && size < writeBytes; n++ {
			size += ops[n].Item.Size()
		}
		batch := ops[:n]
		ops = ops[n:]
		writes.Go(func() error {
			return table.Retry(ctx, func() error { return s.table.Write(ctx, batch...) })
		})
	}
	return writes.Wait()
}

// Finish ends a restore. It drops the search snapshots, to be rebuilt, and has
// the restored records migrated. It can be repeated.
func (s *Service) Finish(ctx context.Context, by access.Principal, id string) error {
	r, it, err := table.Load[restore](ctx, s.table, restoreKey)
	if err != nil || !it.Exists() {
		return err
	}
	if r.ID != id {
		return errOver
	}
	stale, err := s.listBlobs(ctx, kind.Rebuilt, 0)
	if err == nil {
		err = s.deleteBlobs(ctx, stale)
	}
	if err != nil {
		return fmt.Errorf("drop search snapshots: %w", err)
	}
	audit := by.Audit(s.now(), "finished restoring", "a backup")
	// The indexer gives the rebuilt snapshots their vectors.
	err = table.Retry(ctx, func() error {
		return s.table.Write(ctx, table.Remove(it.Key), knowledge.WakeIndexer(s.now()), migrate.Restart(s.now()), audit)
	})
	if err != nil {
		return fmt.Errorf("finish restore: %w", err)
	}
	return nil
}
