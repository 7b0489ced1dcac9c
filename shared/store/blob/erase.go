package blob

import (
	"context"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"
)

const parallelDeletes = 16

// Erase deletes every blob whose key starts with prefix.
func Erase(ctx context.Context, s Store, prefix string) error {
	if err := DeleteAll(ctx, s, s.List(ctx, prefix, "")); err != nil {
		return fmt.Errorf("erase %s: %w", prefix, err)
	}
	return nil
}

// DeleteAll deletes the blobs of a list, several at a time, and stops at an error.
func DeleteAll(ctx context.Context, s Store, list iter.Seq2[Info, error]) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(parallelDeletes)
	for info, err := range list {
		deletes.Go(func() error {
			if err != nil {
				return err
			}
			return s.Delete(ctx, info.Key)
		})
		if ctx.Err() != nil {
			deletes.Go(ctx.Err)
			break
		}
	}
	return deletes.Wait()
}
