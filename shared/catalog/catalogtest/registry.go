// Package catalogtest has a registry on loopback that pages as the official one does.
package catalogtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Row is one version of a server.
type Row struct {
	Server json.RawMessage `json:"server"`
	Meta   struct {
		Official struct {
			Status    string    `json:"status"`
			UpdatedAt time.Time `json:"updatedAt"`
			IsLatest  bool      `json:"isLatest"`
		} `json:"io.modelcontextprotocol.registry/official"`
	} `json:"_meta"`
}

func (r Row) id() (name, version string) {
	var server struct{ Name, Version string }
	_ = json.Unmarshal(r.Server, &server) // a test may publish a malformed one
	return server.Name, server.Version
}

// Registry serves GET /v0.1/servers.
type Registry struct {
	URL string

	mu        sync.Mutex
	rows      map[string]Row // by name:version, which is also the cursor
	latest    map[string]string
	clock     time.Time
	requests  []url.Values
	served    int
	intercept func(http.ResponseWriter, *http.Request) bool
}

// NewRegistry starts an empty registry, which ends with the test.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{rows: map[string]Row{}, latest: map[string]string{}, clock: time.Date(2025, 12, 20, 0, 0, 0, 0, time.UTC)}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Add stores a row as it is.
func (r *Registry) Add(row Row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name, version := row.id()
	r.rows[name+":"+version] = row
	if row.Meta.Official.IsLatest {
		r.latest[name] = name + ":" + version
	}
}

// Publish makes a server.json the latest version of its server.
func (r *Registry) Publish(format string, args ...any) {
	row := Row{Server: fmt.Appendf(nil, format, args...)}
	name, _ := row.id()
	r.edit(name, func(old *Row) { old.Meta.Official.IsLatest = false })
	row.Meta.Official.Status, row.Meta.Official.IsLatest = "active", true
	r.Add(row)
	r.edit(name, func(*Row) {})
}

// SetStatus marks a server's latest version deprecated or deleted.
func (r *Registry) SetStatus(name, status string) {
	r.edit(name, func(row *Row) { row.Meta.Official.Status = status })
}

// Forget removes a server's latest version without a trace, as a private registry might.
func (r *Registry) Forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.rows, r.latest[name])
}

func (r *Registry) edit(name string, change func(*Row)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if row, ok := r.rows[r.latest[name]]; ok {
		change(&row)
		r.clock = r.clock.Add(time.Second)
		row.Meta.Official.UpdatedAt = r.clock
		r.rows[r.latest[name]] = row
	}
}

// Intercept gives f each request first. It returns true if it has answered.
func (r *Registry) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = f
}

// Take returns the queries asked, and the number of rows served, since it was last called.
func (r *Registry) Take() (requests []url.Values, rows int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, rows = r.requests, r.served
	r.requests, r.served = nil, 0
	return requests, rows
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, request.URL.Query())
	intercept := r.intercept
	r.mu.Unlock()
	if intercept != nil && intercept(w, request) {
		return
	}
	limit, err := strconv.Atoi(request.FormValue("limit"))
	if request.URL.Path != "/v0.1/servers" || err != nil || limit > 100 {
		http.Error(w, "not a request that the registry takes", http.StatusUnprocessableEntity)
		return
	}
	_ = json.NewEncoder(w).Encode(r.page(request.URL.Query(), limit))
}

type page struct {
	Servers  []Row `json:"servers"`
	Metadata struct {
		Count      int    `json:"count"`
		NextCursor string `json:"nextCursor,omitempty"`
	} `json:"metadata"`
}

func (r *Registry) page(query url.Values, limit int) (p page) {
	r.mu.Lock()
	defer r.mu.Unlock()
	since, _ := time.Parse(time.RFC3339, query.Get("updated_since"))
	for _, key := range slices.Sorted(maps.Keys(r.rows)) {
		meta := r.rows[key].Meta.Official
		if key <= query.Get("cursor") || !meta.UpdatedAt.After(since) ||
			query.Get("version") == "latest" && !meta.IsLatest || since.IsZero() && meta.Status == "deleted" {
			continue
		}
		p.Servers = append(p.Servers, r.rows[key])
		if len(p.Servers) == limit {
			p.Metadata.NextCursor = key
			break
		}
	}
	p.Metadata.Count = len(p.Servers)
	r.served += len(p.Servers)
	return p
}
