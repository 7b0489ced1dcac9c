// Package dir keeps blobs as the files of a folder that only its owner can read.
package dir

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"perch/shared/base/fault"
	"perch/shared/base/tempfile"
	"perch/shared/store/blob"
)

// No key has a name that starts with a dot, so these are never taken for blobs.
const (
	draftsName = ".drafts"
	lockName   = ".lock"
)

// Store is a blob.Store on a folder. Several processes may share one.
type Store struct {
	root string
	// swapping queues this process's swaps, which would otherwise each hold a
	// thread while they wait for the file lock.
	swapping sync.Mutex
}

// Open returns the store in a folder, which it creates if need be.
func Open(root string) (*Store, error) {
	drafts := filepath.Join(root, draftsName)
	if err := os.MkdirAll(drafts, 0o700); err != nil {
		return nil, fmt.Errorf("open blob folder: %w", err)
	}
	tempfile.Sweep(drafts, "*")
	return &Store{root: root}, nil
}

func (s *Store) path(ctx context.Context, key string) (string, error) {
	if err := blob.CheckKey(key); err != nil {
		return "", err
	}
	return filepath.Join(s.root, filepath.FromSlash(key)), ctx.Err()
}

func (s *Store) open(ctx context.Context, key string) (*os.File, error) {
	name, err := s.path(ctx, key)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", key, blob.ErrNotFound)
	}
	return f, err
}

// Get implements blob.Store.
func (s *Store) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	f, err := s.open(ctx, key)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// ReadAt implements blob.Store.
func (s *Store) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	f, err := s.open(ctx, key)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.ReadAt(p, offset); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", key, blob.ErrShort)
	}
	return err
}

var errFull = fault.Unavailable("Perch cannot store a file because the disk is full; free some space and try again")

// Put implements blob.Store.
func (s *Store) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	err := s.put(ctx, key, body)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return fmt.Errorf("%w: %w", errFull, err)
	}
	return err
}

func (s *Store) put(ctx context.Context, key string, body io.Reader) error {
	name, err := s.path(ctx, key)
	if err != nil {
		return err
	}
	draft, err := tempfile.Create(filepath.Join(s.root, draftsName), "*")
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, body)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = place(draft.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return syncDir(filepath.Dir(name))
}

func place(draft, name string) error {
	if err := makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	return os.Rename(draft, name)
}

// makeDir is os.MkdirAll, but what it makes survives a power cut.
func makeDir(name string) error {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(name))
}

func syncDir(name string) error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	d, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// Delete implements blob.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	name, err := s.path(ctx, key)
	if err != nil {
		return err
	}
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Load implements blob.Store.
func (s *Store) Load(ctx context.Context, key, known string) ([]byte, string, error) {
	data, err := blob.Read(ctx, s, key)
	if err != nil {
		return nil, "", err
	}
	if tag := tagOf(data); tag != known {
		return data, tag, nil
	}
	return nil, "", blob.ErrNotModified
}

// Swap implements blob.Store.
func (s *Store) Swap(ctx context.Context, key, was string, data []byte) (string, error) {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	lock := flock.New(filepath.Join(s.root, lockName))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	_, tag, err := s.Load(ctx, key, "")
	if err != nil && !errors.Is(err, blob.ErrNotFound) {
		return "", err
	}
	if tag != was {
		return "", fmt.Errorf("%s: %w", key, blob.ErrConflict)
	}
	return tagOf(data), s.Put(ctx, key, bytes.NewReader(data))
}

func tagOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
