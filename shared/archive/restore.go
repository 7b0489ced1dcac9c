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
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
)

// writeBytes leaves room for one more item, of 400 KB, and a fence in a write of 4 MB.
const writeBytes = table.MaxWriteBytes - table.MaxItemBytes - 1<<10

var restoreKey = table.Key{PK: "RESTORE", SK: "RESTORE"}

var (
	errOver       = fault.NotFound("This restore has ended, or another has taken its place")
	errBusy       = fault.Unavailable("Another request is working on this restore; try again")
	errNotCleared = fault.Conflict("The data that this restore replaces has not been cleared yet")
)

// Order asks for a restore.
type Order struct {
	Header
	Overwrite bool   `json:"overwrite,omitempty" doc:"Replace what this Perch holds"`
	Checksum  string `json:"checksum,omitempty" maxLength:"200" doc:"Stands for the archive's content. An unfinished restore with the same one is resumed"`
	Total     int    `json:"total,omitempty" doc:"The archive's records and documents. The restore cannot finish with fewer"`
}

// Progress is how far a restore has come.
type Progress struct {
	ID string `json:"id"`
	// Cleared is set once what was there before has gone.
	Cleared bool `json:"cleared"`
	Stored  int  `json:"stored" doc:"The offset of the first record or document that is still to be sent"`
}

// restore is the one restore that is unfinished. Writes are paused for as long as it is stored.
type restore struct {
	Progress
	BackupAt time.Time `json:"backup_at"`
	Checksum string    `json:"checksum,omitempty"`
	Total    int       `json:"total,omitempty"`
	Active   time.Time `json:"active"`
	// Touched is set before the first change to the data, which is not whole from then on.
	Touched bool `json:"touched,omitempty"`
	// Clearing deletes the records, as far as Scan says until Scanned, then the documents.
	Scan    string `json:"scan,omitempty"`
	Scanned bool   `json:"scanned,omitempty"`
}

