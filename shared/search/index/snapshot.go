package index

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/base/fault"
	"perch/shared/search/index/segment"
	"perch/shared/store/blob"
)

// maxAttempts lets a reader lose each file of a snapshot in turn.
const maxAttempts = 2 * maxFiles

var (
	errBusy = fault.Unavailable("the search index keeps changing; try again shortly")
	// errStale means that a write must start again from a newer snapshot.
	errStale = errors.New("stale snapshot")
)

// snapshot is an index at one moment.
type snapshot struct {
	manifest
	tag   string
	model string
	// taken is when the manifest was known to be current.
	taken time.Time
	// parts is sorted by size, smallest first.
	parts []*part
	view  func() *view
}

// part is a file's place in a snapshot.
type part struct {
	*segment.File
	*segment.Contents
	// base plus a chunk's number in the file is its number in the snapshot.
	base int
}

// ref is one version of a document, or zero for none.
type ref struct {
	*segment.Head
	part *part
}

func (r ref) live() bool { return r.Head != nil && r.Deleted == 0 }

// opened is what an Index keeps between calls.
type opened struct {
	manifest
	tag   string
	files []*segment.File
	// ready is nil until the files' contents have been read.
	ready *snapshot
}

// manifest returns the current manifest, and reads none of its files.
func (ix *Index) manifest(ctx context.Context) (manifest, error) {
	ix.loading.Lock()
	defer ix.loading.Unlock()
	err := ix.refresh(ctx)
	return ix.last.manifest, err
}

// refresh costs one conditional read. The caller holds loading.
func (ix *Index) refresh(ctx context.Context) error {
	m, tag, err := ix.loadManifest(ctx, ix.last.tag)
	if errors.Is(err, blob.ErrNotModified) {
		return nil
	} else if err != nil {
		return err
	}
	next := opened{manifest: m, tag: tag}
	for _, f := range ix.last.files {
		if m.lists(f.Key) {
			next.files = append(next.files, f)
		} else {
			f.Close()
		}
	}
	for _, info := range m.Files {
		if !ix.last.lists(info.Key) {
			next.files = append(next.files, segment.Open(ix.store.blobs, info))
		}
	}
	slices.SortFunc(next.files, func(a, b *segment.File) int { return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Key, b.Key)) })
	ix.last = next
	return nil
}

func (ix *Index) release() {
	ix.loading.Lock()
	defer ix.loading.Unlock()
	for _, f := range ix.last.files {
		f.Close()
	}
	ix.last = opened{}
}

// snapshot returns the index as it is now.
func (ix *Index) snapshot(ctx context.Context) (*snapshot, error) {
	defer ix.store.open.Add(ix, struct{}{}) // after the unlock: it may release another index
	ix.loading.Lock()
	defer ix.loading.Unlock()
	taken := ix.store.now()
	if err := ix.refresh(ctx); err != nil {
		return nil, err
	}
	if ix.last.ready == nil {
		s := &snapshot{manifest: ix.last.manifest, tag: ix.last.tag, model: ix.store.embedder.ID()}
		for _, f := range ix.last.files {
			s.parts = append(s.parts, &part{File: f})
		}
		err := s.each(func(_ int, p *part) (err error) {
			p.Contents, err = p.File.Contents(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		for i := 1; i < len(s.parts); i++ {
			s.parts[i].base = s.parts[i-1].base + len(s.parts[i-1].Lengths)
		}
		s.view = sync.OnceValue(s.survey)
		ix.last.ready = s
	}
	s := *ix.last.ready
	s.taken = taken
	return &s, nil
}

// each visits the parts at once, for work that may wait on the blob store.
func (s *snapshot) each(visit func(i int, p *part) error) error {
	var visits errgroup.Group
	for i, p := range s.parts {
		visits.Go(func() error { return visit(i, p) })
	}
	return visits.Wait()
}

// read calls use with the current snapshot, and again with a newer one if a
// file turns out to be replaced or lost.
func (ix *Index) read(ctx context.Context, use func(*snapshot) error) error {
	for range maxAttempts {
		s, err := ix.snapshot(ctx)
		if err == nil {
			err = use(s)
		}
		if lost, ok := errors.AsType[*segment.LostError](err); ok {
			if err := ix.drop(ctx, lost); err != nil {
				return err
			}
		} else if !errors.Is(err, segment.ErrClosed) && !errors.Is(err, errStale) {
			return err
		}
	}
	return errBusy
}

// pending counts the chunks of a document that want a vector.
func (s *snapshot) pending(r ref) int {
	switch s.model {
	case "":
		return 0
	case r.part.Model:
		return r.Count - r.Embedded
	default:
		return r.Count
	}
}

func (s *snapshot) entry(r ref) Entry {
	return Entry{ID: r.ID, Kind: r.Kind, Version: r.Version, Chunks: r.Count, Pending: s.pending(r)}
}

// newer picks between two records of one document. They can share a version,
// since a document is written again as its vectors arrive.
func (s *snapshot) newer(a, b ref) ref {
	if a.Head == nil || cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Deleted, b.Deleted),
		cmp.Compare(s.pending(b), s.pending(a)), cmp.Compare(a.Embedded, b.Embedded)) < 0 {
		return b
	}
	return a
}

// find returns the newest record of a document, which may be a tombstone.
func (s *snapshot) find(id string) (found ref) {
	for _, p := range s.parts {
		if head := p.Find(id); head != nil {
			found = s.newer(found, ref{head, p})
		}
	}
	return found
}

// newest returns the newest record that some parts hold of each document, by ID.
func (s *snapshot) newest(parts []*part) (all []ref) {
	for _, p := range parts {
		merged := make([]ref, 0, len(all)+len(p.Heads))
		for i := range p.Heads {
			next := ref{&p.Heads[i], p}
			for ; len(all) > 0 && all[0].ID <= next.ID; all = all[1:] {
				if all[0].ID == next.ID {
					next = s.newer(all[0], next)
				} else {
					merged = append(merged, all[0])
				}
			}
			merged = append(merged, next)
		}
		all = append(merged, all...)
	}
	return all
}

// view is what takes a pass over all documents to learn. A write never needs it.
type view struct {
	live []ref
	// lengths has each chunk of the snapshot, and is -1 for one that is replaced.
	lengths []int32
	// chunks, terms and pending count only what is live.
	chunks, terms, pending int
	// deleted is when the oldest tombstone was written, in Unix seconds.
	deleted int64
}

func (s *snapshot) survey() *view {
	v, all := &view{}, 0
	for _, p := range s.parts {
		all += len(p.Lengths)
	}
	v.lengths = slices.Repeat([]int32{-1}, all)
	newest := s.newest(s.parts)
	v.live = newest[:0]
	for _, r := range newest {
		if !r.live() {
			v.deleted = min(cmp.Or(v.deleted, r.Deleted), r.Deleted)
			continue
		}
		v.live = append(v.live, r)
		v.chunks += r.Count
		v.pending += s.pending(r)
		for n := r.First; n < r.First+r.Count; n++ {
			v.lengths[r.part.base+n] = int32(r.part.Lengths[n])
			v.terms += int(r.part.Lengths[n])
		}
	}
	return v
}
