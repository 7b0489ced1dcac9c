package app_test

import (
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"perch/shared/api/lambdahttp"
	"perch/shared/app/apptest"
	"perch/shared/base/urlpath"
	"perch/web/webtest"
)

var namedWildcard = regexp.MustCompile(`\{(\w+)(?:\.\.\.)?\}`)

// fill puts a name, as write writes it, in each wildcard of a pattern. {n} is a number.
func fill(pattern, name string, write func(string) string) (request string, values []string) {
	request = namedWildcard.ReplaceAllStringFunc(pattern, func(found string) string {
		if found == "{n}" {
			values = append(values, "7")
			return "7"
		}
		values = append(values, name)
		return write(name)
	})
	return request, values
}

// echoRoutes returns a function that answers each pattern with itself and its wildcards' values.
func echoRoutes(patterns []string) lambdahttp.Function {
	mux := urlpath.NewMux()
	for _, pattern := range patterns {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var values []string
			for _, found := range namedWildcard.FindAllStringSubmatch(pattern, -1) {
				values = append(values, r.PathValue(found[1]))
			}
			fmt.Fprintf(w, "%s %q", pattern, values)
		})
	}
	return lambdahttp.Handle(mux, slog.New(slog.DiscardHandler))
}

// throughEachHost returns the answers to a request behind a host that leaves a path
// alone, behind perch serve, and behind one that decodes it twice, as AWS is said to.
func throughEachHost(t *testing.T, function lambdahttp.Function, local http.Handler, request string) []string {
	method, target, _ := strings.Cut(request, " ")
	direct := func(rawPath string) string {
		event := lambdahttp.Event{RawPath: rawPath}
		event.RequestContext.HTTP.Method = method
		return apptest.Must(function(t.Context(), event)).Body
	}
	served := httptest.NewRecorder()
	local.ServeHTTP(served, httptest.NewRequest(method, target, nil))
	once, _, _ := strings.Cut(apptest.Must(url.PathUnescape(target)), "?")
	return []string{direct(target), served.Body.String(), direct(apptest.Must(url.PathUnescape(once)))}
}

func TestEveryRouteAndPageReadsBackAnyNameOnAnyHost(t *testing.T) {
	p := apptest.Start(t)
	random := rand.New(rand.NewPCG(17, 2))
	awkward := []string{"/", "//", "?", "#", "%", "%2F", "%25", "..", " ", "+", "~", "~2F", `\`, ";", "鳥", "\xff", "\n"}
	for _, patterns := range [][]string{servedRoutes(p), servedPages(p)} {
		patterns = slices.DeleteFunc(patterns, func(pattern string) bool { return strings.Contains(pattern, " //") })
		function := echoRoutes(patterns)
		local := lambdahttp.Serve(function, t.TempDir())
		words := regexp.MustCompile(`[a-z-]+`).FindAllString(namedWildcard.ReplaceAllString(strings.Join(patterns, " "), ""), -1)
		expect := func(pattern, name string, write func(string) string) {
			request, values := fill(pattern, name, write)
			for host, got := range throughEachHost(t, function, local, request) {
				if want := fmt.Sprintf("%s %q", pattern, values); got != want {
					t.Errorf("%s, on host %d: got %s, want %s", request, host, got, want)
				}
			}
		}
		for _, pattern := range patterns {
			if !namedWildcard.MatchString(pattern) {
				continue
			}
			names := []string{".", "..", "..."}
			for range 10 {
				name := ""
				for range 1 + random.IntN(3) {
					name += awkward[random.IntN(len(awkward))] + words[random.IntN(len(words))]
				}
				names = append(names, name+[]string{"", "/", "."}[random.IntN(3)])
			}
			for _, name := range names {
				expect(pattern, name, urlpath.Segment)
			}
			if strings.Contains(pattern, "{name}") {
				slashed := strings.ReplaceAll(namedWildcard.ReplaceAllStringFunc(pattern, keepOnlyName), "{name}", "NAME")
				for _, name := range []string{"docs/a.md", "/srv/../my docs/chunks/a.md", "io.github.acme/weather", "npm/@acme/pdf"} {
					for host, got := range throughEachHost(t, function, local, strings.Replace(slashed, "NAME", url.PathEscape(name), 1)) {
						if !strings.HasPrefix(got, pattern+" ") || !strings.Contains(got, fmt.Sprintf("%q", name)) {
							t.Errorf("%s with %s percent-encoded, on host %d: got %s", pattern, name, host, got)
						}
					}
				}
			}
		}
	}
}

// keepOnlyName fills each wildcard but {name} with a plain value.
func keepOnlyName(found string) string {
	if found == "{name}" {
		return found
	}
	return "7"
}

func TestTheRealFacesRouteAnAwkwardName(t *testing.T) {
	p := apptest.Start(t)
	const name = "../a?b#c%"
	for _, pattern := range servedRoutes(p) {
		if request, values := fill(pattern, name, urlpath.Segment); len(values) > 0 {
			if reply := p.Do("", request, nil); reply.Status != http.StatusUnauthorized {
				t.Errorf("%s did not reach its route, which asks for a key: %d", request, reply.Status)
			}
		}
	}
	stranger := webtest.Stranger(t, apptest.Must(p.Dashboard()))
	for _, pattern := range servedPages(p) {
		request, values := fill(pattern, name, urlpath.Segment)
		if target, isGet := strings.CutPrefix(request, "GET "); isGet && len(values) > 0 {
			if next := stranger.Open(target).URL.Query().Get("next"); next != target {
				t.Errorf("after signing in, %s would lead to %q", target, next)
			}
		}
	}
	p.Do(p.Admin, "GET /catalog/servers/"+urlpath.Segment(name), nil).Expect(http.StatusNotFound, name)
}

// Percent-encoding does not survive API Gateway, so no address of Perch's own may be made with it.
func TestNoPathOfPerchIsPercentEncoded(t *testing.T) {
	allowed := []string{"shared/gateway/secrets.go"} // which looks for a secret in another server's reply
	module := os.DirFS("../..")
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || slices.Contains(allowed, name) || strings.HasPrefix(name, "infra/"):
			return nil
		}
		if strings.Contains(string(apptest.Must(fs.ReadFile(module, name))), "url.PathEscape") {
			t.Errorf("%s uses url.PathEscape; use urlpath.Segment", name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
