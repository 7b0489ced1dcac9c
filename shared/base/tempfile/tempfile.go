// Package tempfile makes temporary files that do not pile up when their
// process is killed. Only their owner can read them. A pattern has one "*",
// for the random part of the name.
package tempfile

import (
	"os"
	"path/filepath"
	"time"
)

// abandonedAfter is far longer than any temporary file goes unchanged while it is in use.
const abandonedAfter = time.Hour

// Create makes a file, and first removes those like it that were abandoned.
func Create(dir, pattern string) (*os.File, error) {
	Sweep(dir, pattern)
	return os.CreateTemp(dir, pattern)
}

// Unnamed makes a file that goes when it is closed, or its process ends.
// Windows keeps its name until Discard, or a later sweep.
func Unnamed(dir, pattern string) (*os.File, error) {
	file, err := Create(dir, pattern)
	if err == nil {
		_ = os.Remove(file.Name()) // Windows refuses
	}
	return file, err
}

// Discard closes a file and removes it, unless it has been renamed.
func Discard(file *os.File) {
	_ = file.Close() // nothing in it is wanted
	_ = os.Remove(file.Name())
}

// Sweep removes the files and folders of a pattern that were abandoned. What
// it cannot read or remove is left for the next sweep.
func Sweep(dir, pattern string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if matches, _ := filepath.Match(pattern, entry.Name()); !matches {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}
