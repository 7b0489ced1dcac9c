// Package search finds lines in a workspace's files, in parallel but in a
// steady order, so that results can be paged. Which files there are to read is
// the workspace's business.
package search

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
)

const (
	filesPerBatch = 32
	maxWorkers    = 8
	maxSkipped    = 20
)

// Query is one page of a search.
type Query struct {
	workspace.Walk
	// Pattern is text to find in a line. When empty, each file is a match.
	Pattern    string
	Regex      bool
	IgnoreCase bool
	Limit      int
	Cursor     string
}

// Match is a line that matched, or a file when there is no pattern.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text,omitempty"`
	// Cut is set when Text is only the part of a long line around the match.
	Cut bool `json:"cut,omitempty"`
}

// Page is a run of matches, in the order of the walk.
type Page struct {
	Matches    []Match `json:"matches"`
	NextCursor string  `json:"next_cursor,omitempty"`
	// Skipped says why some files or folders could not be searched.
	Skipped      []string `json:"skipped,omitempty"`
	SkippedCount int      `json:"skipped_count,omitempty"`
}

// batch is some files of one folder, with a handle of its own on that folder.
type batch struct {
	workspace.Folder
	matches []Match
	skipped []error
	done    chan struct{}
}

// Run returns one page of matches.
func Run(ctx context.Context, w *workspace.Workspace, q Query) (Page, error) {
	pattern, err := compile(q.Pattern, q.Regex, q.IgnoreCase)
	if err != nil {
		return Page{}, err
	}
	fromLine := 0
	if q.Cursor != "" {
		line, path, _ := strings.Cut(q.Cursor, ":")
		if fromLine, err = strconv.Atoi(line); err != nil || path == "" {
			return Page{}, fault.Invalid("cursor", "cursor must be the next_cursor of an earlier page")
		}
		q.From = path
	}

	work, stop := context.WithCancel(ctx)
	defer stop()
	todo, ordered := make(chan *batch, 32), make(chan *batch, 64)
	var running sync.WaitGroup
	var walkErr error
	running.Go(func() {
		defer close(todo)
		defer close(ordered)
		walkErr = w.Walk(work, q.Walk, func(folder workspace.Folder) bool {
			for _, b := range batchesOf(folder) {
				ordered <- b
				b.reopen()
				todo <- b
			}
			return true
		})
	})
	for range min(runtime.GOMAXPROCS(0), maxWorkers) {
		running.Go(func() {
			s := newScanner(pattern)
			for b := range todo {
				b.search(work, s, q, fromLine)
			}
		})
	}

	page := Page{Matches: []Match{}}
	for b := range ordered {
		<-b.done
		if page.NextCursor == "" && !page.add(b, q.Limit) {
			stop()
		}
	}
	running.Wait()
	if page.NextCursor != "" {
		walkErr = nil
	}
	return page, fault.First(ctx.Err(), walkErr)
}

func batchesOf(folder workspace.Folder) (batches []*batch) {
	if folder.Err != nil {
		return []*batch{{skipped: []error{folder.Err}, done: make(chan struct{})}}
	}
	files := slices.DeleteFunc(folder.Entries, func(e fs.DirEntry) bool { return !e.Type().IsRegular() })
	for folder.Entries = range slices.Chunk(files, filesPerBatch) {
		batches = append(batches, &batch{Folder: folder, done: make(chan struct{})})
	}
	return batches
}

// reopen lets the batch outlive the walk's visit to its folder.
func (b *batch) reopen() {
	if b.Root == nil {
		return
	}
	var err error
	if b.Root, err = b.Root.OpenRoot("."); err != nil {
		b.skipped = append(b.skipped, fmt.Errorf("%s: %w", b.Path, err))
	}
}

func (b *batch) search(ctx context.Context, s *scanner, q Query, fromLine int) {
	defer close(b.done)
	if b.Root == nil {
		return
	}
	defer b.Root.Close()
	for _, entry := range b.Entries {
		if ctx.Err() != nil || len(b.matches) > q.Limit {
			return
		}
		if q.Pattern == "" {
			b.matches = append(b.matches, Match{Path: b.PathOf(entry.Name())})
			continue
		}
		file, err := b.Open(entry.Name())
		if err == nil {
			err = s.scan(ctx, file, func(m Match) bool {
				m.Path = b.PathOf(entry.Name())
				if m.Path != q.From || m.Line >= fromLine {
					b.matches = append(b.matches, m)
				}
				return len(b.matches) <= q.Limit
			})
			file.Close()
		}
		if err != nil {
			b.skipped = append(b.skipped, fmt.Errorf("%s: %w", b.PathOf(entry.Name()), err))
		}
	}
}

// add reports whether the page has room for more.
func (p *Page) add(b *batch, limit int) bool {
	for _, err := range b.skipped {
		p.SkippedCount++
		if len(p.Skipped) < maxSkipped {
			p.Skipped = append(p.Skipped, err.Error())
		}
	}
	for _, m := range b.matches {
		if len(p.Matches) == limit {
			p.NextCursor = fmt.Sprintf("%d:%s", m.Line, m.Path)
			return false
		}
		p.Matches = append(p.Matches, m)
	}
	return true
}
