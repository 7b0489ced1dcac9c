// Package modelfile gets a model's file onto the disk and into memory, and
// never hands out one that differs from its pinned checksum. It knows nothing
// of what the file holds.
package modelfile

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"

	"github.com/edsrzf/mmap-go"
)

// Pin names a file on the Hugging Face hub, and fixes its content.
type Pin struct {
	Repo, Name string
	Size       int64
	SHA256     string
}

// Key is where the file is kept in a bucket.
func (p Pin) Key() string { return path.Join("models", path.Base(p.Repo), p.Name) }

// check reads r to its end, or to just past the pinned size.
func (p Pin) check(r io.Reader) error {
	sum := sha256.New()
	size, err := io.CopyBuffer(sum, io.LimitReader(r, p.Size+1), make([]byte, 256<<10))
	switch {
	case err != nil:
		return err
	case size < p.Size:
		return fmt.Errorf("it has %d of %d bytes", size, p.Size)
	case hex.EncodeToString(sum.Sum(nil)) != p.SHA256:
		return fmt.Errorf("its SHA-256 is not that of %s", p.Repo)
	}
	return nil
}

// Mapping is a checked file in memory. It is unmapped once it is unreachable,
// so whoever uses its bytes must keep it alive.
type Mapping struct {
	data mmap.MMap
	path string
	info os.FileInfo
}

// Bytes returns the file's content, which must not be written to.
func (m *Mapping) Bytes() []byte { return m.data }

// open checks the file by reading it, not through the mapping, so that only
// the pages that the model goes on to use count as the process's memory.
func (p Pin) open(path string) (*Mapping, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if err := p.check(file); err != nil {
		return nil, fmt.Errorf("the file is damaged: %w", err)
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	m := &Mapping{data: data, path: path, info: info}
	runtime.AddCleanup(m, func(data mmap.MMap) { _ = data.Unmap() }, data)
	return m, nil
}

// overwritten reports whether the file was written to after it was checked,
// which shows through the mapping. Deleting or replacing it does not.
func (m *Mapping) overwritten() bool {
	now, err := os.Stat(m.path)
	return err == nil && os.SameFile(now, m.info) &&
		(now.Size() != m.info.Size() || !now.ModTime().Equal(m.info.ModTime()))
}
