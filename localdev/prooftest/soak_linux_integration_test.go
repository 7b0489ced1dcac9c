//go:build integration && linux

package prooftest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/infra/awstest"
	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

// BenchmarkSoak keeps the real program, with its model, under mixed load for as
// long as PERCH_SOAK says, and then audits it. Early is the second quarter of
// that time, and late the last; each figure of memory is that quarter's median.
func BenchmarkSoak(b *testing.B) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("PERCH_SOAK"), "30s"))
	must(b, err)
	server, gauge := serveGauged(b)
	admin := client.New(server.URL, server.AdminKey)
	l := newLoad(b, 4, func() *client.Client { return admin })
	must(b, l.insist(post("/servers", gateway.NewServer{Name: "sample", URL: upstreamtest.NewMock(b, "measure").URL}), nil))
	person := webtest.SignIn(b, httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(server.URL))), server.AdminKey)
	transport := &mcp.StreamableClientTransport{Endpoint: server.URL + "/mcp", HTTPClient: &http.Client{Transport: bearer(server.AgentKey)}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "soak"}, nil).Connect(b.Context(), transport, nil)
	must(b, err)
	defer session.Close()

	var heap, resident [4][]float64
	// Paced, so that the jobs keep up, and the run is a steady state and not a growing backlog.
	began := time.Now()
	wait := l.start(func(done int) bool {
		time.Sleep(time.Until(began.Add(time.Duration(done) * 200 * time.Millisecond)))
		return time.Since(began) < length
	})
	for turn, gone := 0, time.Duration(0); gone < length; turn, gone = turn+1, time.Since(began) {
		for _, tool := range []string{"sample__measure", "list_agents"} {
			if result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: tool}); err != nil || result.IsError {
				b.Errorf("%s: %v, %v", tool, result, err)
			}
		}
		pages := []string{"/", "/agents/" + l.workers[0].id, "/errors", "/alerts/history", "/knowledge"}
		if page := person.Open(pages[turn%len(pages)]); page.Status != http.StatusOK {
			b.Errorf("%s: status %d", page.URL, page.Status)
		}
		l.answered.Add(3)
		quarter := 4 * gone / length
		heap[quarter], resident[quarter] = append(heap[quarter], gauge()), append(resident[quarter], residentMiB(b, server.PID))
		time.Sleep(50 * time.Millisecond)
	}
	wait()
	b.ReportMetric(float64(l.answered.Load()), "requests")
	b.ReportMetric(median(heap[1]), "early-heap-MiB")
	b.ReportMetric(median(heap[3]), "late-heap-MiB")
	b.ReportMetric(median(resident[1]), "early-RSS-MiB")
	b.ReportMetric(median(resident[3]), "late-RSS-MiB")
	if n := l.failed.Load(); n > 0 {
		b.Errorf("%d requests failed", n)
	}
	l.auditLive()
}

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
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
