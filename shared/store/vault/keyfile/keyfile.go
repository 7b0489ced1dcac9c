// Package keyfile keeps the sealing key of a Perch on one machine, in a file that only its owner reads.
package keyfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"perch/shared/store/blob"
	"perch/shared/store/blob/dir"
)

const name = "sealing.key"

// File is a vault.KeyStore. Its value is the file's path.
type File string

// In returns the key's file in a data folder.
func In(dataDir string) File { return File(filepath.Join(dataDir, "keys", name)) }

// Load implements vault.KeyStore.
func (f File) Load(context.Context) (string, error) {
	stored, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(stored) + "\n", err // so that an empty file is not taken for none
}

// Create implements vault.KeyStore.
func (f File) Create(ctx context.Context, key string) error {
	folder, err := f.folder()
	if err != nil {
		return err
	}
	_, err = folder.Swap(ctx, name, "", []byte(key+"\n"))
	if errors.Is(err, blob.ErrConflict) {
		return nil
	}
	return err
}

// Replace implements vault.KeyStore.
func (f File) Replace(ctx context.Context, key string) error {
	folder, err := f.folder()
	if err != nil {
		return err
	}
	return folder.Put(ctx, name, strings.NewReader(key+"\n"))
}

// folder writes private files, atomically and durably.
func (f File) folder() (*dir.Store, error) { return dir.Open(filepath.Dir(string(f))) }

func (f File) String() string { return "the file " + string(f) }
