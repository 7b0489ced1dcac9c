package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"perch/shared/store/migrate"
	"perch/shared/store/table/sqlite"
)

// upkeepTicks is how many ticks pass between two rounds of upkeep.
const upkeepTicks = 10

// startUpkeep does for the file what DynamoDB does for itself: it deletes what
// has expired, and frees the space. stop ends it, and waits.
func startUpkeep(records *sqlite.Table, tick time.Duration, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(min(upkeepTicks*tick, time.Minute))
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case now := <-ticker.C:
				if err := upkeep(ctx, records, now); err != nil && ctx.Err() == nil {
					log.Warn("upkeep of the database failed", "err", err)
				}
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func upkeep(ctx context.Context, records *sqlite.Table, now time.Time) error {
	// Before this step, history may have the expiry of a shorter retention.
	migrated, err := migrate.Done(ctx, records, migrate.HistoryExpiry)
	if err != nil || !migrated {
		return err
	}
	if err := records.Expire(ctx, now); err != nil {
		return err
	}
	return records.Shrink(ctx)
}
