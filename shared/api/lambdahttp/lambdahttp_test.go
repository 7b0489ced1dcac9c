package lambdahttp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"perch/shared/api/lambdahttp"
)

func function(h http.HandlerFunc) lambdahttp.Function {
	return lambdahttp.Handle(h, slog.New(slog.DiscardHandler))
}

func event(method, path string) lambdahttp.Event {
	e := lambdahttp.Event{RawPath: path}
	e.RequestContext.HTTP.Method = method
	return e
}

func answer(t *testing.T, e lambdahttp.Event, h http.HandlerFunc) lambdahttp.Reply {
	t.Helper()
	reply, err := function(h)(t.Context(), e)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

type seen struct {
	Status  int
	Body    string
	Cookies []string
	Late    string
}

func TestHandlersBehaveAsUnderNetHTTP(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"empty reply": func(http.ResponseWriter, *http.Request) {},
		"second status": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
			w.Header().Set("Late", "yes")
			w.WriteHeader(http.StatusOK)
		},
		"status after body": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "ok")
			w.WriteHeader(http.StatusTeapot)
		},
		"no content": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusNoContent)
			fmt.Fprint(w, "dropped")
		},
		"cookies": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Add("Set-Cookie", "a=1; Expires=Thu, 01 Jan 2099 00:00:00 GMT")
			w.Header().Add("Set-Cookie", "b=2")
			fmt.Fprint(w, r.Cookies())
		},
		"request": func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, r.Method, r.Host, r.URL, r.URL.Path, r.RequestURI, r.URL.Query(), r.ContentLength)
			fmt.Fprintf(w, "%q %q", r.Header.Values("Idempotency-Key"), r.Header.Values("Host"))
		},
		"binary body": echo,
	} {
		for _, method := range []string{http.MethodPost, http.MethodHead} {
			want, got := visit(t, h, method), visit(t, lambdahttp.Serve(function(h), t.TempDir()), method)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s, %s (-net/http +lambdahttp):\n%s", name, method, diff)
			}
		}
	}
}

func visit(t *testing.T, h http.Handler, method string) seen {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.Start()
	defer server.Close()
	r, err := http.NewRequest(method, server.URL+"//a%20b/%25/%23/é?q=1,2&q=%23", strings.NewReader("\xff\x00é"))
	if err != nil {
		t.Fatal(err)
	}
	r.Host = "perch.test:3000"
	r.Header.Set("Idempotency-Key", "one, two")
	r.Header.Set("Cookie", "x=1; y=2")
	reply, err := server.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	return seen{reply.StatusCode, string(body), reply.Header.Values("Set-Cookie"), reply.Header.Get("Late")}
}

func TestHeadHasNoBody(t *testing.T) {
	reply := answer(t, event(http.MethodHead, "/"), func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "text") })
	if reply.StatusCode != http.StatusOK || reply.Body != "" {
		t.Errorf("got %+v", reply)
	}
}

func TestPanicIsLoggedAndHidden(t *testing.T) {
	var log bytes.Buffer
	f := lambdahttp.Handle(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half a page")
		panic("the cause")
	}), slog.New(slog.NewTextHandler(&log, nil)))
	reply, err := f(t.Context(), event(http.MethodGet, "/"))
	if err != nil || reply.StatusCode != http.StatusInternalServerError || reply.Body != `{"error":"internal error"}` {
		t.Errorf("got %+v, %v", reply, err)
	}
	if !strings.Contains(log.String(), "the cause") {
		t.Errorf("log lacks the cause: %s", &log)
	}
}

func TestHandlerLearnsItsDeadlineAndThatItCannotStream(t *testing.T) {
	answer(t, event(http.MethodGet, "/"), func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).Flush(); !errors.Is(err, http.ErrNotSupported) {
			t.Errorf("Flush gave %v", err)
		}
		if _, ok := r.Context().Deadline(); !ok {
			t.Error("no deadline")
		}
	})
}

func TestRequestsAreLimitedAsEncoded(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		contentType, unit string
		size, status      int
	}{
		{"application/json", "a", 5 * mib, http.StatusOK},
		{"application/json", "a", 7 * mib, http.StatusRequestEntityTooLarge},
		{"application/json", `"`, 4 * mib, http.StatusRequestEntityTooLarge},
		{"application/gzip", "\x00", 4 * mib, http.StatusOK},
		{"application/gzip", "a", 5 * mib, http.StatusRequestEntityTooLarge},
	} {
		body := strings.Repeat(c.unit, c.size)
		r, w := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(body))), httptest.NewRecorder()
		r.Header.Set("Content-Type", c.contentType)
		lambdahttp.Serve(function(echo), t.TempDir()).ServeHTTP(w, r)
		if w.Code != c.status || (w.Code == http.StatusOK && w.Body.String() != body) {
			t.Errorf("%+v: got %d and %d bytes", c, w.Code, w.Body.Len())
		}
	}
}

func TestLongHeadIsRefused(t *testing.T) {
	w := httptest.NewRecorder()
	lambdahttp.Serve(function(echo), t.TempDir()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?q="+strings.Repeat("a", 10240), nil))
	if w.Code != http.StatusRequestHeaderFieldsTooLarge || !strings.Contains(w.Body.String(), "10240") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestReplyFitsLambdaOrSaysWhyNot(t *testing.T) {
	for size, status := range map[int]int{4 << 20: http.StatusOK, 5 << 20: http.StatusInternalServerError} {
		reply := answer(t, event(http.MethodGet, "/"), func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, strings.Repeat(`"`, size))
		})
		payload, err := json.Marshal(reply)
		if err != nil || reply.StatusCode != status || len(payload) > lambdahttp.MaxPayloadBytes {
			t.Errorf("%d bytes gave %d in %d bytes, %v", size, reply.StatusCode, len(payload), err)
		}
	}
}

func FuzzEvent(f *testing.F) {
	f.Add("/a%2Fb", "q=%", "a=1", "AAAA", true)
	f.Add("", "\n", ";", "!", true)
	f.Fuzz(func(t *testing.T, path, query, cookie, body string, encoded bool) {
		e := event(http.MethodPost, path)
		e.RawQueryString, e.Cookies, e.Body, e.IsBase64Encoded = query, []string{cookie}, body, encoded
		if reply := answer(t, e, echo); reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusBadRequest {
			t.Errorf("got %+v", reply)
		}
	})
}
