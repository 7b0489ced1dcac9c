package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	v1 "perch/shared/api/v1"
)

// A spool is a folder of reports, one a line. Hooks append to openSegment;
// when it is full, or the sender wants it, it is sealed under the next number.
// Only the sender changes a sealed segment, but a hook drops the oldest one past maxSegments.
const (
	openSegment = "reports"
	sealedExt   = ".reports"
	segmentSize = 256 << 10
	maxSegments = 64
)

type spool struct{ dir string }

// spooled is one line of a spool.
type spooled struct {
	Session string    `json:"session"`
	Report  v1.Report `json:"report"`
}

func decodeLine(segment string, line []byte) (one spooled, err error) {
	if isFormat1(segment) {
		return decodeFormat1(line)
	}
	err = json.Unmarshal(line, &one)
	return one, err
}

// add appends lines, and returns how many old ones had to go. The caller holds the store's lock.
func (s spool) add(lines []byte) (dropped int, err error) {
	size, err := appendFile(filepath.Join(s.dir, openSegment), lines)
	if err != nil || size < segmentSize {
		return 0, err
	}
	sealed, err := s.seal()
	for ; err == nil && len(sealed) >= maxSegments; sealed = sealed[1:] {
		old, _ := readSegment(sealed[0]) // only to count them
		if err = os.Remove(sealed[0]); err == nil {
			dropped += len(old)
		}
	}
	return dropped, err
}

// sealed lists the sealed segments, oldest first.
func (s spool) sealed() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	var format1, paths []string
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		if isFormat1(path) {
			format1 = append(format1, path)
		} else if filepath.Ext(path) == sealedExt {
			paths = append(paths, path)
		}
	}
	return append(format1, paths...), err
}

// seal closes the open segment, if there is one, and lists the sealed ones. The caller holds the store's lock.
func (s spool) seal() ([]string, error) {
	sealed, err := s.sealed()
	if err != nil {
		return nil, err
	}
	last := 0
	if len(sealed) > 0 {
		last, _ = strconv.Atoi(strings.TrimSuffix(filepath.Base(sealed[len(sealed)-1]), sealedExt))
	}
	next := filepath.Join(s.dir, fmt.Sprintf("%012d%s", last+1, sealedExt))
	if err = os.Rename(filepath.Join(s.dir, openSegment), next); errors.Is(err, fs.ErrNotExist) {
		return sealed, nil
	}
	return append(sealed, next), err
}

// waiting reports whether any report is yet to be sent.
func (s spool) waiting() bool {
	_, err := os.Stat(filepath.Join(s.dir, openSegment))
	sealed, _ := s.sealed()
	return err == nil || len(sealed) > 0
}

func (s spool) removed() bool {
	_, err := os.Stat(s.dir)
	return errors.Is(err, fs.ErrNotExist)
}

func readSegment(path string) ([][]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.FieldsFunc(data, func(r rune) bool { return r == '\n' }), err
}

// count is how many reports are yet to be sent.
func (s spool) count() (n int) {
	sealed, _ := s.sealed()
	for _, path := range append(sealed, filepath.Join(s.dir, openSegment)) {
		lines, _ := readSegment(path) // one that has just gone holds none
		n += len(lines)
	}
	return n
}
