package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"perch/shared/store/blob"
	"perch/shared/store/blob/dir"
	"perch/shared/store/kind"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

var kinds = append(kind.List{
	{Name: "record", PK: "R", SK: "{name}"},
	{Name: "key", PK: "K", SK: "{name}", Keep: func(table.Item) bool { return true }},
	{Name: "file", Blob: "docs/"},
}, snapshot.RecordKinds...)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func record(name any) table.Item { return table.Item{Key: table.Key{PK: "R", SK: fmt.Sprint(name)}} }

func newConfig(t *testing.T, notice time.Duration) snapshot.Config {
	blobs, err := dir.Open(t.TempDir())
	must(t, err)
	return snapshot.Config{Table: tabletest.Temp(t), Blobs: blobs, Kinds: kinds, Now: time.Now, Notice: notice}
}

func scan(t *testing.T, s *snapshot.Store, id string) map[string]table.Item {
	found := map[string]table.Item{}
	for at := (snapshot.Position{}); !at.Done; {
		items, next, err := s.Scan(t.Context(), id, at)
		must(t, errors.Join(err, s.Confirm(t.Context(), id)))
		for _, it := range items {
			if was, twice := found[it.SK]; twice && !reflect.DeepEqual(was, it) {
				t.Fatalf("%s came as %+v, and as %+v", it.SK, was, it)
			}
			found[it.SK] = it
		}
		at = next
	}
	return found
}

// distant is a table whose calls take time, some of them seconds. It keeps the
// versions that were stored after each write.
type distant struct {
	table.Table
	mu     sync.Mutex
	random *rand.Rand
	states []map[string]string
}

func (d *distant) travel(ctx context.Context) error {
	d.mu.Lock()
	delay := time.Duration(d.random.ExpFloat64() * float64(150*time.Millisecond))
	if d.random.IntN(20) == 0 {
		delay *= 60
	}
	d.mu.Unlock()
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *distant) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	items, err := d.Table.Get(ctx, keys...)
	return items, errors.Join(err, d.travel(ctx))
}

func (d *distant) Write(ctx context.Context, ops ...table.Op) error {
	if err := d.travel(ctx); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.Table.Write(context.WithoutCancel(ctx), ops...); err != nil {
		return err
	}
	items, err := table.Collect(table.All(context.WithoutCancel(ctx), d.Table, table.Query{PK: "R"}), 0)
	d.states = append(d.states, versions(items))
	return err
}

func (d *distant) past() []map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.states
}

func versions(items []table.Item) map[string]string {
	state := map[string]string{}
	for _, it := range items {
		state[it.SK] = it.Version
	}
	return state
}

func TestASnapshotIsAStateThatTheTableHadWhileItWasTaken(t *testing.T) {
	for seed := range uint64(8) {
		notice := time.Duration(seed%2) * 15 * time.Second
		t.Run(fmt.Sprint("seed ", seed, ", notice ", notice), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := newConfig(t, notice)
				records := &distant{Table: tabletest.ShortScans(config.Table, 4), random: rand.New(rand.NewPCG(seed, 0))}
				config.Table = records

				ctx, stop := context.WithCancel(t.Context())
				var working sync.WaitGroup
				for instance := range uint64(4) {
					working.Go(func() { keepWriting(ctx, snapshot.New(config).Table(), rand.New(rand.NewPCG(seed, 1+instance))) })
				}
				defer working.Wait()
				defer stop()

				var backups sync.WaitGroup
				for _, after := range []time.Duration{5 * time.Second, 12 * time.Second} {
					backups.Go(func() {
						time.Sleep(after)
						checkSnapshot(t, config, records)
					})
				}
				backups.Wait()
			})
		})
	}
}

// keepWriting changes three of a few items at a time, with no conditions.
func keepWriting(ctx context.Context, records table.Table, random *rand.Rand) {
	for ctx.Err() == nil {
		var ops []table.Op
		for _, name := range random.Perm(24)[:3] {
			if random.IntN(3) == 0 {
				ops = append(ops, table.Remove(record(name).Key))
			} else {
				ops = append(ops, table.Overwrite(record(name)))
			}
		}
		_ = records.Write(ctx, ops...) // one that is too slow fails
		time.Sleep(200 * time.Millisecond)
	}
}

func checkSnapshot(t *testing.T, config snapshot.Config, records *distant) {
	first := max(len(records.past())-1, 0)
	id, err := snapshot.New(config).Take(t.Context())
	must(t, err)
	possible := records.past()[first:]

	for len(records.past()) < first+len(possible)+20 {
		time.Sleep(time.Second)
	}
	got := map[string]string{}
	for name, it := range scan(t, snapshot.New(config), id) {
		got[name] = it.Version
	}
	for _, state := range possible {
		if reflect.DeepEqual(got, state) {
			return
		}
	}
	t.Errorf("the table never held %v", got)
}

