package setup

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"perch/localdev/coding"
	"perch/localdev/config"
)

const (
	byteOrderMark = "\ufeff"
	// maxFileSize leaves room for ~/.claude.json, which holds history as well as settings.
	maxFileSize = 128 << 20
)

// content is what a path holds. Text leaves out the byte-order mark.
type content struct {
	Exists bool
	Mark   string
	Text   string
}

func (c content) hash() [sha256.Size]byte { return sha256.Sum256([]byte(c.Mark + c.Text)) }

func read(path string) (content, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return content{}, nil
	case err != nil:
		return content{}, err
	case !info.Mode().IsRegular():
		return content{}, errors.New("not a regular file")
	case info.Size() > maxFileSize:
		return content{}, fmt.Errorf("larger than %d MiB", maxFileSize>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return content{}, err
	}
	if i := bytes.IndexByte(data, 0); i >= 0 {
		return content{}, fmt.Errorf("line %d: a NUL byte, as in UTF-16; save the file as UTF-8", 1+bytes.Count(data[:i], []byte("\n")))
	}
	whole := string(data)
	text := strings.TrimLeft(whole, byteOrderMark)
	return content{Exists: true, Mark: whole[:len(whole)-len(text)], Text: text}, nil
}

// receipt remembers a file as it was before setup, and what setup left in it.
// It is stored with gob, which keeps bytes that are not UTF-8.
type receipt struct {
	Original content
	Written  [sha256.Size]byte
}

func receiptPath(stateDir, path string) string {
	return filepath.Join(stateDir, "setup", fmt.Sprintf("%x", sha256.Sum256([]byte(path))))
}

// loadReceipt gives the zero receipt for a file that setup has not changed on
// this machine. Undoing then goes by what the file itself holds.
func loadReceipt(path string) (r receipt) {
	if data, err := os.ReadFile(path); err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&r) != nil {
		return receipt{}
	}
	return r
}

func (c Change) apply() error {
	if c.receipt == nil {
		return errors.Join(write(c.File, c.after), os.RemoveAll(c.receiptPath))
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(c.receipt); err != nil {
		return err
	}
	if err := config.WritePrivate(c.receiptPath, data.Bytes()); err != nil {
		return err
	}
	return write(c.File, c.after)
}

// write replaces a file in one step. It keeps the file's mode, and writes
// through a link, as dotfile managers make them.
func write(file coding.File, c content) error {
	path := file.Path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if !c.Exists {
		return os.Remove(path)
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		if mode&0o200 == 0 {
			return errors.New("the file is read-only")
		}
	} else if file.Private {
		mode = 0o600
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := config.WritePrivate(path, []byte(c.Mark+c.Text)); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
