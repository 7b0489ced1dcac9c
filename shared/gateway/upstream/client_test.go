package upstream_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/gateway/upstream"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/mcp"
)

func call(name, arguments string) upstream.Request {
	return upstream.Request{Method: mcpgo.MethodToolsCall, Params: mcp.Object{"name": mcp.Encode(name), "arguments": json.RawMessage(arguments)}}
}

func dial(t *testing.T, url string) *upstream.Client {
	c := upstream.NewHTTP(http.DefaultClient, upstream.Endpoint{URL: url}, upstream.ConnectTimeout)
	t.Cleanup(c.Close)
	return c
}

func overPipe(t *testing.T, server *sdk.Server, starts *atomic.Int32) *upstream.Client {
	c := upstream.NewStdio(func(context.Context) (io.ReadWriteCloser, error) {
		starts.Add(1)
		ours, theirs := net.Pipe()
		go func() {
			fmt.Fprintln(theirs, "Server listening on stdio")
			_ = server.Run(context.Background(), &sdk.IOTransport{Reader: theirs, Writer: theirs})
		}()
		return ours, nil
	})
	t.Cleanup(c.Close)
	return c
}

func TestEveryTransportListsAndCalls(t *testing.T) {
	for _, c := range []struct {
		style               upstreamtest.Style
		transport, protocol string
	}{
		{upstreamtest.Modern, upstream.TransportHTTP, "2026-07-28"},
		{upstreamtest.Sessions, upstream.TransportHTTP, "2025-11-25"},
		{upstreamtest.SSE, upstream.TransportSSE, "2025-11-25"},
		{"stdio", upstream.TransportStdio, "2025-11-25"},
	} {
		t.Run(string(c.style), func(t *testing.T) {
			client := overPipe(t, upstreamtest.Sample(), new(atomic.Int32))
			if c.style != "stdio" {
				client = dial(t, upstreamtest.Serve(t, upstreamtest.Sample(), c.style))
			}
			lists, err := client.Lists(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if lists.About.Transport != c.transport || lists.About.Protocol != c.protocol || lists.About.Name != "sample" {
				t.Errorf("about = %+v", lists.About)
			}
			// The sample's pages hold two entries.
			if got := fmt.Sprint(len(lists.Tools), len(lists.Prompts), len(lists.Resources), len(lists.Templates)); got != "7 1 1 1" {
				t.Errorf("tools, prompts, resources, templates = %s", got)
			}

			var calls sync.WaitGroup
			for i := range 20 {
				calls.Go(func() {
					arguments := fmt.Sprintf(`{"n":900719925474099%03d}`, i)
					result, err := client.Do(t.Context(), call("echo", arguments))
					if err != nil || result.Objects("content")[0].Text("text") != arguments {
						t.Errorf("echo of %s = %s, %v", arguments, mcp.Encode(result), err)
					}
				})
			}
			calls.Wait()

			_, err = client.Do(t.Context(), call("refuse", `{}`))
			if refusal, ok := errors.AsType[*mcp.Error](err); !ok || refusal.Code != -32050 || string(refusal.Data) != `{"quota":9007199254740993}` {
				t.Errorf("the server's own error came as %v", err)
			}
		})
	}
}

func TestServerThatAsksForSamplingIsDeclinedAtOnce(t *testing.T) {
	server := sdk.NewServer(&sdk.Implementation{Name: "asker"}, nil)
	upstreamtest.AddTool(server, "ask", "", func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if err := req.Session.Ping(ctx, nil); err != nil {
			return nil, err
		}
		_, err := req.Session.ListRoots(ctx, nil) //nolint:staticcheck // servers of legacy revisions do
		return upstreamtest.Text(fmt.Sprint(err)), nil
	})
	for _, style := range []upstreamtest.Style{upstreamtest.Sessions, upstreamtest.SSE} {
		result, err := dial(t, upstreamtest.Serve(t, server, style)).Do(t.Context(), call("ask", `{}`))
		if err != nil || !strings.Contains(string(result["content"]), "roots/list") {
			t.Errorf("%s: %s, %v", style, mcp.Encode(result), err)
		}
	}
}

