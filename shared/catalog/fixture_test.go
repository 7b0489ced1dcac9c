package catalog_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/base/settings"
	"perch/shared/catalog"
	"perch/shared/catalog/catalogtest"
	"perch/shared/catalog/source"
	"perch/shared/gateway"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault/vaulttest"
)

const ws = "default"

// fixture is a catalog on a loopback registry, with no way to look a name up.
type fixture struct {
	testing.TB
	*catalog.Service
	registry *catalogtest.Registry
	config   catalog.Config
	elapsed  atomic.Int64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func callerIn(workspace string) access.Principal { return access.System(workspace, "test") }

func newFixture(t testing.TB) *fixture { return newFixtureWith(t, &embedtest.Fake{}) }

func newFixtureWith(t testing.TB, embedder embed.Embedder) *fixture {
	f := &fixture{TB: t, registry: catalogtest.NewRegistry(t)}
	offline := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("tests ask no name server")
	}}
	blobs := must(dir.Open(t.TempDir()))
	f.config = catalog.Config{
		Table: tabletest.Temp(t), Blobs: blobs, Now: f.now, Guard: must(egress.New([]string{"allowed.test"}, offline)),
		Indexes:     index.New(blobs, embedder, f.now, slog.New(slog.DiscardHandler)),
		WakeIndexer: func(context.Context) error { return nil },
	}
	f.config.Vault = vaulttest.New(t, f.config.Table)
	questions := ask.New(ask.Config{Table: f.config.Table, Now: f.now})
	f.config.Gateway = gateway.New(gateway.Config{Table: f.config.Table, Ask: questions, Vault: f.config.Vault, Guard: f.config.Guard, Now: f.now})
	t.Cleanup(f.config.Indexes.Close)
	f.restart(nil)
	return f
}

// restart makes a new Service over the same storage, with these settings.
func (f *fixture) restart(env map[string]string) {
	s := must(settings.Load(func(name string) string {
		if value, ok := env[name]; ok || !strings.HasSuffix(name, "_URL") {
			return value
		}
		return f.registry.URL // so that no default address is ever asked
	}))
	f.config.Sources, f.config.SyncEvery = source.Configured(s, f.now), s.Catalog.SyncEvery
	f.config.MinDescription, f.config.MaxChars = s.Catalog.MinDescription, s.Catalog.MaxChars
	f.Service = catalog.New(f.config)
}

func (f *fixture) now() time.Time {
	return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(f.elapsed.Load()))
}

func (f *fixture) advance(d time.Duration) { f.elapsed.Add(int64(d)) }

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// turn runs the job once.
func (f *fixture) turn() catalog.Status {
	f.Helper()
	f.check(f.RunDue(f.Context(), nil))
	return must(f.Status(f.Context()))
}

func (f *fixture) sync() catalog.Status {
	f.Helper()
	must(f.Sync(f.Context(), access.System(access.DefaultWorkspace, "test")))
	return f.turn()
}

// embed does the indexer's work.
func (f *fixture) embed() {
	for must(f.config.Indexes.Tend(f.Context(), "")) {
	}
}

// publish adds a server with an address.
func (f *fixture) publish(name, version, description string) {
	f.registry.Publish(`{"name":%q,"version":%q,"description":%q,"remotes":[{"type":"streamable-http","url":"https://example.test/%s"}]}`,
		name, version, description, name)
}

func names(rows []catalog.Row) []string {
	list := make([]string, len(rows))
	for i, row := range rows {
		list[i] = row.Name
	}
	return list
}

func (f *fixture) search(query string, limit int) []string {
	return names(must(f.Search(f.Context(), callerIn(ws), query, limit)).Servers)
}

func (f *fixture) describe(name string) catalog.Description {
	f.Helper()
	d, err := f.Describe(f.Context(), callerIn(ws), name)
	f.check(err)
	return d
}

func (f *fixture) wantServers(want ...string) {
	f.Helper()
	if got := names(must(f.List(f.Context(), callerIn(ws), "", 100)).Servers); !slices.Equal(got, want) {
		f.Fatalf("the catalog has %v, want %v", got, want)
	}
}

func (f *fixture) wantFault(err error, kind fault.Kind, text string) {
	f.Helper()
	if !fault.Is(err, kind) || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, want a fault of kind %d with %q", err, kind, text)
	}
}

func (f *fixture) wantText(got, want string) {
	f.Helper()
	if !strings.Contains(got, want) {
		f.Errorf("got %q, want %q in it", got, want)
	}
}
