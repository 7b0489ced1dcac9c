package archive

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/settings"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
)

// progress is a backup's cursor. Records come first, then documents, and the
// closing line is a part by itself.
type progress struct {
	Totals
	Snapshot  string            `json:"snapshot"`
	Records   snapshot.Position `json:"records"`
	AfterFile string            `json:"after_file,omitempty"`
	FilesDone bool              `json:"files_done,omitempty"`
}

// Backup returns the part of an archive at cursor, which is empty at first,
// and the next cursor, which is empty after the last. The archive is the parts
// one after another, and holds the data as it was when the first was asked for.
func (s *Service) Backup(ctx context.Context, by access.Principal, cursor string) (data []byte, next string, err error) {
	var p part
	var at progress
	if cursor == "" {
		at.Snapshot, err = s.beginBackup(ctx, by, &p)
	} else {
		at, err = parseProgress(cursor)
	}
	if err != nil {
		return nil, "", err
	}

	switch {
	case at.FilesDone: // which can be asked for again, though the snapshot is closed
		if err := fault.First(s.snapshots.Release(ctx, at.Snapshot), p.add(line{End: &at.Totals})); err != nil {
			return nil, "", fmt.Errorf("end backup: %w", err)
		}
		return p.compressed(), "", nil
	case at.Records.Done:
		at.FilesDone, err = s.addFiles(ctx, &p, &at)
	case cursor != "": // the first request has spent its time on the snapshot
		err = s.addItems(ctx, &p, &at)
	}
	if err == nil {
		err = s.snapshots.Confirm(ctx, at.Snapshot)
	}
	if err != nil {
		return nil, "", fmt.Errorf("back up: %w", err)
	}
	return p.compressed(), base64.RawURLEncoding.EncodeToString(table.Encode(at)), nil
}

// beginBackup takes a snapshot, and adds the archive's header.
func (s *Service) beginBackup(ctx context.Context, by access.Principal, p *part) (id string, err error) {
	id, err = s.snapshots.Take(ctx)
	if err == nil {
		err = s.snapshots.Table().Write(ctx, by.Audit(s.now(), "took a backup of", "all workspaces"))
	}
	if err != nil {
		return "", fmt.Errorf("begin backup: %w", err)
	}
	return id, p.add(line{Header: &Header{Format: table.Format, Version: settings.Version, CreatedAt: s.now()}})
}

func parseProgress(cursor string) (at progress, err error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || json.Unmarshal(text, &at) != nil || at.Snapshot == "" {
		return at, table.ErrCursor
	}
	return at, nil
}

func (s *Service) addItems(ctx context.Context, p *part, at *progress) error {
	items, next, err := s.snapshots.Scan(ctx, at.Snapshot, at.Records)
	if err != nil {
		return err
	}
	at.Records = next
	for _, it := range items {
		revealed, unreadable, err := s.vault.Reveal(ctx, it)
		if err != nil {
			return err
		}
		packed := pack(revealed)
		packed.Lacks = unreadable
		if err := p.add(line{Item: packed}); err != nil {
			return err
		}
		at.Items++
	}
	return nil
}

// addFiles adds the next documents in order of key, and reports whether they were the last.
func (s *Service) addFiles(ctx context.Context, p *part, at *progress) (done bool, err error) {
	// One more than a part holds shows whether they are the last.
	left, err := s.listBlobs(ctx, kind.Included, at.AfterFile, partFiles+1)
	if err != nil {
		return false, err
	}
	deleted, err := s.snapshots.DeletedBlobs(ctx, at.Snapshot)
	if err != nil {
		return false, err
	}
	left = slices.DeleteFunc(append(deleted, left...), func(info blob.Info) bool { return info.Key <= at.AfterFile })
	slices.SortStableFunc(left, func(a, b blob.Info) int { return strings.Compare(a.Key, b.Key) })
	left = slices.CompactFunc(left, func(a, b blob.Info) bool { return a.Key == b.Key })
	n := 0
	for size := int64(0); n < min(len(left), partFiles); n++ {
		size += left[n].Size
		if size > partBytes && n > 0 {
			break
		}
	}

	files := make([]*file, n)
	var reads errgroup.Group
	reads.SetLimit(parallel)
	for i, info := range left[:n] {
		at.AfterFile = info.Key
		reads.Go(func() error {
			data, err := s.snapshots.ReadBlob(ctx, at.Snapshot, info.Key)
			if errors.Is(err, blob.ErrNotFound) { // newer than the snapshot
				return nil
			}
			files[i] = &file{Key: info.Key, Data: data}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return false, err
	}
	for _, f := range slices.DeleteFunc(files, func(f *file) bool { return f == nil }) {
		if err := p.add(line{File: f}); err != nil {
			return false, err
		}
		at.Files++
	}
	return n == len(left), nil
}
