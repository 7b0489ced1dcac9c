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
	"perch/shared/base/settings"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// progress is a backup's cursor. Records come first and documents after, so
// that each record finds the document that it names.
type progress struct {
	Totals
	Scan      string `json:"scan,omitempty"`
	Scanned   bool   `json:"scanned,omitempty"`
	AfterFile string `json:"after_file,omitempty"`
}

// Backup returns the part of an archive at cursor, which is empty at first,
// and the next cursor, which is empty after the last. The archive is the parts
// one after another.
func (s *Service) Backup(ctx context.Context, by access.Principal, cursor string) (data []byte, next string, err error) {
	var p part
	var at progress
	if cursor == "" {
		if err := s.table.Write(ctx, by.Audit(s.now(), "took a backup of", "all workspaces")); err != nil {
			return nil, "", fmt.Errorf("begin backup: %w", err)
		}
		err = p.add(line{Header: &Header{Format: table.Format, Version: settings.Version, CreatedAt: s.now()}})
	} else {
		at, err = parseProgress(cursor)
	}
	if err != nil {
		return nil, "", err
	}

	done := false
	if at.Scanned {
		done, err = s.addFiles(ctx, &p, &at)
	} else {
		err = s.addItems(ctx, &p, &at)
	}
	if err == nil && done {
		err = p.add(line{End: &at.Totals})
	}
	if err != nil {
		return nil, "", fmt.Errorf("back up: %w", err)
	}
	if !done {
		next = base64.RawURLEncoding.EncodeToString(table.Encode(at))
	}
	return p.compressed(), next, nil
}

func parseProgress(cursor string) (at progress, err error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || json.Unmarshal(text, &at) != nil {
		return at, table.ErrCursor
	}
	return at, nil
}

func (s *Service) addItems(ctx context.Context, p *part, at *progress) error {
	page, err := s.table.Scan(ctx, at.Scan)
	if err != nil {
		return err
	}
	at.Scan, at.Scanned = page.Next, page.Next == ""
	for _, it := range slices.DeleteFunc(page.Items, s.leftOut) {
		if err := p.add(line{Item: pack(it)}); err != nil {
			return err
		}
		at.Items++
	}
	return nil
}

// addFiles adds the next documents in order of key, and reports whether they were the last.
func (s *Service) addFiles(ctx context.Context, p *part, at *progress) (done bool, err error) {
	left, err := s.listBlobs(ctx, kind.Included, 0)
	if err != nil {
		return false, err
	}
	left = slices.DeleteFunc(left, func(info blob.Info) bool { return info.Key <= at.AfterFile })
	slices.SortFunc(left, func(a, b blob.Info) int { return strings.Compare(a.Key, b.Key) })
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
			data, err := blob.Read(ctx, s.blobs, info.Key)
			if errors.Is(err, blob.ErrNotFound) { // deleted since it was listed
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
