//go:build integration && linux

package prooftest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"perch/infra/awstest"
	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

// Memory is flat if its late figure is at most allowedGrowth times the early one, plus an
// allowance in MiB for bounded caches that are still filling, and for the collector's timing.
const (
	allowedGrowth     = 1.1
	heapAllowance     = 4
	residentAllowance = 24
)

// BenchmarkSoak keeps the real program, with its model, under mixed load for as
// long as PERCH_SOAK says, and then audits it. It fails if any request does, or
// if memory grows. Early is the second quarter of that time, and late the last;
// each figure of memory is that quarter's median.
func BenchmarkSoak(b *testing.B) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("PERCH_SOAK"), "30s"))
	must(b, err)
	server, liveHeap := serveGauged(b)
	requests := countRequests(b)
	admin := client.New(server.URL, server.AdminKey)
	l := newLoad(b, 4, func() *client.Client { return admin })
	people := newTeam(b, server, l.inbox.url)

	began := time.Now()
	// The load is paced, so that the jobs keep up, and the run is a steady state and not a growing backlog.
	every := func(period time.Duration) func(done int) bool {
		return func(done int) bool {
			time.Sleep(time.Until(began.Add(time.Duration(done) * period)))
			return time.Since(began) < length && !b.Failed()
		}
	}
	var heap, resident [4][]float64
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(l.start(every(200 * time.Millisecond)))
	background.Go(func() {
		for n, more := 0, every(100*time.Millisecond); more(n); n++ {
			quarter := min(4*time.Since(began)/length, 3)
			heap[quarter] = append(heap[quarter], liveHeap())
			resident[quarter] = append(resident[quarter], residentMiB(b, server.PID))
		}
	})
	rounds := 0
	for more := every(time.Second); more(rounds); rounds++ {
		people.work(rounds)
	}
	background.Wait()
	if n := l.failed.Load(); n > 0 {
		b.Errorf("%d requests failed, and were sent again", n)
	}
	if b.Failed() {
		return
	}
	b.ReportMetric(float64(requests.Load()), "requests")
	b.ReportMetric(float64(rounds), "rounds")
	expectFlat(b, "heap", heap, heapAllowance)
	expectFlat(b, "RSS", resident, residentAllowance)
	l.auditLive()
}

func expectFlat(b *testing.B, name string, quarters [4][]float64, allowance float64) {
	early, late := median(quarters[1]), median(quarters[3])
	b.ReportMetric(early, "early-"+name+"-MiB")
	b.ReportMetric(late, "late-"+name+"-MiB")
	if early == 0 {
		b.Errorf("the %s was not measured", name)
	} else if late > allowedGrowth*early+allowance {
		b.Errorf("the %s grew from %.0f to %.0f MiB", name, early, late)
	}
}

// countRequests counts what all of this process's clients send, until the benchmark ends.
func countRequests(b *testing.B) *atomic.Int64 {
	counting := &countingTransport{next: http.DefaultTransport}
	http.DefaultTransport = counting
	b.Cleanup(func() { http.DefaultTransport = counting.next })
	return &counting.sent
}

type countingTransport struct {
	next http.RoundTripper
	sent atomic.Int64
}

func (c *countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	c.sent.Add(1)
	return c.next.RoundTrip(r)
}

// serveGauged starts the real program. liveHeap is the MiB that its latest garbage collection left.
func serveGauged(b *testing.B) (server config.Daemon, liveHeap func() float64) {
	m := perchtest.New(b).Build()
	cmd := m.Command("serve")
	cmd.Env = append(cmd.Env, "PORT=0", "GODEBUG=gctrace=1", "PERCH_EMBEDDER=builtin", "PERCH_MODEL_DIR="+awstest.Need(b, "PERCH_TEST_MODEL_DIR"))
	cmd.Stdout = io.Discard
	log := apptest.Must(cmd.StderrPipe())
	must(b, cmd.Start())
	var mu sync.Mutex
	var heap float64
	var reading sync.WaitGroup
	reading.Go(func() {
		collected := regexp.MustCompile(`^gc .*\d+->\d+->(\d+) MB`)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			if found := collected.FindStringSubmatch(lines.Text()); found != nil {
				mu.Lock()
				heap = apptest.Must(strconv.ParseFloat(found[1], 64))
				mu.Unlock()
			} else if strings.Contains(lines.Text(), "level=ERROR") {
				b.Error(lines.Text())
			}
		}
	})
	b.Cleanup(func() {
		must(b, cmd.Process.Signal(syscall.SIGTERM))
		reading.Wait()
		must(b, cmd.Wait())
	})
	perchtest.Eventually(b, "perch serve to start", func() bool {
		server, _ = config.FindDaemon(m.Dirs.Data)
		return server.PID == cmd.Process.Pid
	})
	return server, func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return heap
	}
}

func residentMiB(b *testing.B, pid int) float64 {
	var size, pages int
	_, err := fmt.Sscan(string(apptest.Must(os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)))), &size, &pages)
	must(b, err)
	return float64(pages*os.Getpagesize()) / (1 << 20)
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
