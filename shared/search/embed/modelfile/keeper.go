package modelfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"perch/shared/search/embed"
)

// retryAfter is how long a failure to get the file stands before the next try.
const retryAfter = 30 * time.Second

// Options say where a file is, and where to get it if it is not.
type Options struct {
	// Dir is a folder of the operator's. It is looked in first, and never written to.
	Dir string
	// Cache is the folder in which a copy from Source is kept, and replaced if damaged.
	Cache  string
	Source Source
	// Background lets a download outlive the call that started it, which
	// returns at once. Without it, as on Lambda, the call waits.
	Background bool
	Log        *slog.Logger
}

// Keeper holds one file ready.
type Keeper struct {
	pin     Pin
	options Options

	closing   context.Context
	close     context.CancelFunc
	downloads sync.WaitGroup
	received  atomic.Int64

	mu          sync.Mutex
	mapping     *Mapping
	downloading bool
	failure     error
	failedAt    time.Time
}

// Keep returns the Keeper of a file. Nothing is read until Open.
func Keep(pin Pin, options Options) *Keeper {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	k := &Keeper{pin: pin, options: options}
	k.closing, k.close = context.WithCancel(context.Background())
	return k
}

// Open returns the file, or an error that wraps embed.ErrNotReady and says why not.
func (k *Keeper) Open(ctx context.Context) (*Mapping, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.mapping != nil && !k.mapping.overwritten():
		return k.mapping, nil
	case k.downloading:
		return nil, k.progress()
	case k.failure != nil && time.Since(k.failedAt) < retryAfter:
		return nil, k.failure
	}
	missing := k.find()
	switch {
	case missing == nil:
		return k.mapping, nil
	case k.options.Source == nil || k.closing.Err() != nil:
		return nil, k.fail(missing)
	case k.options.Background:
		k.downloading = true
		k.received.Store(0)
		k.downloads.Go(func() {
			err := k.fetch(k.closing)
			k.mu.Lock()
			defer k.mu.Unlock()
			k.downloading = false
			_ = k.finishDownload(k.closing, missing, err) // the next Open reports it
		})
		return nil, k.progress()
	}
	err := k.finishDownload(ctx, missing, k.fetch(ctx))
	return k.mapping, err
}

// Close ends a download that is under way, and waits for it to clear up.
func (k *Keeper) Close() {
	k.close()
	k.mu.Lock() // an Open that saw no Close has now started its download
	k.mapping = nil
	k.mu.Unlock()
	k.downloads.Wait()
}

// find maps the first good copy on the disk.
func (k *Keeper) find() error {
	k.mapping = nil
	missing := fmt.Errorf("there is no %s on disk", k.pin.Name)
	for _, dir := range []string{k.options.Dir, k.options.Cache} {
		if dir == "" {
			continue
		}
		path := filepath.Join(dir, k.pin.Name)
		mapping, err := k.pin.open(path)
		if err == nil {
			k.mapping, k.failure = mapping, nil
			return nil
		}
		if dir == k.options.Dir || !errors.Is(err, fs.ErrNotExist) {
			k.options.Log.Warn("cannot use the model file", "path", path, "err", err)
			missing = err
		}
	}
	return missing
}

func (k *Keeper) fetch(ctx context.Context) error {
	log := k.options.Log.With("model", k.pin.Repo)
	log.Info("downloading the embedding model", "mb", k.pin.Size/1e6, "to", k.options.Cache)
	var told int64
	return Ensure(ctx, k.pin, k.options.Cache, k.options.Source, func(bytes int64) {
		k.received.Store(bytes)
		if tenths := bytes * 10 / k.pin.Size; tenths > told {
			told = tenths
			log.Info("downloading the embedding model", "percent", 10*tenths)
		}
	})
}

// finishDownload takes the outcome of a download that was begun because of missing.
func (k *Keeper) finishDownload(ctx context.Context, missing, err error) error {
	if err == nil {
		err = k.find()
	}
	switch {
	case err == nil:
		k.options.Log.Info("the embedding model is ready", "model", k.pin.Repo)
		return nil
	case ctx.Err() != nil: // says nothing of the source, so the next call tries again
		return fmt.Errorf("%w: %w", embed.ErrNotReady, ctx.Err())
	}
	return k.fail(fmt.Errorf("%w, and the download failed: %w", missing, err))
}

func (k *Keeper) fail(cause error) error {
	k.options.Log.Error("no embedding model; search is by keyword only", "err", cause)
	k.failure, k.failedAt = fmt.Errorf("%w: %w", embed.ErrNotReady, cause), time.Now()
	return k.failure
}

func (k *Keeper) progress() error {
	return fmt.Errorf("%w, %d%% of %d MB", embed.ErrDownloading, k.received.Load()*100/k.pin.Size, k.pin.Size/1e6)
}
