package segment

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sync/errgroup"

	"perch/shared/base/fault"
	"perch/shared/base/tempfile"
	"perch/shared/store/blob"
)

// parallelReads is enough to fill a Lambda function's link to S3.
const parallelReads = 12

// blocks is a sparse copy of a stored file, on temporary disk. No byte enters
// it before its block has matched the manifest's checksum.
type blocks struct {
	store blob.Store
	info  Info
	copy  *os.File
	have  []bool

	// SQLite's reads carry no context and return only a code, so the statement
	// that is running lends its context here, and takes the cause of a failure.
	ctx    context.Context
	failed error
}

func newBlocks(store blob.Store, info Info) (*blocks, error) {
	f, err := tempfile.Unnamed(os.TempDir(), "perch-cache-*")
	if err != nil {
		return nil, fmt.Errorf("cache snapshot file: %w", explainFull(err))
	}
	return &blocks{store: store, info: info, copy: f, have: make([]bool, len(info.Sums))}, nil
}

func (b *blocks) close() {
	tempfile.Discard(b.copy)
}

// fetch copies the blocks that hold the bytes from one offset up to another.
func (b *blocks) fetch(ctx context.Context, from, to int64) error {
	var missing []int64
	for n := from / blockSize; n*blockSize < min(to, b.info.Size); n++ {
		if !b.have[n] {
			missing = append(missing, n)
		}
	}
	if missing == nil {
		return nil
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for _, n := range missing {
		reads.Go(func() error { return b.fetchBlock(ctx, n) })
	}
	return reads.Wait()
}

func (b *blocks) fetchBlock(ctx context.Context, n int64) error {
	block := make([]byte, min(blockSize, b.info.Size-n*blockSize))
	switch err := b.store.ReadAt(ctx, b.info.Key, block, n*blockSize); {
	case errors.Is(err, blob.ErrNotFound), errors.Is(err, blob.ErrShort):
		return &LostError{Key: b.info.Key, Cause: err}
	case err != nil:
		return err
	case sum(block) != b.info.Sums[n]:
		return &LostError{Key: b.info.Key, Cause: fmt.Errorf("block %d has the wrong checksum", n)}
	}
	_, err := b.copy.WriteAt(block, n*blockSize)
	b.have[n] = err == nil
	return explainFull(err)
}

var errFull = fault.Unavailable("Perch cannot use its search index because its temporary folder is full; free some space and try again")

// explainFull gives a user the cause of an error that comes of a full temporary disk.
func explainFull(err error) error {
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, sqlite3.FULL} {
		if errors.Is(err, full) {
			return fmt.Errorf("%w: %w", errFull, err)
		}
	}
	return err
}

func (b *blocks) Size() (int64, error) { return b.info.Size, nil }

func (b *blocks) ReadAt(p []byte, offset int64) (int, error) {
	if err := b.fetch(b.ctx, offset, offset+int64(len(p))); err != nil {
		b.failed = err
		return 0, errors.New("block not fetched")
	}
	return b.copy.ReadAt(p, offset)
}
