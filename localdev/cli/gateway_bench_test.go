//go:build integration

package cli_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

// rpcPeer posts JSON-RPC to one address, with no SDK whose own time would blur the figures.
type rpcPeer struct {
	url    string
	header http.Header
}

var rpcClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func gatewayPeer(perch *perchtest.Server, agent string) rpcPeer {
	return rpcPeer{perch.URL + "/mcp", http.Header{"Authorization": {"Bearer " + perch.AgentKey}, "X-Perch-Agent": {agent}}}
}

// ask returns how long a request took, or an error unless its answer has a text so many times.
func (p rpcPeer) ask(method, params, text string, times int) (time.Duration, error) {
	request, err := http.NewRequest(http.MethodPost, p.url, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`))
	if err != nil {
		return 0, err
	}
	request.Header = p.header.Clone()
	request.Header.Set("Content-Type", "application/json")
	began := time.Now()
	response, err := rpcClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	took := time.Since(began)
	if err == nil && bytes.Count(body, []byte(text)) != times {
		err = fmt.Errorf("%s: status %d: %.300s", method, response.StatusCode, body)
	}
	if session := response.Header.Get("Mcp-Session-Id"); session != "" {
		p.header.Set("Mcp-Session-Id", session)
	}
	return took, err
}

// lookup's arguments differ each time, as a working agent's do.
func (p rpcPeer) lookup(prefix string, n int64) (time.Duration, error) {
	return p.ask("tools/call", fmt.Sprintf(`{"name":"%slookup","arguments":{"query":"open issues of the billing team","page":%d}}`, prefix, n), `"text":"lookup"`, 1)
}

func gatewayMillis(times []time.Duration, percentile int) float64 {
	slices.Sort(times)
	return times[len(times)*percentile/100].Seconds() * 1000
}

// The same call, in turn to a server that answers at once and through perch serve.
func BenchmarkGatewayOverhead(b *testing.B) {
	perch, mock := perchtest.New(b).Build().Serve(), upstreamtest.NewMock(b, "lookup")
	addGatewayServer(b, perch, "work", mock.URL)
	peers, prefixes := []rpcPeer{{mock.URL, http.Header{}}, gatewayPeer(perch, "builder")}, []string{"", "work__"}
	if _, err := peers[0].ask("initialize", `{}`, "protocolVersion", 1); err != nil {
		b.Fatal(err)
	}
	var times [2][]time.Duration
	for n := range int64(3000) {
		for i, peer := range peers {
			took, err := peer.lookup(prefixes[i], n)
			if err != nil {
				b.Fatal(err)
			}
			times[i] = append(times[i], took)
		}
	}
	for _, p := range []int{50, 99} {
		direct := gatewayMillis(times[0], p)
		b.ReportMetric(direct, fmt.Sprintf("direct-p%d-ms", p))
		b.ReportMetric(gatewayMillis(times[1], p)-direct, fmt.Sprintf("added-p%d-ms", p))
	}
}

// 100,000 recorded calls by 16 agents, with the server's memory along the way.
func BenchmarkGateway100000Calls(b *testing.B) {
	const agents, stage = 16, 20_000
	perch, mock := perchtest.New(b).Build().Serve(), upstreamtest.NewMock(b, "lookup")
	addGatewayServer(b, perch, "work", mock.URL)
	began := time.Now()
	for done := stage; done <= 100_000; done += stage {
		var next atomic.Int64
		var callers errgroup.Group
		for agent := range agents {
			callers.Go(func() (err error) {
				peer := gatewayPeer(perch, fmt.Sprint("agent-", agent))
				for n := next.Add(1); n <= stage && err == nil; n = next.Add(1) {
					_, err = peer.lookup("work__", int64(done)+n)
				}
				return err
			})
		}
		if err := callers.Wait(); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(gatewayMemory(b, perch.PID), fmt.Sprintf("MB-after-%06d", done))
	}
	b.ReportMetric(100_000/time.Since(began).Seconds(), "calls/s")
	server, err := client.Get[gateway.Server](b.Context(), perch.Admin, "/servers/work")
	if err != nil || server.Usage.Calls != 100_000 || mock.Counts().Calls != 100_000 {
		b.Fatalf("Perch counted %+v and the server %+v: %v", server.Usage, mock.Counts(), err)
	}
}

// gatewayMemory is a process's resident memory that no file backs, in MB.
func gatewayMemory(b *testing.B, pid int) (size float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, line, _ := strings.Cut(string(status), "RssAnon:")
		_, err = fmt.Sscan(line, &size)
	}
	if err != nil {
		b.Fatal(err)
	}
	return size / 1024
}

// tools/list of 50 servers with 20 tools of 700 bytes each, first on an instance that has just started.
func BenchmarkGatewayList1000Tools(b *testing.B) {
	m := perchtest.New(b).Build()
	perch := m.Serve()
	for server := range 50 {
		mock, tools := upstreamtest.NewMock(b), make([]string, 20)
		for i := range tools {
			text := strings.Repeat(fmt.Sprintf("Finds records of kind %d. ", server*20+i), 8)
			tools[i] = fmt.Sprintf(`{"name":"find_%d","description":%q,"inputSchema":{"type":"object","required":["query"],"properties":{`+
				`"query":{"type":"string","description":%[2]q},"limit":{"type":"integer","minimum":1,"maximum":100},"order":{"type":"string","enum":["newest","oldest"]}}}}`, i, text)
		}
		mock.SetTools(tools...)
		addGatewayServer(b, perch, fmt.Sprint("server", server), mock.URL)
	}
	perch.Kill()
	peer, times := gatewayPeer(m.Serve(), "builder"), make([]time.Duration, 100)
	for i := range times {
		var err error
		if times[i], err = peer.ask("tools/list", `{}`, "__find_", 1000); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(times[0].Seconds()*1000, "first-ms")
	b.ReportMetric(gatewayMillis(times, 50), "p50-ms")
}