// Begin starts a restore, or resumes the unfinished one of the same archive.
// Clear, Restore and Finish follow. Unless the order is to overwrite, it refuses
// a Perch that holds more than keys.
func (s *Service) Begin(ctx context.Context, by access.Principal, order Order) (Progress, error) {
	if err := table.CheckFormat(order.Format); err != nil {
		return Progress{}, invalid("%v", err)
	}
	last, item, err := table.Load[restore](ctx, s.table, restoreKey)
	if err != nil {
		return Progress{}, fmt.Errorf("load restore: %w", err)
	}
	r := restore{BackupAt: order.CreatedAt, Checksum: order.Checksum, Total: order.Total, Touched: last.Touched}
	action, mustBeEmpty := "began to restore", false
	switch {
	case last.Touched && order.Checksum != "" && order.Checksum == last.Checksum:
		r, action = last, "resumed restoring"
	case order.Overwrite:
	case last.Touched:
		return Progress{}, fault.Conflict("This Perch holds a part of the backup of %s. Finish that restore with its own file or, to put this backup in its place, restore with --overwrite", last.BackupAt.Format(time.RFC3339))
	default:
		if err := s.requireEmpty(ctx); err != nil {
			return Progress{}, err
		}
		r.Cleared, mustBeEmpty = true, true
	}
	r.ID, r.Active = rand.Text(), s.now()

	put := table.Put(item.With(r))
	err = s.snapshots.Pause(ctx, put, by.Audit(s.now(), action, "the backup of "+r.BackupAt.Format(time.RFC3339)))
	if errors.Is(err, table.ErrConflict) {
		return Progress{}, errBusy
	}
	if err == nil && mustBeEmpty { // something may have been written before the pause
		err = s.requireEmpty(ctx)
	}
	if err != nil && !r.Touched {
		_ = s.callOff(context.WithoutCancel(ctx), put.Item) // or else Unfinished does, once it has stalled
	}
	if err != nil {
		return Progress{}, fmt.Errorf("begin restore: %w", err)
	}
	return r.Progress, nil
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

// load returns the restore with this id.
func (s *Service) load(ctx context.Context, id string) (restore, table.Item, error) {
	r, item, err := table.Load[restore](ctx, s.table, restoreKey)
	if err != nil {
		return r, item, fmt.Errorf("load restore: %w", err)
	}
	if !item.Exists() || r.ID != id {
		return r, item, errOver
	}
	return r, item, nil
}

// step runs work for the restore with this id, and stores its progress with
// audit. The fence breaks when another request ends or takes over the restore.
func (s *Service) step(ctx context.Context, id string, audit table.Op, work func(*restore, snapshot.Fence) error) (Progress, error) {
	fence, err := s.snapshots.Fence(ctx)
	if err != nil {
		return Progress{}, err
	}
	r, item, err := s.load(ctx, id)
	if err != nil {
		return Progress{}, err
	}
	save := func(ops ...table.Op) error {
		r.Touched, r.Active = true, s.now()
		put := table.Put(item.With(r))
		item = put.Item
		if err := s.table.Write(ctx, append(ops, put)...); !errors.Is(err, table.ErrConflict) {
			return err
		}
		return errBusy
	}
	if !r.Touched {
		err = save()
	}
	if err == nil {
		err = work(&r, fence)
	}
	if err == nil {
		err = save(audit)
	}
	if err != nil {
		return Progress{}, fmt.Errorf("restore: %w", err)
	}
	return r.Progress, nil
}

// Clear deletes some of what the restore replaces.
func (s *Service) Clear(ctx context.Context, by access.Principal, id string) (Progress, error) {
	if r, _, err := s.load(ctx, id); err != nil || r.Cleared {
		return r.Progress, err
	}
	return s.step(ctx, id, by.Audit(s.now(), "cleared data to restore", "a backup"), func(r *restore, fence snapshot.Fence) (err error) {
		switch {
		case r.Cleared:
		case r.Scanned:
			r.Cleared, err = s.clearFiles(ctx)
		default:
			err = s.clearItems(ctx, r, fence)
		}
		return err
	})
}

func (s *Service) clearItems(ctx context.Context, r *restore, fence snapshot.Fence) error {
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
	return s.writeAll(ctx, ops, fence)
}

// clearFiles deletes some documents, and reports whether they were the last.
func (s *Service) clearFiles(ctx context.Context) (done bool, err error) {
	old, err := s.listBlobs(ctx, kind.Included, "", partFiles)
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

// Restore stores one of an archive's Parts. It can be repeated.
func (s *Service) Restore(ctx context.Context, by access.Principal, id string, p Part) error {
	ops, files, count, err := s.readPart(p.Data)
	if err != nil {
		return err
	}
	audit := by.Audit(s.now(), "restored", fmt.Sprintf("%d records and %d documents of a backup", count.Items, count.Files))
	_, err = s.step(ctx, id, audit, func(r *restore, fence snapshot.Fence) error {
		if !r.Cleared {
			return errNotCleared
		}
		if p.Offset > r.Stored {
			return fault.Conflict("The next part of this restore has the offset %d, not %d", r.Stored, p.Offset)
		}
		for i := range ops {
			sealed, err := s.vault.Conceal(ctx, ops[i].Item)
			if err != nil {
				return fmt.Errorf("seal the secrets of %v: %w", sealed.Key, err)
			}
			if sealed.Size() <= table.MaxItemBytes { // else it is of format 1, and the migration job says so until it has room
				ops[i].Item = sealed
			}
		}
		r.Stored = max(r.Stored, p.Offset+count.Sum())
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
		return fault.First(s.writeAll(ctx, ops, fence), writes.Wait())
	})
	return err
}

func (s *Service) readPart(data []byte) (ops []table.Op, files []*file, count Totals, err error) {
	size := 0
	seen := map[table.Key]bool{}
	for l, err := range lines(bytes.NewReader(data)) {
		if err != nil {
			return nil, nil, count, err
		}
		size += len(l.text)
		count.add(l.line)
		if size > maxLineBytes || len(ops) > partItems || len(files) > partFiles {
			return nil, nil, count, fault.TooLarge("archive", "a part holds at most %d records, %d documents and %d MiB", partItems, partFiles, maxLineBytes>>20)
		}
		if l.File != nil {
			if err := l.File.check(s.kinds); err != nil {
				return nil, nil, count, err
			}
			files = append(files, l.File)
		}
		if l.Item != nil {
			if s.kinds.Of(table.Key{PK: l.Item.Key[0], SK: l.Item.Key[1]}).Retention == kind.History {
				l.Item.Expires = time.Time{} // that of format 1, which the table could act on before the migration
			}
			if op := l.Item.put(); !seen[op.Item.Key] {
				ops, seen[op.Item.Key] = append(ops, op), true
			}
		}
	}
	return ops, files, count, nil
}

func (s *Service) writeAll(ctx context.Context, ops []table.Op, fence snapshot.Fence) error {
	var writes errgroup.Group
	writes.SetLimit(parallel)
	for sent := 0; len(ops) > 0; sent++ {
		n := 0
		for size := 0; n < min(len(ops), table.MaxOps) && size < writeBytes; n++ {
			size += ops[n].Item.Size()
		}
		batch := append(ops[:n:n], fence.Op(sent))
		ops = ops[n:]
		writes.Go(func() error {
			return table.Retry(ctx, func() error { return s.table.Write(ctx, batch...) })
		})
	}
	return writes.Wait()
}

// Finish ends a restore. It ends what the backup had for people who stay removed,
// drops the search snapshots, to be rebuilt, and has the restored records migrated. It can be repeated.
func (s *Service) Finish(ctx context.Context, by access.Principal, id string) error {
	r, it, err := table.Load[restore](ctx, s.table, restoreKey)
	if err != nil || !it.Exists() {
		return err
	}
	if r.ID != id {
		return errOver
	}
	if !r.Cleared {
		return errNotCleared
	}
	if r.Stored < r.Total {
		return fault.Conflict("This restore has only %d of its %d records and documents", r.Stored, r.Total)
	}
	if err := access.MergeDuplicates(ctx, s.table, s.now); err != nil {
		return err
	}
	if err := s.people.RepeatFarewells(ctx, s.table); err != nil {
		return err
	}
	stale, err := s.listBlobs(ctx, kind.Rebuilt, "", 0)
	if err == nil {
		err = s.deleteBlobs(ctx, stale)
	}
	if err != nil {
		return fmt.Errorf("drop search snapshots: %w", err)
	}
	audit := by.Audit(s.now(), "finished restoring", "a backup")
	// The indexer gives the rebuilt snapshots their vectors.
	err = s.snapshots.Resume(ctx, table.Delete(it), knowledge.WakeIndexer(s.now()), migrate.Restart(s.now()), audit)
	if errors.Is(err, table.ErrConflict) {
		return errBusy
	}
	if err != nil {
		return fmt.Errorf("finish restore: %w", err)
	}
	return s.people.RepeatCleanUps(ctx)
}
