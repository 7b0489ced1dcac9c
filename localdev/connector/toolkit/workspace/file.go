package workspace

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"perch/localdev/config"
	"perch/shared/base/fault"
)

// MaxFileBytes bounds a file that is read or changed whole.
const MaxFileBytes = 16 << 20

// readFlags keep an open from waiting for ever on a named pipe.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

func tooLarge(name string, size int64) error {
	return fault.TooLarge("path", "%s is too large: it has %d bytes, and the limit is %d MiB. search_files reads files of any size", name, size, MaxFileBytes>>20)
}

// Read returns a text file.
func (w *Workspace) Read(path string) (Text, error) {
	p, err := w.locate(path, reading)
	if err != nil {
		return Text{}, err
	}
	defer p.root.Close()
	text, _, err := p.read()
	return text, err
}

// Open opens a regular file, and returns its absolute path with no links in it.
func (w *Workspace) Open(path string) (file *os.File, abs string, err error) {
	p, err := w.locate(path, reading)
	if err != nil {
		return nil, "", err
	}
	defer p.root.Close()
	file, _, err = p.open()
	return file, p.abs, err
}

func (p place) open() (*os.File, fs.FileInfo, error) {
	file, err := p.root.OpenFile(p.rel, readFlags, 0)
	if err != nil {
		return nil, nil, describe(p.name, err)
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		err = describe(p.name, err)
	case info.IsDir():
		err = fault.Invalid("path", "%s is a folder; list_files shows what it holds", p.name)
	case !info.Mode().IsRegular():
		err = fault.Invalid("path", "%s is not a regular file", p.name)
	default:
		return file, info, nil
	}
	_ = file.Close() // it was not read
	return nil, nil, err
}

func (p place) read() (Text, fs.FileInfo, error) {
	file, info, err := p.open()
	if err != nil {
		return Text{}, nil, err
	}
	defer file.Close()
	if info.Size() > MaxFileBytes {
		return Text{}, nil, tooLarge(p.name, info.Size())
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, MaxFileBytes+1)); err != nil {
		return Text{}, nil, describe(p.name, err)
	}
	if data.Len() > MaxFileBytes {
		return Text{}, nil, tooLarge(p.name, int64(data.Len()))
	}
	text, err := decode(p.name, data.Bytes())
	return text, info, err
}

// Change is what a write did.
type Change struct {
	Path    string `json:"path"`
	Created bool   `json:"created,omitempty"`
	Changed bool   `json:"changed"`
	Version string `json:"version"`
	Diff    string `json:"diff"`
	// DiffCut is set when Diff shows only the start of the change.
	DiffCut bool `json:"diff_cut,omitempty"`
}

// Write gives a file this content, creating it and its folders if need be.
func (w *Workspace) Write(path, version, content string) (Change, error) {
	return w.update(path, version, true, func(old Text) (string, error) {
		if old.encoding != nil {
			content = strings.TrimPrefix(content, "\ufeff")
		}
		if strings.Contains(old.Content, "\n") {
			return Unix(content), nil
		}
		return content, nil // the file has no line ends to keep
	})
}

// Update replaces a file's content, in one step, with what change makes of it.
// Unless version is "", the file must still have that version.
func (w *Workspace) Update(path, version string, change func(Text) (string, error)) (Change, error) {
	return w.update(path, version, false, change)
}

// lockEdits makes each read-change-write one step, among parallel calls and
// among the connectors of the user's other sessions.
func (w *Workspace) lockEdits() (io.Closer, error) {
	lock, err := config.Lock(filepath.Join(w.dirs.State, "edit.lock"))
	if err != nil {
		return nil, fmt.Errorf("wait for other edits: %w", err)
	}
	return lock, nil
}

func (w *Workspace) update(path, version string, create bool, change func(Text) (string, error)) (Change, error) {
	lock, err := w.lockEdits()
	if err != nil {
		return Change{}, err
	}
	defer lock.Close()
	p, err := w.locate(path, writing)
	if err != nil {
		return Change{}, err
	}
	defer p.root.Close()
	old, info, err := p.read()
	created := create && version == "" && fault.Is(err, fault.KindNotFound)
	switch {
	case created:
	case err != nil:
		return Change{}, err
	case version != "" && version != old.Version:
		return Change{}, fault.Conflict("%s has changed since version %s, so nothing was written. Read it again", p.name, version)
	case info.Mode().Perm()&0o200 == 0:
		return Change{}, fault.Forbidden("%s is marked read-only", p.name)
	}
	content, err := change(old)
	if err != nil {
		return Change{}, err
	}
	if !created && content == old.Content {
		return Change{Path: p.name, Version: old.Version}, nil
	}
	if len(content) > MaxFileBytes {
		return Change{}, tooLarge("the result", int64(len(content)))
	}
	if strings.ContainsRune(content, 0) {
		return Change{}, fault.Invalid("content", "The text holds a NUL character, which would make %s a binary file", p.name)
	}
	data, err := old.encode(content)
	if err == nil && len(data) > MaxFileBytes {
		err = tooLarge("the result", int64(len(data)))
	}
	if err == nil {
		err = p.replace(data, info)
	}
	if err != nil {
		return Change{}, describe(p.name, err)
	}
	c := Change{Path: p.name, Created: created, Changed: true, Version: versionOf(data)}
	c.Diff, c.DiffCut = unified(p.name, old.Content, content)
	return c, nil
}

// replace writes beside the file and renames, so that no reader and no crash
// sees half of it. old is nil for a new file.
func (p place) replace(data []byte, old fs.FileInfo) error {
	dir := filepath.Dir(p.rel)
	if err := p.root.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	temp := filepath.Join(dir, ".perch-"+rand.Text())
	file, err := p.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer p.root.Remove(temp) //nolint:errcheck // gone already once it is renamed
	_, err = file.Write(data)
	if err == nil && old != nil {
		keepOwner(file, old)
		err = file.Chmod(old.Mode()) // the umask narrowed it
	}
	if err := fault.First(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	now, err := p.root.Stat(p.rel)
	if old == nil && !errors.Is(err, fs.ErrNotExist) || old != nil && (err != nil || !now.ModTime().Equal(old.ModTime()) || now.Size() != old.Size()) {
		return fault.Conflict("Another program changed %s during the write, so nothing was written. Read it again", p.name)
	}
	return p.root.Rename(temp, p.rel)
}
