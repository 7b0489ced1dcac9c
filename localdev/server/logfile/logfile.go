// Package logfile keeps a log of bounded size that several processes may write
// at once. When the file is full it becomes the one older file that is kept.
package logfile

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"perch/localdev/config"
)

const maxBytes = 4 << 20

// File is a log at this path, which only its owner can read.
type File string

// Write appends whole lines.
func (f File) Write(lines []byte) (int, error) {
	path := string(f)
	lock, err := config.Lock(path + ".lock")
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if info, err := os.Stat(path); err == nil && info.Size() >= maxBytes {
		if err := os.Rename(path, path+".1"); err != nil {
			return 0, err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(lines)
	return n, errors.Join(err, file.Close())
}

// Tail returns the last n lines that keep accepts, oldest first. A nil keep accepts all.
func (f File) Tail(n int, keep func(line string) bool) ([]string, error) {
	tail := []string{}
	for _, path := range []string{string(f), string(f) + ".1"} {
		if len(tail) >= n {
			break
		}
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, line := range slices.Backward(strings.Split(string(data), "\n")) {
			if len(tail) < n && line != "" && (keep == nil || keep(line)) {
				tail = append(tail, line)
			}
		}
	}
	slices.Reverse(tail)
	return tail, nil
}
