package index

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/search/index/segment"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("index", kind.List{
	{Name: "index manifest", Blob: Manifests, Backup: kind.Rebuilt},
	{Name: "index file", Blob: files, Backup: kind.HostOnly, Retention: kind.Temporary},
})

const (
	// Manifests is the prefix of the blobs that name each index's files.
	// Deleting them has every index rebuilt.
	Manifests = "index/manifests/"
	files     = "index/files/"

	format = 1

	// keepFor is how long a file that is yet to be listed or a tombstone is safe from
	// clean-up. No write may take over half of it, so neither goes while a
	// writer that could need it lives.
	keepFor = time.Hour
)

// manifest names the files of the current snapshot, in no order.
type manifest struct {
	Format int `json:"format"`
	// Epoch changes whenever the index loses something, and Whole says that
	// its owner has filled it since.
	Epoch string         `json:"epoch"`
	Whole bool           `json:"whole"`
	Files []segment.Info `json:"files"`
}

type sealed struct {
	CRC32    uint32          `json:"crc32"`
	Snapshot json.RawMessage `json:"snapshot"`
}

func (m manifest) encode() []byte {
	body, _ := json.Marshal(m) // plain structs always encode
	data, _ := json.Marshal(sealed{CRC32: crc32.ChecksumIEEE(body), Snapshot: body})
	return data
}

func decodeManifest(data []byte) (m manifest, intact bool) {
	var s sealed
	if json.Unmarshal(data, &s) != nil || crc32.ChecksumIEEE(s.Snapshot) != s.CRC32 {
		return manifest{}, false
	}
	// A newer format may not decode in full, and must be refused, not replaced.
	if err := json.Unmarshal(s.Snapshot, &m); err != nil && m.Format <= format {
		return manifest{}, false
	}
	return m, true
}

func (m *manifest) lists(key string) bool {
	return slices.ContainsFunc(m.Files, func(f segment.Info) bool { return f.Key == key })
}

func (m *manifest) remove(key string) {
	m.Files = slices.DeleteFunc(m.Files, func(f segment.Info) bool { return f.Key == key })
}

func (ix *Index) manifestKey() string { return Manifests + ix.name + ".json" }

// filePrefix ends in a dot so that it covers no other index's files.
func (ix *Index) filePrefix() string { return files + ix.name + "/part." }

// newFileKey holds the time, by which clean-up tells an abandoned file from
// one that is about to be listed.
func (ix *Index) newFileKey() string {
	return ix.filePrefix() + table.Stamp(ix.store.now()) + "." + strings.ToLower(rand.Text()) + ".sqlite"
}

// Erase deletes the index and its files.
func (ix *Index) Erase(ctx context.Context) error {
	if err := ix.store.blobs.Delete(ctx, ix.manifestKey()); err != nil {
		return fmt.Errorf("erase index %s: %w", ix.name, err)
	}
	return blob.Erase(ctx, ix.store.blobs, ix.filePrefix())
}

// loadManifest returns blob.ErrNotModified if the tag known is current. A
// missing or damaged manifest reads as that of an empty index in need of repair.
func (ix *Index) loadManifest(ctx context.Context, known string) (manifest, string, error) {
	data, tag, err := ix.store.blobs.Load(ctx, ix.manifestKey(), known)
	if errors.Is(err, blob.ErrNotFound) {
		return manifest{}, "", nil
	}
	if err != nil {
		return manifest{}, "", fmt.Errorf("load index %s: %w", ix.name, err)
	}
	m, intact := decodeManifest(data)
	if !intact {
		ix.store.log.Warn("index manifest is damaged and will be rebuilt", "index", ix.name)
	}
	if m.Format > format {
		return manifest{}, "", fault.Unavailable("the search index has format %d and this Perch knows only format %d: upgrade Perch", m.Format, format)
	}
	return m, tag, nil
}

// commit changes the manifest. The change may run again after it took effect.
func (ix *Index) commit(ctx context.Context, change func(*manifest) error) error {
	ix.committing.Lock()
	defer ix.committing.Unlock()
	return table.Retry(ctx, func() error {
		m, tag, err := ix.loadManifest(ctx, "")
		if err != nil {
			return err
		}
		before := m.encode()
		if m.Format == 0 {
			m = manifest{Format: format, Epoch: rand.Text()}
		}
		if err := change(&m); err != nil {
			return err
		}
		if after := m.encode(); !bytes.Equal(after, before) {
			_, err = ix.store.blobs.Swap(ctx, ix.manifestKey(), tag, after)
		}
		if errors.Is(err, blob.ErrConflict) {
			return table.ErrConflict
		}
		return err
	})
}

// drop takes a lost file out of the snapshot, unless a merge has already.
func (ix *Index) drop(ctx context.Context, lost *segment.LostError) error {
	return ix.commit(ctx, func(m *manifest) error {
		if m.lists(lost.Key) {
			ix.store.log.Warn("index file is lost and will be rebuilt", "index", ix.name, "err", lost)
			m.remove(lost.Key)
			m.Epoch, m.Whole = rand.Text(), false
		}
		return nil
	})
}
