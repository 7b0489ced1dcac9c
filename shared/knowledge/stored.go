package knowledge

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/base/fault"
	"perch/shared/store/blob"
	"perch/shared/store/table"
)

// PartBytes is the size of the parts in which a file is stored, sent and
// downloaded. One fits a Lambda event, a reply, and a line of a backup.
const PartBytes = 4 << 20

const (
	// maxInline is the most that a record holds itself. A blob of its own would
	// take a block of the disk, and cost more to write than the larger record.
	maxInline = 2 << 10
	// keepReplaced lets readers and backups finish with what a write has replaced.
	keepReplaced = time.Hour
	// claimMargin keeps a record from naming blobs that the indexer is about to delete.
	claimMargin   = keepReplaced / 2
	parallelParts = 4

	deletionSuffix = "#DOCOLD"
)

var errLost = fault.Conflict("The stored copy of this document is missing or damaged: index it again")

// stored says where some bytes are kept: in the record, or in blobs of PartBytes each.
type stored struct {
	Inline []byte `json:"inline,omitempty"`
	// Blob is the key of the first part.
	Blob   string `json:"blob,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Bytes  int    `json:"bytes,omitempty"`
}

// Digest is the SHA-256 by which a Source describes its original.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// newBlobs names the blobs that will hold so many bytes.
func newBlobs(workspace string, size int) stored {
	return stored{Blob: prefix + workspace + "/" + strings.ToLower(rand.Text()), Bytes: size}
}

func (f stored) parts() int { return max(1, (f.Bytes+PartBytes-1)/PartBytes) }

func (f stored) partKey(n int) string {
	if n == 0 {
		return f.Blob
	}
	return fmt.Sprintf("%s.%d", f.Blob, n)
}

// bounds returns where part n lies in the whole.
func (f stored) bounds(n int) (start, end int) { return n * PartBytes, min((n+1)*PartBytes, f.Bytes) }

func (f stored) eachPart(work func(n int) error) error {
	var parts errgroup.Group
	parts.SetLimit(parallelParts)
	for n := range f.parts() {
		parts.Go(func() error { return work(n) })
	}
	return parts.Wait()
}

// keep stores data. Its blobs are due for deletion until a record claims them,
// so a crash leaves nothing for good.
func (s *Service) keep(ctx context.Context, workspace string, data []byte) (stored, error) {
	if len(data) <= maxInline {
		return stored{Inline: data, SHA256: Digest(data), Bytes: len(data)}, nil
	}
	f := newBlobs(workspace, len(data))
	f.SHA256 = Digest(data)
	if err := s.overwrite(ctx, s.discard(workspace, f, keepReplaced)); err != nil {
		return stored{}, err
	}
	return f, f.eachPart(func(n int) error {
		start, end := f.bounds(n)
		return s.blobs.Put(ctx, f.partKey(n), bytes.NewReader(data[start:end]))
	})
}

// load returns the bytes, or errLost.
func (s *Service) load(ctx context.Context, f stored) ([]byte, error) {
	data, err := s.loadUnchecked(ctx, f)
	if err == nil && Digest(data) != f.SHA256 {
		return nil, errLost
	}
	return data, err
}

func (s *Service) loadUnchecked(ctx context.Context, f stored) ([]byte, error) {
	if f.Blob == "" {
		return f.Inline, nil
	}
	data := make([]byte, f.Bytes)
	return data, f.eachPart(func(n int) error {
		start, end := f.bounds(n)
		return s.readPart(ctx, f, n, data[start:end])
	})
}

// readPart fills into with the start of a part, or returns errLost.
func (s *Service) readPart(ctx context.Context, f stored, n int, into []byte) error {
	err := s.blobs.ReadAt(ctx, f.partKey(n), into, 0)
	if errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrShort) {
		return errLost
	}
	return err
}

func deletionKey(workspace string, f stored) table.Key {
	return table.Key{PK: workspace + deletionSuffix, SK: f.Blob}
}

// discard has the indexer delete some blobs after a while.
func (s *Service) discard(workspace string, f stored, after time.Duration) table.Op {
	task := table.Item{Key: deletionKey(workspace, f), Due: table.Due{Queue: Queue, At: s.now().Add(after)}}
	return table.Overwrite(task.With(stored{Bytes: f.Bytes}))
}

var errExpired = fault.Conflict("Storing the file took too long, and it has been discarded: send it again")

// claim calls off the deletion of some blobs, in the write that gives them to a record.
func (s *Service) claim(ctx context.Context, workspace string, f stored) (table.Op, error) {
	tasks, err := s.table.Get(ctx, deletionKey(workspace, f))
	if err != nil {
		return table.Op{}, err
	}
	if !tasks[0].Exists() || tasks[0].Due.At.Sub(s.now()) < claimMargin {
		return table.Op{}, errExpired
	}
	return table.Delete(tasks[0]), nil
}

// deleteBlobs carries out a deletion task, if it is due.
func (s *Service) deleteBlobs(ctx context.Context, key table.Key) error {
	f, task, err := table.Load[stored](ctx, s.table, key)
	if err != nil || !task.Exists() || task.Due.At.After(s.now()) {
		return err
	}
	f.Blob = key.SK
	if err := f.eachPart(func(n int) error { return s.blobs.Delete(ctx, f.partKey(n)) }); err != nil {
		return err
	}
	return s.overwrite(ctx, table.Remove(key))
}
