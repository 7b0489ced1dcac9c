package prooftest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/blob"
	"perch/shared/store/blob/blobtest"
	"perch/shared/store/table/tabletest"
)

// cluster is instances of one Perch, as Lambda runs them: they share only storage.
type cluster struct {
	instances []*apptest.Perch
	clock     *apptest.Clock
	turn      atomic.Int64
}

// newCluster starts an instance for each skew, which is how far its clock is ahead.
func newCluster(t *testing.T, storage func(*app.Options), skews ...time.Duration) *cluster {
	c := &cluster{clock: &apptest.Clock{}}
	for i, skew := range skews {
		c.instances = append(c.instances, apptest.Start(t, func(o *app.Options) {
			if i == 0 {
				storage(o)
			} else {
				c.instances[0].Beside(o)
			}
			// A stop may be dated by the slowest clock and timed by the fastest.
			o.Settings.StopTimeout += slices.Max(skews) - slices.Min(skews)
			o.Now, o.Log = func() time.Time { return c.clock.Now().Add(skew) }, slog.New(slog.DiscardHandler)
		}))
	}
	return c
}

// next returns each instance in turn.
func (c *cluster) next() *apptest.Perch { return c.instances[int(c.turn.Add(1))%len(c.instances)] }

// client is for one request, which takes a second.
func (c *cluster) client() *client.Client {
	c.clock.Add(time.Second)
	return adminOf(c.next())
}

func adminOf(p *apptest.Perch) *client.Client { return client.New(p.URL, p.Admin) }

// keepJobsRunning runs every job again and again, whether or not it fails.
func (c *cluster) keepJobsRunning(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, name := range []string{"alerts", "alerts", "silence", "indexer"} {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				_ = c.next().Job(name).Run(ctx, nil)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// settle runs the jobs some minutes on. A job that a busy emulator made run out
// of time has left its work due, for the next call.
func (c *cluster) settle() {
	c.clock.Add(6 * time.Minute)
	c.runJobs("alerts", "silence", "alerts", "indexer")
}

func (c *cluster) runJobs(names ...string) {
	p := c.next()
	for _, name := range names {
		if err := p.Job(name).Run(p.T.Context(), nil); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			p.T.Fatal(err)
		}
	}
}

// unreliable is storage that fails while it is sick, and whose indexes lag.
type unreliable struct {
	seed   uint64
	faults tabletest.Faults
	// blobFaults is the share of the steps of blob writes that fail.
	blobFaults float64

	table   *tabletest.Faulty
	lagging *tabletest.Lagging
	sick    atomic.Bool
}

func (u *unreliable) install(t *testing.T) func(*app.Options) {
	return func(o *app.Options) {
		u.lagging = tabletest.Lag(t, o.Table)
		u.table = tabletest.Inject(u.lagging, u.seed, tabletest.Faults{})
		o.Table, o.Blobs = u.table, u.wrap(o.Blobs)
	}
}

func (u *unreliable) wrap(blobs blob.Store) blob.Store {
	flaky := blobtest.Flaky(blobs, u.seed, u.blobFaults)
	return &blobtest.Faulty{Store: blobs, Step: func(key string) error {
		if !u.sick.Load() {
			return nil
		}
		return flaky.Step(key)
	}}
}

// while keeps the storage sick until f returns.
func (u *unreliable) while(f func()) {
	u.sick.Store(true)
	u.table.Set(u.faults)
	var catching sync.WaitGroup
	catching.Go(func() {
		for ; u.sick.Load(); time.Sleep(50 * time.Millisecond) {
			u.lagging.CatchUp()
		}
	})
	f()
	u.sick.Store(false)
	u.table.Set(tabletest.Faults{})
	catching.Wait()
	u.lagging.CatchUp()
}

var everyFault = tabletest.Faults{Conflict: 0.1, Throttle: 0.02, Timeout: 0.02, LostReply: 0.08}

func workOnUnreliableStorage(t *testing.T, u *unreliable, runs int) {
	c := newCluster(t, u.install(t), 0, 0)
	l := newLoad(t, 3, c.client)
	u.while(func() {
		defer c.keepJobsRunning(t.Context())()
		l.work(runs)
	})
	if u.table.Injected() == 0 && l.failed.Load() == 0 {
		t.Fatal("no fault was met")
	}
	l.audit(10, func() {
		c.settle()
		u.lagging.CatchUp()
	})
}

func TestNothingIsLostWhenStorageFails(t *testing.T) {
	workOnUnreliableStorage(t, &unreliable{seed: 1, faults: everyFault, blobFaults: 0.1}, 8)
}

func TestNothingIsLostBetweenInstancesWhoseClocksDiffer(t *testing.T) {
	c := newCluster(t, func(*app.Options) {}, 0, 3*time.Minute, -3*time.Minute)
	l := newLoad(t, 2, c.client)
	stop := c.keepJobsRunning(t.Context())
	l.work(8)
	stop()
	l.audit(10, c.settle)
}

func TestNothingIsLostWhenTheClockIsSetBackAndForth(t *testing.T) {
	c := newCluster(t, func(*app.Options) {}, 0)
	l := newLoad(t, 2, c.client)
	stop := c.keepJobsRunning(t.Context())
	for _, jump := range []time.Duration{3 * time.Hour, -5 * time.Hour, 0} {
		l.work(3)
		c.clock.Add(jump)
	}
	stop()
	c.clock.Add(6 * time.Hour)
	l.audit(10, c.settle)
}
