// Package index searches documents by keyword and by meaning, from snapshots
// kept in a blob store. A snapshot is a few immutable files, named by a
// manifest that writers replace conditionally, so any number of instances can
// read and write at once.
//
// An index is a cache. Its owner keeps the truth, decides how a document is cut
// into chunks, and fills the index again through Repair if a file is lost.
package index

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/search/embed"
	"perch/shared/search/index/segment"
	"perch/shared/store/blob"
)

// Chunk is the unit that a search finds.
type Chunk = segment.Chunk

// Doc is the unit that a write replaces.
type Doc struct {
	ID string
	// Kind is for filters.
	Kind string
	// Version must rise whenever the content changes. The highest wins, in
	// whatever order writes arrive, and a deletion wins a tie.
	Version int64
	Deleted bool
	Chunks  []Chunk
}

// Entry describes a document without reading it.
type Entry struct {
	ID, Kind string
	Version  int64
	// Pending of its Chunks have no vector from the present model.
	Chunks, Pending int
}

// maxOpen is how many indexes keep their files cached at once.
const maxOpen = 12

// Store holds all the indexes of one Perch.
type Store struct {
	blobs    blob.Store
	embedder embed.Embedder
	now      func() time.Time
	log      *slog.Logger

	// scale is the embedder's, and nil until it is known.
	scale   atomic.Pointer[embed.Scale]
	indexes sync.Map // of name to *Index
	open    *lru.Cache[*Index, struct{}]
	// throttled is whether the latest Tend met embed.ErrThrottled.
	throttled atomic.Bool
}

// New returns the indexes in a blob store. It reads nothing yet.
func New(blobs blob.Store, embedder embed.Embedder, now func() time.Time, log *slog.Logger) *Store {
	open, _ := lru.NewWithEvict(maxOpen, func(ix *Index, _ struct{}) { ix.release() }) // fails only for a size below 1
	s := &Store{blobs: blobs, embedder: embedder, now: now, log: log, open: open}
	if embedder.ID() == embed.BuiltinID {
		s.scale.Store(&embed.BuiltinScale)
	}
	return s
}

// Close frees the cached files.
func (s *Store) Close() { s.open.Purge() }

// Index returns the index of a name, which must be valid as a blob key. One
// that was never written is empty.
func (s *Store) Index(name string) *Index {
	ix, _ := s.indexes.LoadOrStore(name, &Index{store: s, name: name})
	return ix.(*Index)
}

// Index is one searchable collection. It is safe for concurrent use.
type Index struct {
	store *Store
	name  string

	// loading guards last, and keeps an older manifest from replacing a newer.
	loading sync.Mutex
	last    opened
	// committing and merging spare this process from racing with itself.
	committing, merging sync.Mutex
	// tending guards the rest, which lets Tend skip an unchanged index without opening it.
	tending   sync.Mutex
	tendedTag string
	sweptAt   time.Time
}

// Get returns the newest version of a document.
func (ix *Index) Get(ctx context.Context, id string) (doc Doc, found bool, err error) {
	err = ix.read(ctx, func(s *snapshot) (err error) {
		ref := s.find(id)
		found = ref.live()
		if found {
			doc = Doc{ID: ref.ID, Kind: ref.Kind, Version: ref.Version}
			doc.Chunks, err = ref.part.Chunks(ctx, ref.First, ref.Count)
		}
		return err
	})
	return doc, found, err
}

// Entries lists the documents by ID.
func (ix *Index) Entries(ctx context.Context) (entries []Entry, err error) {
	err = ix.read(ctx, func(s *snapshot) error {
		live := s.view().live
		entries = make([]Entry, len(live))
		for i, ref := range live {
			entries[i] = s.entry(ref)
		}
		return nil
	})
	return entries, err
}

// Describe returns the entries of some documents, in order. A missing one is zero.
func (ix *Index) Describe(ctx context.Context, ids ...string) (entries []Entry, err error) {
	err = ix.read(ctx, func(s *snapshot) error {
		entries = make([]Entry, len(ids))
		for i, id := range ids {
			if ref := s.find(id); ref.live() {
				entries[i] = s.entry(ref)
			}
		}
		return nil
	})
	return entries, err
}

// Pending counts the chunks that have no vector from the present model. It is
// zero when embedding is off.
func (ix *Index) Pending(ctx context.Context) (pending int, err error) {
	err = ix.read(ctx, func(s *snapshot) error {
		pending = s.view().pending
		return nil
	})
	return pending, err
}

// Repair calls fill if the index may lack something: it is new, or has lost a
// file. Fill must bring it in line with the truth, deletions included. Until a
// fill has returned nil, results are marked Partial.
func (ix *Index) Repair(ctx context.Context, fill func(context.Context) error) error {
	for range maxAttempts {
		m, err := ix.manifest(ctx)
		if err != nil || m.Whole {
			return err
		}
		var epoch string
		if err := ix.commit(ctx, func(m *manifest) error { epoch = m.Epoch; return nil }); err != nil {
			return err
		}
		if err := fill(ctx); err != nil {
			return err
		}
		if err := ix.commit(ctx, func(m *manifest) error { m.Whole = m.Whole || m.Epoch == epoch; return nil }); err != nil {
			return err
		}
	}
	return errBusy
}
