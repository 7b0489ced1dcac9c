package blob

import (
	"context"
	"fmt"
)

// Erase deletes every blob whose key starts with prefix.
func Erase(ctx context.Context, s Store, prefix string) error {
	for info, err := range s.List(ctx, prefix) {
		if err == nil {
			err = s.Delete(ctx, info.Key)
		}
		if err != nil {
			return fmt.Errorf("erase %s: %w", prefix, err)
		}
	}
	return nil
}
