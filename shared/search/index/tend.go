package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/search/embed"
	"perch/shared/search/index/segment"
	"perch/shared/store/blob"
	"perch/shared/store/table"
)

const (
	// Tend merges a snapshot of more than tidyFiles. At maxFiles it has fallen
	// behind, and a writer merges up to smallBytes itself.
	tidyFiles  = 12
	maxFiles   = 32
	smallBytes = 4 << 20

	// purgeAfter is when the text of a deleted document has to leave the files.
	purgeAfter = 24 * time.Hour
	sweepEvery = 10 * time.Minute

	// One step embeds for about stepTime, and at most about stepChunks.
	stepTime   = 4 * time.Second
	stepChunks = 4096
	// downloadPause is the step that only waits for the model's file.
	downloadPause = 500 * time.Millisecond
)

// Tend does one step of upkeep, which takes seconds, and reports whether there
// was any to do: it merges files, embeds chunks, deletes what is no longer
// listed, or waits for a model that is being downloaded. Indexes whose names
// start with first come before the others. One that fails holds up no other.
func (s *Store) Tend(ctx context.Context, first string) (worked bool, err error) {
	var urgent, others []*Index
	for info, err := range s.blobs.List(ctx, Manifests, "") {
		if err != nil {
			return false, fmt.Errorf("list indexes: %w", err)
		}
		if name := strings.TrimSuffix(strings.TrimPrefix(info.Key, Manifests), ".json"); strings.HasPrefix(name, first) {
			urgent = append(urgent, s.Index(name))
		} else {
			others = append(others, s.Index(name))
		}
	}
	downloading := false
	s.throttled.Store(false)
	for _, group := range [][]*Index{urgent, others} {
		for _, ix := range group {
			var did bool
			failure := fault.Catch(func() (err error) {
				did, err = ix.tend(ctx)
				return err
			})
			downloading = downloading || errors.Is(failure, embed.ErrDownloading)
			if errors.Is(failure, embed.ErrThrottled) {
				s.throttled.Store(true)
			}
			worked = worked || did
			if failure != nil && !waiting(failure) {
				err = errors.Join(err, fmt.Errorf("tend index %s: %w", ix.name, failure))
			}
		}
		if worked {
			return true, err
		}
	}
	if downloading {
		select {
		case <-time.After(downloadPause):
		case <-ctx.Done():
			return false, err
		}
	}
	return downloading, err
}

// Throttled reports whether the latest Tend left chunks because the model's service was over its quota.
func (s *Store) Throttled() bool { return s.throttled.Load() }

func (ix *Index) tend(ctx context.Context) (worked bool, err error) {
	ix.tending.Lock()
	defer ix.tending.Unlock()
	if now := ix.store.now(); now.Sub(ix.sweptAt) > sweepEvery {
		if err := ix.sweep(ctx); err != nil {
			return false, err
		}
		ix.sweptAt, ix.tendedTag = now, ""
	}
	_, tag, err := ix.loadManifest(ctx, ix.tendedTag)
	if errors.Is(err, blob.ErrNotModified) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	merged, err := ix.merge(ctx, (*snapshot).untidyParts)
	if err != nil {
		return false, err
	}
	embedded, err := ix.embedSome(ctx)
	worked = merged || embedded
	if !worked && err == nil {
		ix.tendedTag = tag
	}
	return worked, err
}

// embedSome writes some documents again, at the same version, with more vectors.
func (ix *Index) embedSome(ctx context.Context) (worked bool, err error) {
	err = ix.read(ctx, func(s *snapshot) error {
		var records []segment.Record
		var failure error
		end, total := time.Now().Add(stepTime), 0
		for group := range s.unembedded() {
			start := len(records)
			for _, r := range group {
				record, err := r.part.Record(ctx, r.Head, s.model)
				if err != nil {
					return err
				}
				records = append(records, record)
			}
			var done, left int
			done, left, failure = ix.store.embed(ctx, records[start:], stepTime)
			if done == 0 {
				records = records[:start]
			}
			total += done
			if left > 0 || total >= stepChunks || time.Now().After(end) {
				break
			}
		}
		if len(records) == 0 {
			return failure
		}
		err := ix.publish(ctx, s, inOrder(records), s.sameEpoch)
		worked = err == nil
		return cmp.Or(err, failure)
	})
	return worked, err
}

