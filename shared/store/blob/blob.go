// Package blob is the port through which Perch stores files: documents, spans
// and search snapshots. It is the part of S3 that Perch relies on, so that a
// folder can stand in for it. The backends are in s3 and dir; blobtest defines
// what they must do. What the keys mean belongs to the domains.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"
)

// Store keeps blobs by key. A write is atomic and durable, and every read that
// starts after it has returned sees it.
type Store interface {
	// Get opens a blob, or returns ErrNotFound.
	Get(ctx context.Context, key string) (io.ReadCloser, error)

	// ReadAt fills p from an offset. It returns ErrNotFound, or ErrShort.
	ReadAt(ctx context.Context, key string, p []byte, offset int64) error

	// Put stores body, which is at its start, whatever is there.
	Put(ctx context.Context, key string, body io.ReadSeeker) error

	// Delete removes a blob. A missing one is no error.
	Delete(ctx context.Context, key string) error

	// List yields the blobs whose keys start with prefix and are greater than
	// after, in order of key. An error is the last thing that it yields.
	List(ctx context.Context, prefix, after string) iter.Seq2[Info, error]

	// Load reads a small blob with a tag that stands for its content. It
	// returns ErrNotModified if that tag is still known, or ErrNotFound.
	Load(ctx context.Context, key, known string) (data []byte, tag string, err error)

	// Swap stores a small blob if it still has the tag was or, where was is
	// empty, is still absent, and returns the new tag. Otherwise it returns
	// ErrConflict, which a retried request can also get from its own success.
	Swap(ctx context.Context, key, was string, data []byte) (tag string, err error)
}

// Info describes a listed blob.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time
}

var (
	// ErrNotFound means that there is no blob at the key.
	ErrNotFound = errors.New("no such blob")
	// ErrShort means that the blob ends before the range does. A connection
	// that ends early is another error.
	ErrShort = errors.New("blob shorter than expected")
	// ErrNotModified means that the caller's copy is current.
	ErrNotModified = errors.New("blob not modified")
	// ErrConflict means that the blob changed: load it again and decide again.
	ErrConflict = errors.New("blob changed since it was read")
	// ErrKey means that a key is not one that every backend can hold.
	ErrKey = errors.New("invalid blob key")
)

var validName = regexp.MustCompile(`^[\w-][\w.-]*$`)

// CheckKey returns ErrKey unless key is names joined by slashes, each of ASCII
// letters, digits, '_', '-' and, after the first, '.'. Every backend calls it first.
func CheckKey(key string) error {
	for name := range strings.SplitSeq(key, "/") {
		if len(key) > 1024 || len(name) > 200 || !validName.MatchString(name) {
			return fmt.Errorf("%q: %w", key, ErrKey)
		}
	}
	return nil
}

// Read returns the whole of a blob.
func Read(ctx context.Context, s Store, key string) ([]byte, error) {
	body, err := s.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
