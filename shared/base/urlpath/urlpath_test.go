package urlpath_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"

	"perch/shared/base/urlpath"
)

func TestSegmentsAreWrittenAsDocumented(t *testing.T) {
	for name, want := range map[string]string{
		"": "", "a.md": "a.md", "ada@example.com": "ada@example.com", "docs/a.md": "~docs~2Fa.md", "what?.md": "~what~3F.md",
		".": "~~2E", "..": "~.~2E", "100%": "~100~25", "~": "~~7E", "é": "~~C3~A9",
	} {
		if got := urlpath.Segment(name); got != want {
			t.Errorf("%q is written %q, want %q", name, got, want)
		}
	}
}

func TestOtherTextWithATildeIsItsOwnName(t *testing.T) {
	for _, name := range []string{"~", "~notes", "backup~2024.md", "~$draft.docx", "a.md.~23~", "~/a.md", "~a~2Fb c", "~a~zz"} {
		if got := urlpath.Name(name); got != name {
			t.Errorf("%q was read as %q", name, got)
		}
	}
}

func TestAnotherEncodersEscapesAreRead(t *testing.T) {
	if got := urlpath.Name("~npm~2f~40acme~2Fpdf"); got != "npm/@acme/pdf" {
		t.Errorf("got %q", got)
	}
}

func FuzzSegment(f *testing.F) {
	for _, name := range []string{"a", "..", "~a~2Fb", "a%2Fb?#", "\xff\x00"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		segment := urlpath.Segment(name)
		if urlpath.Name(segment) != name || url.PathEscape(segment) != segment || path.Clean("/"+segment) != "/"+segment {
			t.Errorf("%q is written %q, and read as %q", name, segment, urlpath.Name(segment))
		}
	})
}

func TestADecodedNameGoesToTheRouteThatJoinsTheFewestSegments(t *testing.T) {
	mux := urlpath.NewMux()
	for _, pattern := range []string{"GET /docs/{name}", "GET /docs/{name}/chunks/{n}", "POST /docs/{name}/add", "GET /agents/{id}", "/"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "%s|%s|%s", r.Pattern, r.PathValue("name")+r.PathValue("id"), r.URL.RequestURI())
		})
	}
	for request, want := range map[string]string{
		"GET /docs/a/b.md?q=1":       "GET /docs/{name}|a/b.md|/docs/~a~2Fb.md?q=1",
		"GET /docs/a%2Fb.md":         "GET /docs/{name}|a/b.md|/docs/~a~2Fb.md",
		"GET /docs//a/../b/":         "GET /docs/{name}|/a/../b/|/docs/~~2Fa~2F..~2Fb~2F",
		"GET /docs/a/b/chunks/2":     "GET /docs/{name}/chunks/{n}|a/b|/docs/~a~2Fb/chunks/2",
		"GET /docs/a/chunks/b.md":    "GET /docs/{name}|a/chunks/b.md|/docs/~a~2Fchunks~2Fb.md",
		"GET /docs/a%2Fchunks%2F2":   "GET /docs/{name}|a/chunks/2|/docs/~a~2Fchunks~2F2",
		"GET /docs/io.test/add":      "GET /docs/{name}|io.test/add|/docs/~io.test~2Fadd",
		"POST /docs/io.test/add/add": "POST /docs/{name}/add|io.test/add|/docs/~io.test~2Fadd/add",
		"GET /agents/a/typo":         "/||/agents/a/typo",
		"GET /docs/":                 "/||/docs/",
	} {
		method, target, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(method, target, nil))
		if w.Body.String() != want {
			t.Errorf("%s: got %d %s, want %s", request, w.Code, w.Body, want)
		}
	}
}
