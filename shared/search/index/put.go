package index

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/search/embed"
	"perch/shared/search/index/segment"
)

// Put publishes documents, all or none, as one new file. When it returns, every
// instance finds them by keyword. It skips a version that is already outdone.
//
// A chunk that the previous version had keeps its vector. Put embeds others
// for about embedFor, and returns how many it left for Store.Tend.
func (ix *Index) Put(ctx context.Context, docs []Doc, embedFor time.Duration) (pending int, err error) {
	crowded := false
	err = ix.read(ctx, func(s *snapshot) error {
		records, err := s.changes(ctx, docs)
		pending = 0
		if err != nil || len(records) == 0 {
			return err
		}
		if s.model != "" {
			// Tend meets the same failure, and reports it.
			_, pending, _ = ix.store.embed(ctx, records, embedFor)
		}
		crowded = len(s.parts) >= maxFiles
		return ix.publish(ctx, s, inOrder(records), func(*manifest) error { return nil })
	})
	if err == nil && crowded {
		if _, err := ix.merge(ctx, (*snapshot).smallParts); err != nil {
			ix.store.log.Warn("index files were not merged", "index", ix.name, "err", err)
		}
	}
	return pending, err
}

// changes returns the records that docs add to the snapshot, sorted by ID.
func (s *snapshot) changes(ctx context.Context, docs []Doc) (records []segment.Record, err error) {
	docs = slices.Clone(docs)
	slices.Reverse(docs) // so that the last of equals wins
	slices.SortStableFunc(docs, func(a, b Doc) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(b.Version, a.Version)) })
	for _, doc := range slices.CompactFunc(docs, func(a, b Doc) bool { return a.ID == b.ID }) {
		old := s.find(doc.ID)
		if old.Head != nil && (old.Version > doc.Version || old.Version == doc.Version && (!doc.Deleted || !old.live())) {
			continue
		}
		record := segment.Record{ID: doc.ID, Kind: doc.Kind, Version: doc.Version}
		if doc.Deleted {
			record.Deleted = s.taken
		} else {
			record.Chunks = doc.Chunks
			if record.Vectors, err = s.reuse(ctx, old, doc.Chunks); err != nil {
				return nil, err
			}
		}
		records = append(records, record)
	}
	return records, nil
}

// reuse returns the vectors that an older version has for these chunks.
func (s *snapshot) reuse(ctx context.Context, old ref, chunks []Chunk) ([]segment.Vector, error) {
	vectors := make([]segment.Vector, len(chunks))
	if !old.live() || old.Embedded == 0 {
		return vectors, nil
	}
	was, err := old.part.Record(ctx, old.Head, s.model)
	if err != nil {
		return nil, err
	}
	known := make(map[string]segment.Vector, len(was.Chunks))
	for i, c := range was.Chunks {
		if was.Vectors[i] != nil {
			known[meaning(c)] = was.Vectors[i]
		}
	}
	for i, c := range chunks {
		vectors[i] = known[meaning(c)]
	}
	return vectors, nil
}

// meaning is the text of a chunk that the model reads.
func meaning(c Chunk) string {
	if c.Title == "" {
		return c.Text
	}
	return c.Title + "\n" + c.Text
}

// batchBytes is under a second's work for the built-in model on one core.
const batchBytes = 6 << 10

// embed fills in the vectors that records lack, in order, until the time is up
// or the model fails. It leaves half of ctx's time for storing them.
func (s *Store) embed(ctx context.Context, records []segment.Record, limit time.Duration) (done, left int, err error) {
	var texts []string
	var slots []*segment.Vector
	for _, r := range records {
		for i, c := range r.Chunks {
			if r.Vectors[i] == nil {
				texts, slots = append(texts, meaning(c)), append(slots, &r.Vectors[i])
			}
		}
	}
	// A batch under way may overrun the limit, so that a slow model gets somewhere.
	grace := 4 * limit
	if deadline, ok := ctx.Deadline(); ok {
		grace = min(grace, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for start := time.Now(); done < len(texts) && time.Since(start) < min(limit, grace/2); {
		end := done
		for size := 0; end < len(texts) && size < batchBytes; end++ {
			size += len(texts[end])
		}
		vectors, err := s.embedder.Embed(ctx, texts[done:end])
		if err != nil {
			return done, len(texts) - done, err
		}
		for _, v := range vectors {
			*slots[done] = segment.Quantize(v)
			done++
		}
	}
	return done, len(texts) - done, nil
}

// waiting reports whether an embedder's error means only that there is no model.
func waiting(err error) bool {
	return errors.Is(err, embed.ErrNotReady) || errors.Is(err, embed.ErrOff)
}

func inOrder(records []segment.Record) segment.Records {
	chunks := 0
	for _, r := range records {
		chunks += len(r.Chunks)
	}
	return segment.Records{Chunks: chunks, All: func(yield func(segment.Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}}
}

// publish stores records that were derived from s, and lists their file in the
// manifest together with another change, which may refuse.
func (ix *Index) publish(ctx context.Context, s *snapshot, records segment.Records, change func(*manifest) error) error {
	info, err := segment.Write(ctx, ix.store.blobs, ix.newFileKey(), s.model, records)
	if err != nil {
		return err
	}
	err = ix.commit(ctx, func(m *manifest) error {
		if m.lists(info.Key) {
			return nil
		}
		if ix.store.now().Sub(s.taken) > keepFor/2 {
			return errLate
		}
		m.Files = append(m.Files, info)
		return change(m)
	})
	if errors.Is(err, errStale) || errors.Is(err, errLate) { // after any other error it may be listed
		ix.discard(ctx, info.Key)
	}
	return err
}

var errLate = errors.New("a write to the search index took too long to be safe")

// parallelDeletes keeps a writer's merge from waiting on each file in turn.
const parallelDeletes = 12

// discard deletes files that the manifest has dropped or refused. A reader that
// still wants one starts again from the current manifest. What fails is left to sweep.
func (ix *Index) discard(ctx context.Context, keys ...string) {
	var deletes errgroup.Group
	deletes.SetLimit(parallelDeletes)
	for _, key := range keys {
		deletes.Go(func() error { return ix.store.blobs.Delete(ctx, key) })
	}
	if err := deletes.Wait(); err != nil {
		ix.store.log.Warn("replaced index files were not deleted", "index", ix.name, "err", err)
	}
}
