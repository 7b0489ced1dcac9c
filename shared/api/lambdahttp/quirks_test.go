package lambdahttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"perch/shared/api/lambdahttp"
	"perch/shared/store/table"
)

// eventOf returns the event that Serve makes of a request, or its refusal.
func eventOf(t *testing.T, r *http.Request) (event lambdahttp.Event, reply *httptest.ResponseRecorder) {
	reply = httptest.NewRecorder()
	lambdahttp.Serve(func(_ context.Context, e lambdahttp.Event) (lambdahttp.Reply, error) {
		event = e
		return lambdahttp.Reply{StatusCode: http.StatusOK}, nil
	}, t.TempDir()).ServeHTTP(reply, r)
	return event, reply
}

func TestServeDecodesAndCutsPathsAsAnHTTPAPIDoes(t *testing.T) {
	for sent, want := range map[string]string{
		"/a%2Fb": "/a/b", "/a%20b": "/a b", "/a%23b": "/a#b", "/a%3Fb/c": "/a", "/%CE%BB": "/λ",
		"/100%25": "/100%", "/%2E%2E": "/..", "/a+b": "/a+b", "/%FF": "/\uFFFD", "/~a~2Fb": "/~a~2Fb",
	} {
		event, _ := eventOf(t, httptest.NewRequest(http.MethodGet, sent+"?q=%2F", nil))
		if event.RawPath != want || event.RawQueryString != "q=%2F" {
			t.Errorf("%s arrived as %q with the query %q, want %q", sent, event.RawPath, event.RawQueryString, want)
		}
	}
}

func TestAWriteThatWouldGetAnotherTargetIsRefused(t *testing.T) {
	for sent, status := range map[string]int{
		"/a.md%3Fv=2": http.StatusBadRequest, "/a%2520b": http.StatusBadRequest,
		"/a%2Fb": http.StatusOK, "/100%25": http.StatusOK, "/a%23b": http.StatusOK,
	} {
		_, reply := eventOf(t, httptest.NewRequest(http.MethodDelete, sent, nil))
		if reply.Code != status || (status != http.StatusOK && !strings.Contains(reply.Body.String(), "~what~3F.md")) {
			t.Errorf("%s: got %d %s", sent, reply.Code, reply.Body)
		}
	}
}

func TestTheContentTypeDecidesHowABodyTravels(t *testing.T) {
	const sent, asText, asBase64 = "é\xff\xfe", "é\uFFFD\uFFFD", "w6n//g=="
	for contentType, want := range map[string]string{
		"text/markdown": asText, "Text/Plain; charset=latin1": asText, "application/xml": asText,
		"application/json": asBase64, // so that its route can refuse it
		"":                 asBase64, "application/x-www-form-urlencoded": asBase64, "application/json-patch+json": asBase64, "application/pdf": asBase64,
	} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(sent))
		r.Header.Set("Content-Type", contentType)
		if event, _ := eventOf(t, r); event.Body != want || event.IsBase64Encoded != (want == asBase64) {
			t.Errorf("%q: got %q, base64 %t", contentType, event.Body, event.IsBase64Encoded)
		}
	}
}

func TestHandleReadsAPathWhetherOrNotItWasDecoded(t *testing.T) {
	for rawPath, want := range map[string]string{
		"/a%20b": "/a b", "/a b": "/a b", "/100%25": "/100%", "/100%": "/100%", "/a#b": "/a#b", "/a?b": "/a?b", "/a%2Fb": "/a/b", "/λ": "/λ",
	} {
		reply := answer(t, event(http.MethodGet, rawPath), func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path, r.URL.RawQuery) })
		if reply.Body != want {
			t.Errorf("%s was read as %q", rawPath, reply.Body)
		}
	}
}

func TestGzippedJSONIsReadOrRefusedByName(t *testing.T) {
	gzipped := string(table.Gzip([]byte(`{"a":1}`)))
	show := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Content-Encoding"), ":")
		echo(w, r)
	}
	asText := func(body string) lambdahttp.Reply {
		e := event(http.MethodPost, "/v1/traces")
		e.Headers, e.Body = map[string]string{"content-type": "application/json", "content-encoding": "gzip"}, body
		return answer(t, e, show)
	}
	if reply := asText(string([]rune(gzipped))); reply.StatusCode != http.StatusUnsupportedMediaType || !strings.Contains(reply.Body, "http/protobuf") {
		t.Errorf("a destroyed body got %+v", reply)
	}
	if reply := asText(`{"a":1}`); reply.Body != `:{"a":1}` {
		t.Errorf("a body that the host inflated got %+v", reply)
	}

	r, w := httptest.NewRequest(http.MethodPost, "/v1/traces", strings.NewReader(gzipped)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Content-Encoding", "gzip")
	lambdahttp.Serve(function(show), t.TempDir()).ServeHTTP(w, r)
	if w.Body.String() != "gzip:"+gzipped {
		t.Errorf("on one machine the handler got %q", w.Body)
	}
}
