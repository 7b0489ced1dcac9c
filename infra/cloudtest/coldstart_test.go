//go:build integration

package cloudtest

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"perch/infra/awstest"
	"perch/shared/access"
	"perch/shared/api/lambdahttp"
	"perch/shared/app/apptest"
	"perch/shared/store/table/dynamo"
)

// BenchmarkMCPColdStart starts the mcp function's process eleven times, and
// gives each one report to store. It reports the median time from exec to the
// reply, with and without the time that moto took, and the highest peak memory.
func BenchmarkMCPColdStart(b *testing.B) {
	data, bootstrap := awstest.NewStack(b), filepath.Join(b.TempDir(), "bootstrap")
	build := exec.Command("go", "build", "-ldflags=-s", "-tags=lambda.norpc", "-o", bootstrap, "perch/functions/mcp")
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	keys := access.New(apptest.Must(dynamo.Open(b.Context(), data.Config, data.Table)), "", time.Now, slog.Default())
	key := apptest.Must(keys.CreateKey(b.Context(), access.System(access.DefaultWorkspace, "benchmark"), "agent", access.Agent))

	var inMoto atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(*data.Config.BaseEndpoint)))
	timed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, reply := time.Now(), httptest.NewRecorder()
		proxy.ServeHTTP(reply, r)
		inMoto.Add(int64(time.Since(began)))
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // the function reports a reply that was cut
	}))
	defer timed.Close()

	template := awstest.Resolver{T: b, Template: awstest.ReadTemplate(b), Values: map[string]string{
		"Table": data.Table, "Bucket": data.Bucket, "Gateway.ApiEndpoint": "https://perch.example.com",
	}}
	f := function{bootstrap: bootstrap, env: append(environ(template.Functions()["Mcp"].Environment.Variables),
		"AWS_ENDPOINT_URL="+timed.URL, "AWS_REGION="+awstest.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "TMPDIR="+b.TempDir())}

	call := func(tool, args string) lambdahttp.Event {
		event := lambdahttp.Event{
			RawPath: "/mcp", Headers: map[string]string{"authorization": "Bearer " + key.Secret, "content-type": "application/json"},
			Body: fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, args),
		}
		event.RequestContext.HTTP.Method = http.MethodPost
		return event
	}
	var agent withID
	must(b, json.Unmarshal(coldStart(b, f, call("register_agent", `{"name":"cold"}`)).result, &agent))
	report := call("post_status", fmt.Sprintf(`{"agent_id":%q,"run_id":"one","state":"running","message":"still going"}`, agent.ID))
	coldStart(b, f, report) // begins the run

	var whole, own, memory []float64
	for range 11 {
		inMoto.Store(0)
		start := coldStart(b, f, report)
		whole = append(whole, start.took.Seconds()*1000)
		own = append(own, (start.took-time.Duration(inMoto.Load())).Seconds()*1000)
		memory = append(memory, start.peakMB)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slices.Sorted(slices.Values(whole))[len(whole)/2], "ms-to-reply")
	b.ReportMetric(slices.Sorted(slices.Values(own))[len(own)/2], "ms-without-moto")
	b.ReportMetric(slices.Max(memory), "peak-MB")
	b.ReportMetric(float64(apptest.Must(os.Stat(f.bootstrap)).Size())/1e6, "binary-MB")
}

type function struct {
	bootstrap string
	env       []string
}

type firstAnswer struct {
	result json.RawMessage
	took   time.Duration
	peakMB float64
}

// coldStart plays Lambda's runtime API for one tool call, so that no emulator's own work is timed.
func coldStart(b *testing.B, f function, event lambdahttp.Event) (answer firstAnswer) {
	events, replies := make(chan []byte, 1), make(chan []byte, 1)
	events <- apptest.Must(json.Marshal(event))
	runtime := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			replies <- apptest.Must(io.ReadAll(r.Body))
			w.WriteHeader(http.StatusAccepted)
			return
		}
		select {
		case next := <-events:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "first")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", fmt.Sprint(time.Now().Add(time.Minute).UnixMilli()))
			_, _ = w.Write(next) // a function that misses it never answers
		case <-r.Context().Done():
		}
	}))
	defer runtime.Close()

	cmd := exec.Command(f.bootstrap)
	cmd.Env, cmd.Stderr = append(slices.Clone(f.env), "AWS_LAMBDA_RUNTIME_API="+runtime.Listener.Addr().String()), b.Output()
	began := time.Now()
	must(b, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var reply lambdahttp.Reply
	select {
	case payload := <-replies:
		answer.took = time.Since(began)
		must(b, json.Unmarshal(payload, &reply))
	case <-time.After(time.Minute):
		b.Fatal("the function did not answer")
	}

	var message struct {
		Result struct {
			IsError           bool
			StructuredContent json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(reply.Body), &message); err != nil || message.Result.IsError || message.Result.StructuredContent == nil {
		b.Fatalf("the call failed: %d %s", reply.StatusCode, reply.Body)
	}
	status := apptest.Must(os.ReadFile(filepath.Join("/proc", strconv.Itoa(cmd.Process.Pid), "status")))
	peak := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status)
	answer.result, answer.peakMB = message.Result.StructuredContent, apptest.Must(strconv.ParseFloat(string(peak[1]), 64))*1024/1e6
	return answer
}
