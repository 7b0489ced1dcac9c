package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/store/blob"
	"perch/shared/store/table"
)

const (
	originalPrefix = "SNAPSHOT#"
	// The sort keys of a snapshot's deletions begin with one of these.
	deletedItem = "item#"
	deletedBlob = "blob#"

	// inlineBytes lets a full write of originals stay within table.MaxWriteBytes.
	inlineBytes = 16 << 10
	partBytes   = 350 << 10
)

// original is an item as a snapshot has it. One with no version was absent.
type original struct {
	Item table.Item `json:"item"`
	// Parts holds the item's data, if that is large.
	Parts []table.Key `json:"parts,omitempty"`
	Size  int64       `json:"size,omitempty"`
}

// deletion names what a snapshot has, and a scan or a list may no longer meet.
type deletion struct {
	Key  table.Key `json:"key"`
	Size int64     `json:"size,omitempty"`
}

func originalKey(id string, key table.Key) table.Key {
	return table.Key{PK: originalPrefix + table.Hash(id, key.PK, key.SK), SK: "ORIGINAL"}
}

func deletionKey(id string, key table.Key) table.Key {
	prefix := deletedItem
	if key == blobKey(key.SK) {
		prefix = deletedBlob
	}
	return table.Key{PK: originalPrefix + id, SK: prefix + table.Hash(key.PK, key.SK)}
}

// blobKey lets a blob be saved as an item. No item has an empty partition key.
func blobKey(key string) table.Key { return table.Key{SK: key} }

// reader reads what is stored now, as Table.Get does.
type reader func(context.Context, ...table.Key) ([]table.Item, error)

func (s *Store) getBlobs(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	items := make([]table.Item, len(keys))
	for i, key := range keys {
		items[i].Key = key
		data, err := blob.Read(ctx, s.config.Blobs, key.SK)
		if errors.Is(err, blob.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		items[i].Version, items[i].Data = "present", data
	}
	return items, nil
}

func (s *Store) getOriginals(ctx context.Context, id string, keys []table.Key) ([]table.Item, error) {
	places := make([]table.Key, len(keys))
	for i, key := range keys {
		places[i] = originalKey(id, key)
	}
	return s.config.Table.Get(ctx, places...)
}

// save stores the originals that a snapshot lacks of what is about to change.
// An original is put only where there is none, so the first one stays: until it
// was stored, nobody could change the item.
func (s *Store) save(ctx context.Context, id string, changes []table.Op, read reader) error {
	saved, err := s.getOriginals(ctx, id, keysOf(changes))
	if err != nil {
		return err
	}
	originals := map[table.Key]original{}
	var unsaved []table.Key
	for i, change := range changes {
		if !saved[i].Exists() {
			unsaved = append(unsaved, change.Item.Key)
		} else if originals[change.Item.Key], err = table.Decode[original](saved[i]); err != nil {
			return err
		}
	}
	stored, err := read(ctx, unsaved...)
	if err != nil {
		return err
	}

	var ops []table.Op
	for _, it := range stored {
		if originals[it.Key], err = s.pack(ctx, it); err != nil {
			return err
		}
		ops = append(ops, table.Put(s.temporary(originalKey(id, it.Key)).With(originals[it.Key])))
	}
	for _, change := range changes {
		key := change.Item.Key
		if o := originals[key]; change.Action == table.ActionDelete && o.Item.Exists() {
			ops = append(ops, table.Overwrite(s.temporary(deletionKey(id, key)).With(deletion{Key: key, Size: o.Size})))
		}
	}
	for batch := range slices.Chunk(ops, table.MaxOps) {
		if err := s.config.Table.Write(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) temporary(key table.Key) table.Item {
	return table.Item{Key: key, Expires: s.now().Add(maxAge + time.Hour)}
}

// pack makes an original of an item, and stores its parts.
func (s *Store) pack(ctx context.Context, it table.Item) (original, error) {
	if s.config.Conceal != nil {
		concealed, err := s.config.Conceal(ctx, it)
		if err != nil {
			return original{}, fmt.Errorf("seal the original of %v: %w", it.Key, err)
		}
		it = concealed
	}
	o := original{Item: it, Size: int64(len(it.Data))}
	if len(it.Data) <= inlineBytes {
		return o, nil
	}
	o.Item.Data = nil
	for data := range slices.Chunk(it.Data, partBytes) {
		part := s.temporary(table.Key{PK: originalPrefix + rand.Text(), SK: "PART"})
		part.Data = data
		if err := s.config.Table.Write(ctx, table.Overwrite(part)); err != nil {
			return original{}, err
		}
		o.Parts = append(o.Parts, part.Key)
	}
	return o, nil
}

// unpack returns the item that a stored original holds.
func (s *Store) unpack(ctx context.Context, saved table.Item) (table.Item, error) {
	o, err := table.Decode[original](saved)
	if err != nil || len(o.Parts) == 0 {
		return o.Item, err
	}
	parts, err := s.config.Table.Get(ctx, o.Parts...)
	if err != nil {
		return table.Item{}, err
	}
	for _, part := range parts {
		o.Item.Data = append(o.Item.Data, part.Data...)
	}
	if int64(len(o.Item.Data)) != o.Size {
		return table.Item{}, fmt.Errorf("the original of %v has %d bytes of %d", o.Item.Key, len(o.Item.Data), o.Size)
	}
	return o.Item, nil
}