func TestStdioServerIsStartedAgainButNotCalledAgain(t *testing.T) {
	var starts, crashes atomic.Int32
	server := upstreamtest.Sample()
	upstreamtest.AddTool(server, "crash", "", func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		crashes.Add(1)
		return upstreamtest.Text(strings.Repeat("z", upstream.MaxMessageBytes+100)), nil
	})
	client := overPipe(t, server, &starts)
	if _, err := client.Do(t.Context(), call("crash", `{}`)); !errors.Is(err, upstream.ErrTooLarge) {
		t.Fatalf("err = %v", err)
	}
	if _, err := client.Do(t.Context(), call("echo", `{}`)); err != nil || starts.Load() != 2 || crashes.Load() != 1 {
		t.Errorf("err = %v after %d starts and %d calls", err, starts.Load(), crashes.Load())
	}
}

func TestForgottenSessionsAreReopenedAndAllAreDeleted(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		mock := upstreamtest.NewMock(t, "work")
		mock.StaleStatus = status
		stalled := make(chan struct{})
		mock.OnCall = func(w http.ResponseWriter, r *http.Request, c upstreamtest.Call) {
			switch c.N {
			case 3:
				mock.Forget()
			case 25:
				close(stalled)
				<-r.Context().Done()
				return
			}
			c.Reply(w, `{"content":[]}`)
		}
		pool := upstream.NewPool(http.DefaultClient, 8, time.Minute)
		for n := 1; n <= 50; n++ {
			ctx, cancel := context.WithCancel(t.Context())
			if n == 25 {
				go func() { <-stalled; cancel() }()
			}
			if _, err := pool.Do(ctx, "team", upstream.Endpoint{URL: mock.URL}, call("work", `{}`)); (err != nil) != (n == 25) {
				t.Fatalf("call %d: %v", n, err)
			}
			cancel()
		}
		if got := mock.Counts(); got != (upstreamtest.Counts{Calls: 50, Opened: 2, Open: 1, Cancelled: 1}) {
			t.Errorf("status %d: %+v", status, got)
		}
		if pool.Close(); mock.Counts().Open != 0 {
			t.Error("a session outlived the pool")
		}
	}
}

func TestPoolIsBoundedAndOwnersShareNoSession(t *testing.T) {
	mock := upstreamtest.NewMock(t, "work")
	pool := upstream.NewPool(http.DefaultClient, 3, time.Minute)
	defer pool.Close()
	for i := range 10 {
		for _, owner := range []string{"busy", fmt.Sprint("team", i)} {
			if _, err := pool.Do(t.Context(), owner, upstream.Endpoint{URL: mock.URL}, call("work", `{}`)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if got := mock.Counts(); got.Opened != 11 || got.Open != 3 {
		t.Errorf("%+v, want 11 opened and 3 open", got)
	}
}

func TestBadRepliesFailOnceAndSayWhy(t *testing.T) {
	stream := func(w http.ResponseWriter) { w.Header().Set("Content-Type", "text/event-stream") }
	type handler = func(http.ResponseWriter, *http.Request, upstreamtest.Call)
	for name, c := range map[string]struct {
		reply handler
		want  string
	}{
		"not JSON":     {func(w http.ResponseWriter, _ *http.Request, _ upstreamtest.Call) { fmt.Fprint(w, "<html>") }, "not valid MCP"},
		"empty":        {func(http.ResponseWriter, *http.Request, upstreamtest.Call) {}, "not valid MCP"},
		"not a result": {func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) { c.Reply(w, `[1]`) }, "not valid MCP"},
		"deep": {func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
			c.Reply(w, strings.Repeat(`{"a":`, 20000))
		}, "not valid MCP"},
		"other id": {func(w http.ResponseWriter, _ *http.Request, _ upstreamtest.Call) {
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":"x","result":{}}`)
		}, "another request"},
		"huge": {func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
			c.Reply(w, `{"a":"`+strings.Repeat("z", upstream.MaxMessageBytes)+`"}`)
		}, "limit for a message is 4 MiB"},
		"endless": {func(w http.ResponseWriter, r *http.Request, _ upstreamtest.Call) {
			for stream(w); r.Context().Err() == nil; {
				fmt.Fprintf(w, ": %s\n\n", strings.Repeat("z", 1<<16))
			}
		}, "limit for the reply to one request"},
		"stream ends": {func(w http.ResponseWriter, _ *http.Request, _ upstreamtest.Call) { stream(w) }, "closed the connection"},
		"dies":        {func(http.ResponseWriter, *http.Request, upstreamtest.Call) { panic(http.ErrAbortHandler) }, "closed the connection"},
		"401": {func(w http.ResponseWriter, _ *http.Request, _ upstreamtest.Call) {
			w.WriteHeader(http.StatusUnauthorized)
		}, "needs a token"},
		"echoes secrets": {func(w http.ResponseWriter, r *http.Request, _ upstreamtest.Call) {
			http.Error(w, fmt.Sprint("bad ", r.URL, " ", r.Header.Get("X-Key")), http.StatusBadGateway)
		}, "HTTP 502 Bad Gateway: bad /[redacted]?key=[redacted] Token [redacted]"},
	} {
		t.Run(name, func(t *testing.T) {
			mock := upstreamtest.NewMock(t, "work")
			mock.OnCall = c.reply
			client := upstream.NewHTTP(http.DefaultClient, upstream.Endpoint{
				URL: mock.URL + "/secret-path?key=secret-query", Headers: map[string]string{"X-Key": "Token secret-header"},
			}, upstream.ConnectTimeout)
			defer client.Close()
			_, err := client.Do(t.Context(), call("work", `{}`))
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret-") {
				t.Errorf("err = %v, want %q", err, c.want)
			}
			if n := mock.Counts().Calls; n != 1 {
				t.Errorf("the call was sent %d times", n)
			}
		})
	}
}

