package table

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	maxAttempts = 100
	maxPause    = 100 * time.Millisecond
)

// Retry runs a read, decide and write step until it ends in something other
// than ErrConflict, with a growing random pause so that rivals drift apart. A
// step that keeps losing ends in ErrThrottled.
func Retry(ctx context.Context, step func() error) error {
	pause := 500 * time.Microsecond
	for range maxAttempts {
		if err := step(); !errors.Is(err, ErrConflict) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(pause)):
		}
		pause = min(2*pause, maxPause)
	}
	return fmt.Errorf("%d conflicts running: %w", maxAttempts, ErrThrottled)
}
