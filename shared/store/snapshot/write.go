package snapshot

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"

	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// Table returns the table for everyone but a restore.
func (s *Store) Table() table.Table { return writingTable{Table: s.config.Table, store: s} }

type writingTable struct {
	table.Table
	store *Store
}

func (w writingTable) Write(ctx context.Context, ops ...table.Op) error {
	if len(ops) == 0 {
		return nil
	}
	s := w.store
	current, err := s.recent(ctx)
	if err != nil {
		return err
	}
	if !s.fenced(current) && !current.Paused && len(current.Open) == 0 {
		return s.write(ctx, current, ops)
	}
	return s.retry(ctx, ops, func() error {
		current, err := s.recent(ctx)
		if err != nil {
			return err
		}
		return s.write(ctx, current, ops)
	})
}

func (s *Store) fenced(current *reading) bool {
	return s.config.Notice == 0 || slices.ContainsFunc(current.Open, func(o opened) bool { return !o.Taken })
}

// write makes one attempt, under one reading of the mode.
func (s *Store) write(ctx context.Context, current *reading, ops []table.Op) error {
	if current.Paused && slices.ContainsFunc(ops, s.replacedByRestore) {
		return ErrPaused
	}
	all := ops
	if s.fenced(current) {
		all = append(slices.Clip(ops), current.fence.Op(rand.N(modeCopies)))
	} else {
		// The write must be over before the notice of a newer mode is. The last
		// sixth is for a request that is still on its way when its sender gives up.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.config.Notice*5/6-s.now().Sub(current.at).Abs())
		defer cancel()
	}
	if len(current.Open) > 0 {
		changes := slices.DeleteFunc(slices.Clone(ops), func(op table.Op) bool { return op.Action == table.ActionCheck || !s.holds(op.Item.Key) })
		if err := s.saveForAll(ctx, current, changes, s.config.Table.Get); err != nil {
			return err
		}
	}
	return s.config.Table.Write(ctx, all...)
}

// holds reports whether snapshots hold the item at a key.
func (s *Store) holds(key table.Key) bool { return s.config.Kinds.Of(key).Backup == kind.Included }

// replacedByRestore leaves out the kinds that can outlive a restore, such as
// the keys with which it is done.
func (s *Store) replacedByRestore(op table.Op) bool {
	k := s.config.Kinds.Of(op.Item.Key)
	return op.Action != table.ActionCheck && k.Backup == kind.Included && k.Keep == nil
}

// saveForAll saves originals for each snapshot that is taken, and closes those
// that are idle. It may not just pass one over: its reader's clock may differ.
func (s *Store) saveForAll(ctx context.Context, current *reading, changes []table.Op, read reader) (err error) {
	for _, o := range current.Open {
		if s.now().Sub(o.ReadAt) > idleFor {
			err = s.Release(ctx, o.ID)
		} else if o.Taken {
			err = s.save(ctx, o.ID, changes, read)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Blobs returns the blob store for everyone but a restore.
func (s *Store) Blobs() blob.Store { return writingBlobs{Store: s.config.Blobs, store: s} }

type writingBlobs struct {
	blob.Store
	store *Store
}

func (w writingBlobs) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	if err := w.store.prepareBlob(ctx, table.ActionPut, key); err != nil {
		return err
	}
	return w.Store.Put(ctx, key, body)
}

func (w writingBlobs) Swap(ctx context.Context, key, was string, data []byte) (string, error) {
	if err := w.store.prepareBlob(ctx, table.ActionPut, key); err != nil {
		return "", err
	}
	return w.Store.Swap(ctx, key, was, data)
}

func (w writingBlobs) Delete(ctx context.Context, key string) error {
	if err := w.store.prepareBlob(ctx, table.ActionDelete, key); err != nil {
		return err
	}
	return w.Store.Delete(ctx, key)
}

// prepareBlob comes before a change to a blob. That has no fence, and needs
// none: if it began before a snapshot, then so did all that led to it.
func (s *Store) prepareBlob(ctx context.Context, action table.Action, key string) error {
	if s.config.Kinds.OfBlob(key).Backup != kind.Included {
		return nil
	}
	return table.Retry(ctx, func() error {
		current, err := s.read(ctx)
		if err != nil {
			return err
		}
		if current.Paused {
			return ErrPaused
		}
		return s.saveForAll(ctx, current, []table.Op{{Action: action, Item: table.Item{Key: blobKey(key)}}}, s.getBlobs)
	})
}