func TestTheLargestWritesAndBlobsKeepTheirOriginals(t *testing.T) {
	ctx, s := t.Context(), snapshot.New(newConfig(t, 0))
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var puts, removals []table.Op
	for i := range table.MaxOps {
		it := record(i)
		it.Data, it.A = noise[i:i+16<<10], table.Key{PK: "a", SK: strings.Repeat("k", 1000)}
		if i == 0 {
			it.Data = noise[:len(it.Data)+table.MaxItemBytes-table.Overwrite(it).Item.Size()]
		}
		puts, removals = append(puts, table.Overwrite(it)), append(removals, table.Remove(it.Key))
	}
	must(t, s.Table().Write(ctx, puts...))
	put := func(key string, data []byte) { must(t, s.Blobs().Put(ctx, key, bytes.NewReader(data))) }
	put("docs/deleted", noise)
	put("docs/replaced", []byte("old"))

	id, err := s.Take(ctx)
	must(t, err)
	must(t, s.Table().Write(ctx, removals...))
	must(t, s.Blobs().Delete(ctx, "docs/deleted"))
	put("docs/replaced", []byte("new"))
	put("docs/added", []byte("new"))

	found := scan(t, s, id)
	for _, op := range puts {
		if !reflect.DeepEqual(found[op.Item.SK], op.Item) {
			t.Errorf("item %s came back with %d bytes of %d", op.Item.SK, len(found[op.Item.SK].Data), len(op.Item.Data))
		}
	}
	for key, want := range map[string][]byte{"docs/deleted": noise, "docs/replaced": []byte("old"), "docs/added": nil} {
		if got, err := s.ReadBlob(ctx, id, key); !bytes.Equal(got, want) || errors.Is(err, blob.ErrNotFound) != (want == nil) {
			t.Errorf("%s has %d bytes of %d, %v", key, len(got), len(want), err)
		}
	}
	if deleted, err := s.DeletedBlobs(ctx, id); !reflect.DeepEqual(deleted, []blob.Info{{Key: "docs/deleted", Size: 4 << 20}}) {
		t.Errorf("deleted: %v, %v", deleted, err)
	}
}

func TestACallersOwnConflictIsReturned(t *testing.T) {
	records := snapshot.New(newConfig(t, 0)).Table()
	must(t, records.Write(t.Context(), table.Put(record("a"))))
	if err := records.Write(t.Context(), table.Put(record("a"))); !errors.Is(err, table.ErrConflict) {
		t.Errorf("got %v", err)
	}
}

func TestAnAbandonedSnapshotIsClosedAndItsReaderIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := t.Context(), snapshot.New(newConfig(t, 0))
		abandoned, err := s.Take(ctx)
		must(t, err)
		read, err := s.Take(ctx)
		must(t, err)
		for range 2 {
			time.Sleep(6 * time.Minute)
			must(t, s.Confirm(ctx, read))
		}
		must(t, s.Table().Write(ctx, table.Put(record("a"))))
		if err := s.Confirm(ctx, abandoned); !errors.Is(err, snapshot.ErrClosed) {
			t.Errorf("the abandoned one: %v", err)
		}
		if found := scan(t, s, read); len(found) > 0 {
			t.Errorf("the other holds %v", found)
		}
	})
}

func TestAPauseKeepsOutEveryInstanceUntilItEnds(t *testing.T) {
	for _, notice := range []time.Duration{0, 15 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, config := t.Context(), newConfig(t, notice)
			one, other := snapshot.New(config), snapshot.New(config)
			id, err := one.Take(ctx)
			must(t, err)
			must(t, other.Table().Write(ctx, table.Put(record("before"))))

			must(t, one.Pause(ctx))
			_, taking := other.Take(ctx)
			for _, err := range []error{other.Table().Write(ctx, table.Put(record("during"))), other.Blobs().Delete(ctx, "docs/a"), taking} {
				if !errors.Is(err, snapshot.ErrPaused) {
					t.Errorf("got %v", err)
				}
			}
			if err := other.Confirm(ctx, id); !errors.Is(err, snapshot.ErrClosed) {
				t.Errorf("the snapshot: %v", err)
			}
			must(t, other.Table().Write(ctx, table.Put(table.Item{Key: table.Key{PK: "K", SK: "kept"}})))

			must(t, one.Resume(ctx))
			must(t, other.Table().Write(ctx, table.Put(record("after"))))
		})
	}
}
