package snapshot

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/store/blob"
	"perch/shared/store/table"
)

// Position is how far a scan of a snapshot has come. It goes through the table,
// then through what was deleted meanwhile. The zero value is the start.
type Position struct {
	Cursor string `json:"cursor,omitempty"`
	// Deleted is set once the table has been read. Cursor is then the last deletion.
	Deleted bool `json:"deleted,omitempty"`
	Done    bool `json:"done,omitempty"`
}

// maxDeleted bounds a page of deleted items that are small.
const maxDeleted = 1000

// Scan returns the next items of a snapshot, which are right if Confirm then
// succeeds. An item that was deleted during the scan may come twice.
func (s *Store) Scan(ctx context.Context, id string, at Position) ([]table.Item, Position, error) {
	if at.Deleted {
		return s.scanDeleted(ctx, id, at.Cursor)
	}
	page, err := s.config.Table.Scan(ctx, at.Cursor)
	if err != nil {
		return nil, at, err
	}
	items, err := s.asTaken(ctx, id, slices.DeleteFunc(page.Items, func(it table.Item) bool { return !s.holds(it.Key) }))
	return items, Position{Cursor: page.Next, Deleted: page.Next == ""}, err
}

func (s *Store) scanDeleted(ctx context.Context, id, after string) ([]table.Item, Position, error) {
	next := Position{Deleted: true, Done: true}
	var items []table.Item
	var size int64
	for it, err := range table.All(ctx, s.config.Table, table.Query{PK: originalPrefix + id, Prefix: deletedItem, Min: after, Limit: maxDeleted}) {
		if err != nil {
			return nil, next, err
		}
		if it.SK == after {
			continue
		}
		deleted, err := table.Decode[deletion](it)
		if err != nil {
			return nil, next, err
		}
		items = append(items, table.Item{Key: deleted.Key})
		size += deleted.Size
		if size >= table.MaxPageBytes || len(items) == maxDeleted {
			next = Position{Cursor: it.SK, Deleted: true}
			break
		}
	}
	items, err := s.asTaken(ctx, id, items)
	return items, next, err
}

// DeletedBlobs returns the blobs of a snapshot that a list, made before this
// call, may have lacked.
func (s *Store) DeletedBlobs(ctx context.Context, id string) ([]blob.Info, error) {
	deleted, err := table.Records[deletion](ctx, s.config.Table, table.Query{PK: originalPrefix + id, Prefix: deletedBlob})
	infos := make([]blob.Info, len(deleted))
	for i, d := range deleted {
		infos[i] = blob.Info{Key: d.Key.SK, Size: d.Size}
	}
	return infos, err
}

// ReadBlob returns a blob of a snapshot, or blob.ErrNotFound. That is right if
// Confirm then succeeds.
func (s *Store) ReadBlob(ctx context.Context, id, key string) ([]byte, error) {
	items, err := s.getBlobs(ctx, blobKey(key))
	if err == nil {
		items, err = s.asTaken(ctx, id, items)
	}
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return nil, fmt.Errorf("%s: %w", key, blob.ErrNotFound)
	}
	return items[0].Data, nil
}

// asTaken turns items that have just been read into those of a snapshot.
func (s *Store) asTaken(ctx context.Context, id string, items []table.Item) ([]table.Item, error) {
	keys := make([]table.Key, len(items))
	for i, it := range items {
		keys[i] = it.Key
	}
	saved, err := s.getOriginals(ctx, id, keys)
	if err != nil {
		return nil, err
	}
	for i := range items {
		if !saved[i].Exists() {
			continue
		}
		if items[i], err = s.unpack(ctx, saved[i]); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(items, func(it table.Item) bool { return !it.Exists() }), nil
}
