package catalog_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"perch/shared/base/fault"
	"perch/shared/catalog"
)

func (f *fixture) publishPackage(name, repository, pkg, more string) {
	f.registry.Publish(`{"name":%q,"version":"1","repository":{"url":%q},"packages":[{"registryType":"npm","identifier":%q%s}]}`, name, repository, pkg, more)
}

func TestARenamedServerHasOneRowUnderItsNewName(t *testing.T) {
	f := newFixture(t)
	f.publishPackage("io.test/former", "https://git.test/Acme/pdf.git", "pdf-mcp", "")
	f.publishPackage("com.acme/pdf", "https://git.test/acme/pdf/", "pdf-mcp", "")
	if counts := f.sync().Counts; counts != (catalog.Counts{Servers: 1, Merged: 1}) {
		t.Errorf("counts %+v", counts)
	}
	if d, found := f.describe("io.test/former"), f.search("former", 1); d.Name != "com.acme/pdf" || found[0] != d.Name {
		t.Errorf("the old name is described as %q, and finds %v", d.Name, found)
	}
	f.registry.SetStatus("com.acme/pdf", "deleted")
	f.sync()
	f.wantServers("io.test/former")
}

func TestDifferentServersStayApart(t *testing.T) {
	f := newFixture(t)
	f.publishPackage("io.test/mono-a", "https://git.test/acme/mono", "a", "")
	f.publishPackage("io.test/mono-b", "https://git.test/acme/mono", "b", "")
	f.publishPackage("io.test/proxied-a", "https://git.test/a/a", "proxy", "")
	f.publishPackage("io.test/proxied-b", "https://git.test/b/b", "proxy", "")
	f.publishPackage("io.test/suite-a", "", "suite", `,"packageArguments":[{"type":"positional","value":"a"}]`)
	f.publishPackage("io.test/suite-b", "", "suite", `,"packageArguments":[{"type":"positional","value":"b"}]`)
	for _, name := range []string{"a", "b"} {
		f.registry.Publish(`{"name":"io.test/hosted-%s","repository":{"url":"https://git.test/acme/hosted"},"remotes":[{"type":"sse","url":"https://%[1]s.test"}]}`, name)
	}
	if counts := f.sync().Counts; counts != (catalog.Counts{Servers: 8}) {
		t.Errorf("counts %+v", counts)
	}
}

func TestAnEntryOfNoUseIsDroppedWithItsReason(t *testing.T) {
	f := newFixture(t)
	f.registry.Publish(`{"name":"io.test/bare","description":"test"}`)
	f.registry.Publish(`{"name":"io.test/template","description":"An MCP server that provides [describe what your server does]"}`)
	f.registry.Publish(`{"name":"io.test/told","description":"Explains itself, but lists no address."}`)
	f.publish("io.test/silent", "1", "")
	if counts := f.sync().Counts; counts != (catalog.Counts{Servers: 2, Dropped: 2}) {
		t.Errorf("counts %+v", counts)
	}
	_, err := f.Describe(t.Context(), callerIn(ws), "io.test/bare")
	f.wantFault(err, fault.KindNotFound, "too little description")

	f.restart(map[string]string{"PERCH_CATALOG_MIN_DESCRIPTION": "0"})
	f.turn()
	f.wantServers("io.test/bare", "io.test/silent", "io.test/template", "io.test/told")
}

// otherSources serves PulseMCP, Glama and npm, the last two in two pages each.
func otherSources(t *testing.T, glamaDown *atomic.Bool) map[string]string {
	mux := http.NewServeMux()
	mux.HandleFunc("/v0.1/servers", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-API-Key") != "key" || r.Header.Get("X-Tenant-ID") != "tenant" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"servers":[{"server":{"name":"com.pulsemcp.mirror/pdf","version":"9","title":"PDF tools","packages":[{"registryType":"npm","identifier":"pdf-mcp"}]},
			"_meta":{"com.pulsemcp/server":{"visitorsEstimateLastFourWeeks":700},"com.pulsemcp/server-version":{"status":"active","isLatest":true}}}]}`)
	})
	mux.HandleFunc("/api/mcp/v1/servers", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer glama-key":
			w.WriteHeader(http.StatusUnauthorized)
		case glamaDown.Load():
			w.WriteHeader(http.StatusForbidden)
		case r.FormValue("after") == "":
			fmt.Fprint(w, `{"servers":[{"name":"PDF","namespace":"acme","description":"Fills in forms.","repository":{"url":"https://git.test/acme/pdf"}}],
				"pageInfo":{"hasNextPage":true,"endCursor":"1"}}`)
		default:
			fmt.Fprint(w, `{"servers":[{"id":"x1","name":"天气","namespace":"acme","description":"One of two in this repository.","repository":{"url":"https://git.test/acme/mono"}}],
				"pageInfo":{"hasNextPage":false,"endCursor":"2"}}`)
		}
	})
	mux.HandleFunc("/-/v1/search", func(w http.ResponseWriter, r *http.Request) {
		name := map[string]string{"0": "pdf-mcp", "1": "@acme/pdf-extras"}[r.FormValue("from")]
		fmt.Fprintf(w, `{"total":2,"objects":[{"downloads":{"monthly":9000},
			"package":{"name":%q,"version":"8","description":"From npm.","links":{"repository":"git+ssh://git@git.test/acme/pdf.git"}}}]}`, name)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return map[string]string{
		"PERCH_CATALOG_SOURCES": "npm, Glama,pulsemcp,registry", "PERCH_PULSEMCP_KEY": "key", "PERCH_PULSEMCP_TENANT": "tenant",
		"PERCH_PULSEMCP_URL": server.URL, "PERCH_GLAMA_URL": server.URL, "PERCH_GLAMA_KEY": "glama-key", "PERCH_NPM_URL": server.URL,
	}
}

func TestTheMostTrustedSourceNamesAServerAndTheOthersFillGaps(t *testing.T) {
	f := newFixture(t)
	var glamaDown atomic.Bool
	f.restart(otherSources(t, &glamaDown))
	f.publishPackage("com.acme/pdf", "https://git.test/acme/pdf", "pdf-mcp", "")
	f.publishPackage("io.test/mono-a", "https://git.test/acme/mono", "a", "")
	f.publishPackage("io.test/mono-b", "https://git.test/acme/mono", "b", "")
	f.sync()
	f.wantServers("com.acme/pdf", "glama/acme/x1", "io.test/mono-a", "io.test/mono-b", "npm/@acme/pdf-extras")
	d := f.describe("com.acme/pdf")
	if d.Version != "1" || d.Title != "PDF tools" || d.Description != "Fills in forms." || d.Popularity != 9000 ||
		!slices.Equal(d.Sources, []string{"registry", "pulsemcp", "glama", "npm"}) {
		t.Errorf("merged into %+v", d.Entry)
	}

	glamaDown.Store(true)
	f.registry.SetStatus("io.test/mono-b", "deleted")
	f.registry.SetStatus("io.test/mono-a", "deleted")
	f.wantText(f.sync().Summary, "Source glama failed: it answered 403 Forbidden")
	f.wantServers("com.acme/pdf", "glama/acme/x1", "npm/@acme/pdf-extras")

	f.restart(nil)
	f.turn()
	f.wantServers("com.acme/pdf")
}
