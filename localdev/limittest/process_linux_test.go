//go:build integration

package limittest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	memoryCap = 512 << 20
	// maxRefusal is the longest that a refusal can be and still be read.
	maxRefusal = 16 << 10
)

// process is a perch under the cap, with what each request has cost it.
type process struct {
	t     testing.TB
	pid   int
	costs []cost
}

type cost struct {
	name string
	cpu  time.Duration
	peak int
}

// underCap ends the process once it has had more than the cap, as a container
// would. A cgroup needs privileges, and a limit on addresses counts what Go only reserves.
func underCap(t testing.TB, pid int) *process {
	p, done := &process{t: t, pid: pid}, make(chan struct{})
	t.Cleanup(func() { close(done) })
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
				if p.peak() > memoryCap {
					_ = syscall.Kill(pid, syscall.SIGKILL)
					return
				}
			}
		}
	}()
	return p
}

func (p *process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p.pid, name) }

// peak is the most resident memory since the last request began, or 0 if the process has ended.
func (p *process) peak() int {
	status, _ := os.ReadFile(p.file("status"))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}

func (p *process) cpu() time.Duration {
	const userField, systemField, tick = 13, 14, 10 * time.Millisecond
	stat, _ := os.ReadFile(p.file("stat"))
	fields := strings.Fields(string(stat))
	if len(fields) <= systemField {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * tick
}

// outcome is what a request got.
type outcome struct {
	// refusal is empty for an answer.
	refusal string
	// failure is set for what is neither an answer nor a refusal.
	failure error
}

// measure makes a request, which must be answered or clearly refused within the cap.
func (p *process) measure(name string, request func() outcome) (answered bool) {
	p.t.Helper()
	_ = os.WriteFile(p.file("clear_refs"), []byte("5"), 0) // where this fails, the peak is that of the whole run
	before := p.cpu()
	got := request()
	c := cost{name: name, cpu: p.cpu() - before, peak: p.peak()}
	p.costs = append(p.costs, c)
	switch {
	case c.peak == 0 || c.peak > memoryCap:
		p.t.Fatalf("%s: the process crashed, or took more than %d MiB: %v", name, memoryCap>>20, got.failure)
	case got.failure != nil:
		p.t.Errorf("%s: %.500v", name, got.failure)
	case len(got.refusal) > maxRefusal:
		p.t.Errorf("%s: the refusal has %d bytes: %.200s", name, len(got.refusal), got.refusal)
	}
	if testing.Verbose() {
		p.t.Logf("%v %d MiB %s: %.120s", c.cpu, c.peak>>20, name, got.refusal)
	}
	return got == outcome{}
}

// report gives a benchmark the highest costs.
func (p *process) report(b *testing.B) {
	slowest := slices.MaxFunc(p.costs, func(x, y cost) int { return cmp.Compare(x.cpu, y.cpu) })
	largest := slices.MaxFunc(p.costs, func(x, y cost) int { return cmp.Compare(x.peak, y.peak) })
	b.Logf("slowest: %s; largest: %s", slowest.name, largest.name)
	b.ReportMetric(float64(len(p.costs)), "requests")
	b.ReportMetric(slowest.cpu.Seconds(), "slowest-cpu-s")
	b.ReportMetric(float64(largest.peak>>20), "peak-MiB")
}