// unembedded yields the documents that want vectors, in groups that want a few
// batches, so that little is read before a missing model is noticed.
func (s *snapshot) unembedded() iter.Seq[[]ref] {
	return func(yield func([]ref) bool) {
		var group []ref
		wanted := 0
		for _, r := range s.view().live {
			if n := s.pending(r); n > 0 {
				group, wanted = append(group, r), wanted+n
			}
			if wanted >= 32 {
				if !yield(group) {
					return
				}
				group, wanted = nil, 0
			}
		}
		if group != nil {
			yield(group)
		}
	}
}

// sameEpoch refuses to copy records across a loss, which may have taken the
// tombstone that outdid one of them.
func (s *snapshot) sameEpoch(m *manifest) error {
	if m.Epoch != s.Epoch {
		return errStale
	}
	return nil
}

// untidyParts picks all the parts if much is replaced or a deletion is old.
// Else, if there are too many, it picks the small ones, up to the last that is
// not twice the size of all before it. Sizes then grow geometrically, and a
// document is copied only a few times in its life.
func (s *snapshot) untidyParts() []*part {
	v := s.view()
	wasted := len(v.lengths) - v.chunks
	if wasted > 256 && wasted > v.chunks/2 || v.deleted != 0 && s.taken.Sub(time.Unix(v.deleted, 0)) > purgeAfter {
		return s.parts
	}
	if len(s.parts) <= tidyFiles {
		return nil
	}
	count, before := 2, int64(0)
	for i, p := range s.parts {
		if p.Size < 2*before {
			count = i + 1
		}
		before += p.Size
	}
	return s.parts[:count]
}

// smallParts picks what a writer can merge in a time that does not grow with the index.
func (s *snapshot) smallParts() []*part {
	count := 0
	for size := int64(0); count < len(s.parts) && size+s.parts[count].Size <= smallBytes; count++ {
		if count > 1 && s.parts[count].Size > size {
			break
		}
		size += s.parts[count].Size
	}
	if count < 2 || len(s.parts) <= maxFiles {
		return nil
	}
	return s.parts[:count]
}

// merge replaces the parts that pick chooses with one, and deletes their files.
func (ix *Index) merge(ctx context.Context, pick func(*snapshot) []*part) (merged bool, err error) {
	if !ix.merging.TryLock() {
		return false, nil
	}
	defer ix.merging.Unlock()
	err = ix.read(ctx, func(s *snapshot) error {
		parts := pick(s)
		if len(parts) == 0 {
			return nil
		}
		// With embedding off, vectors are kept for when it is on again.
		s.model = cmp.Or(s.model, parts[len(parts)-1].Model)
		var records segment.Records
		var keys []string
		for _, p := range parts {
			records.Chunks, keys = records.Chunks+len(p.Lengths), append(keys, p.Key)
		}
		records.All = func(yield func(segment.Record, error) bool) {
			for _, r := range s.newest(parts) {
				// A tombstone must stay while another file may hold what it deletes.
				if !r.live() && len(parts) == len(s.parts) && s.taken.Sub(time.Unix(r.Deleted, 0)) > keepFor {
					continue
				}
				record, err := r.part.Record(ctx, r.Head, s.model)
				if !yield(record, cmp.Or(err, ctx.Err())) {
					return
				}
			}
		}
		err := ix.publish(ctx, s, records, func(m *manifest) error {
			if slices.ContainsFunc(parts, func(p *part) bool { return !m.lists(p.Key) }) {
				return errStale
			}
			for _, p := range parts {
				m.remove(p.Key)
			}
			return nil
		})
		if err != nil {
			return err
		}
		merged = true
		ix.discard(ctx, keys...)
		return nil
	})
	return merged, err
}

// sweep deletes the files that a failure has left behind: those that are not
// listed, and are too old ever to be.
func (ix *Index) sweep(ctx context.Context) error {
	oldest := ix.filePrefix() + table.Stamp(ix.store.now().Add(-keepFor))
	m, _, err := ix.loadManifest(ctx, "")
	if err != nil {
		return err
	}
	for info, err := range ix.store.blobs.List(ctx, ix.filePrefix(), "") {
		if err == nil && info.Key < oldest && !m.lists(info.Key) {
			err = ix.store.blobs.Delete(ctx, info.Key)
		}
		if err != nil {
			return fmt.Errorf("delete old files: %w", err)
		}
	}
	return nil
}
