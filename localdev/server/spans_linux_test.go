package server_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// send makes a request as the admin, and returns the reply's body if it succeeded.
func send(b *testing.B, server *perchtest.Server, method, path, contentType string, body []byte) ([]byte, error) {
	r := apptest.Must(http.NewRequestWithContext(b.Context(), method, server.URL+path, bytes.NewReader(body)))
	r.Header = http.Header{"Authorization": {"Bearer " + server.AdminKey}, "Content-Type": {contentType}}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s %s", path, response.Status, reply)
	}
	return reply, err
}

func export(b *testing.B, server *perchtest.Server, body []byte) error {
	reply, err := send(b, server, http.MethodPost, "/v1/traces", "application/x-protobuf", body)
	if err == nil && len(reply) > 0 {
		err = fmt.Errorf("some spans were refused: %q", reply)
	}
	return err
}

func serveWithContent(b *testing.B) *perchtest.Server {
	server := machine(b).Build().Serve()
	apptest.Must(send(b, server, http.MethodPut, v1.Prefix+"/telemetry", "application/json", []byte(`{"keep_content":true}`)))
	return server
}

// BenchmarkSpans has 4 exporters send 200,000 spans with content to `perch serve`, with its jobs running.
func BenchmarkSpans(b *testing.B) {
	const exports = 400
	server, load := serveWithContent(b), otlptest.NewLoad(1)
	bodies := make([][]byte, exports)
	for i := range bodies {
		bodies[i] = load.Busy(time.Now())
	}
	var senders errgroup.Group
	senders.SetLimit(4)
	began := time.Now()
	for _, body := range bodies {
		senders.Go(func() error { return export(b, server, body) })
	}
	if err := senders.Wait(); err != nil {
		b.Fatal(err)
	}
	sent, sentCPU := time.Since(began), perchtest.CPUTime(server.PID)

	// The jobs have caught up once every run's calls are in the charts.
	const spans = exports * otlptest.BusySpans
	for runs := int64(0); runs < exports*otlptest.BusyTraces; time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > 20*time.Minute {
			b.Fatalf("only %d runs were rolled up", runs)
		}
		runs = 0
		for _, period := range apptest.Must(client.Get[[]rest.StatsPeriod](b.Context(), server.Admin, "/stats")) {
			runs += period.Runs
		}
	}
	b.ReportMetric(spans/sent.Seconds(), "spans/s")
	b.ReportMetric(time.Since(began).Seconds()-sent.Seconds(), "catch-up-s")
	b.ReportMetric(float64(sentCPU.Microseconds())/spans, "cpu-µs/span")
	b.ReportMetric(float64(perchtest.CPUTime(server.PID).Microseconds())/spans, "cpu-µs/span-with-jobs")
	b.ReportMetric(perchtest.PeakMB(server.PID), "peak-MB")
}

// BenchmarkLongTrace sends one trace of 10,000 spans in 1,000 exports, and opens its run.
func BenchmarkLongTrace(b *testing.B) {
	server := serveWithContent(b)
	var cpu []time.Duration // at the start of each export
	for spans := range slices.Chunk(otlptest.NewLoad(1).Trace(10_000, time.Now()), 10) {
		cpu = append(cpu, perchtest.CPUTime(server.PID))
		if err := export(b, server, otlptest.Protobuf(spans)); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(cpu[999]-cpu[749])/float64(cpu[300]-cpu[50]), "late/early-cpu")

	var run v1.Run
	perchtest.Eventually(b, "the run to be listed", func() bool {
		for _, run = range apptest.Must(client.Get[[]v1.Run](b.Context(), server.Admin, "/runs")) {
			return run.EndedAt != nil
		}
		return false
	})
	if run.Usage.InputTokens != 5000*otlptest.LoadTokens {
		b.Fatalf("got %+v", run)
	}
	time.Sleep(10 * time.Second) // for the rollups, whose processor time is not the page's
	person := webtest.SignIn(b, httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(server.URL))), server.AdminKey)
	for name, open := range map[string]func(){
		"page": func() {
			person.Open("/agents/"+run.AgentID+"/run?run_id="+run.RunID).Expect("main", "invoke_agent support")
		},
		"list": func() {
			apptest.Must(send(b, server, http.MethodGet, v1.Prefix+"/agents/"+run.AgentID+"/spans?run_id="+run.RunID, "", nil))
		},
	} {
		const times = 11
		var took timings
		before := perchtest.CPUTime(server.PID)
		for range times {
			began := time.Now()
			open()
			took.each = append(took.each, time.Since(began))
		}
		b.ReportMetric(took.percentile(50), name+"-ms")
		b.ReportMetric(float64((perchtest.CPUTime(server.PID)-before).Milliseconds())/times, name+"-cpu-ms")
	}
}