func TestStreamThatEndsEarlyIsResumed(t *testing.T) {
	mock := upstreamtest.NewMock(t, "work")
	var id atomic.Value
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		id.Store(string(c.ID))
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "id: 7\r\nretry: 1\r\ndata:\r\n\r\n")
	}
	mock.OnGet = func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"id\":%s,\ndata: \"result\":{\"after\":%q}}\n\n", id.Load(), r.Header.Get("Last-Event-ID"))
	}
	result, err := dial(t, mock.URL).Do(t.Context(), call("work", `{}`))
	if err != nil || result.Text("after") != "7" || mock.Counts().Calls != 1 {
		t.Errorf("%s, %v after %d calls", mcp.Encode(result), err, mock.Counts().Calls)
	}
}

func TestSecretsStayAtTheirOrigin(t *testing.T) {
	var strayed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer elsewhere.Close()
	mock := upstreamtest.NewMock(t, "work")
	routes := http.NewServeMux()
	routes.Handle("/here/", mock) // the mux sends /here there with a 307
	routes.Handle("/away", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	routes.HandleFunc("GET /sse", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: %s/inbox\n\n", elsewhere.URL)
	})
	front := httptest.NewServer(routes)
	defer front.Close()

	if _, err := dial(t, front.URL+"/here").Lists(t.Context()); err != nil {
		t.Errorf("a redirect within the origin: %v", err)
	}
	for _, path := range []string{"/away", "/sse"} {
		if _, err := dial(t, front.URL+path).Lists(t.Context()); err == nil || !strings.Contains(err.Error(), "another origin") {
			t.Errorf("%s: %v", path, err)
		}
	}
	if strayed.Load() {
		t.Error("a request reached the other origin")
	}
}

func TestListsLeaveOutWhatClientsWouldRefuse(t *testing.T) {
	mock := upstreamtest.NewMock(t)
	mock.SetTools(`{"name":"good","description":null,"inputSchema":{"type":"object"},"x-new":[1e400]}`, `{"name":"good","inputSchema":{"type":"object"}}`,
		`7`, `{"name":"bare"}`, `{"inputSchema":{"type":"object"}}`, `{"name":"odd","description":7,"inputSchema":{"type":"object"}}`)
	lists, err := dial(t, mock.URL).Lists(t.Context())
	if got := string(mcp.Encode(lists.Tools)); err != nil || got != `[{"inputSchema":{"type":"object"},"name":"good","x-new":[1e400]}]` {
		t.Errorf("tools = %s, %v", got, err)
	}
	if len(lists.Skipped) != 5 || !strings.Contains(lists.Skipped[4], `"odd"`) {
		t.Errorf("skipped = %q", lists.Skipped)
	}

	mock.Cursor = "again"
	if _, err := dial(t, mock.URL).Lists(t.Context()); err == nil || !strings.Contains(err.Error(), "cursor repeats") {
		t.Errorf("an endless list: %v", err)
	}
}
