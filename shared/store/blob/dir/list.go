package dir

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"perch/shared/store/blob"
)

// List implements blob.Store.
func (s *Store) List(ctx context.Context, prefix, after string) iter.Seq2[blob.Info, error] {
	return func(yield func(blob.Info, error) bool) {
		l := listing{root: s.root, prefix: prefix, after: after, yield: yield}
		if err := l.walk(ctx, ""); err != nil && !errors.Is(err, fs.SkipAll) {
			yield(blob.Info{}, err)
		}
	}
}

// listing is one call of List.
type listing struct {
	root, prefix, after string
	yield               func(blob.Info, error) bool
}

// walk lists a folder, whose name is empty or ends in a slash.
func (l listing) walk(ctx context.Context, folder string) error {
	keys, err := l.keysIn(folder)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := ctx.Err(); err != nil {
			return err
		}
		if strings.HasSuffix(key, "/") {
			err = l.walk(ctx, key)
		} else {
			err = l.visit(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keysIn returns, in order, the blobs of a folder that are wanted, and its
// folders that may hold such blobs. Those end in a slash.
func (l listing) keysIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(l.root, filepath.FromSlash(folder)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var keys []string
	for _, entry := range entries {
		key := folder + entry.Name()
		if entry.IsDir() {
			key += "/"
		}
		leadsTo := func(other string) bool { return entry.IsDir() && strings.HasPrefix(other, key) }
		if (strings.HasPrefix(key, l.prefix) || leadsTo(l.prefix)) && (key > l.after || leadsTo(l.after)) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, nil
}

func (l listing) visit(key string) error {
	isBlob := blob.CheckKey(key) == nil // which a draft or a stray file is not
	if !isBlob {
		return nil
	}
	info, err := os.Lstat(filepath.Join(l.root, filepath.FromSlash(key)))
	switch {
	case errors.Is(err, fs.ErrNotExist): // deleted meanwhile
		return nil
	case err != nil:
		return err
	case !l.yield(blob.Info{Key: key, Size: info.Size(), Modified: info.ModTime().UTC()}, nil):
		return fs.SkipAll
	}
	return nil
}
