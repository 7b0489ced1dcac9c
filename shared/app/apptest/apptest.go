// Package apptest starts a whole Perch for a test: the real handlers on SQLite
// behind a loopback server, with a clock that the test moves and jobs that run
// when it says. Nothing that it starts reaches beyond loopback.
package apptest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/site"
	"perch/shared/base/settings"
	"perch/shared/search/embed/embedtest"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault/keyfile"
)

// Perch is a running Perch.
type Perch struct {
	*site.Site
	T     testing.TB
	URL   string
	Clock *Clock
	// Keys of the default workspace.
	Admin, Agent, Viewer string
}

// Clock stands still until it is moved.
type Clock struct{ moved atomic.Int64 }

// Epoch is where every Clock starts. It lies ahead, so that a table that
// expires items by the real time leaves a test's alone.
var Epoch = time.Date(2077, time.March, 1, 9, 0, 0, 0, time.UTC)

// Now is the clock's time.
func (c *Clock) Now() time.Time { return Epoch.Add(time.Duration(c.moved.Load())) }

// Add moves the clock.
func (c *Clock) Add(d time.Duration) { c.moved.Add(int64(d)) }

// Start starts a Perch, after adjust has had its say on the options.
func Start(t testing.TB, adjust ...func(*app.Options)) *Perch {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	p := &Perch{T: t, URL: "http://" + server.Listener.Addr().String(), Clock: &Clock{}}
	down := Down(t)
	options := app.Options{
		Settings: Must(settings.Load(func(name string) string {
			return map[string]string{
				"PERCH_PUBLIC_URL": p.URL, "PERCH_ALLOW_HOSTS": "127.0.0.1",
				"PERCH_REGISTRY_URL": down, "HF_ENDPOINT": down, "OLLAMA_URL": down,
			}[name]
		})),
		Table: tabletest.Temp(t), Blobs: Must(dir.Open(t.TempDir())), CacheDir: t.TempDir(),
		Now: p.Clock.Now, Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("tests look up no names")
		}},
	}
	options.KeyStore = keyfile.In(t.TempDir())
	options.Embedder = &embedtest.Fake{}
	for _, f := range adjust {
		f(&options)
	}
	p.Site = site.New(Must(app.New(options)))
	server.Config.Handler = Must(p.Handler())
	server.Start()
	t.Cleanup(func() {
		server.Close()
		p.Close()
	})
	p.Admin, p.Agent, p.Viewer = p.Key(access.DefaultWorkspace, access.Admin), p.Key(access.DefaultWorkspace, access.Agent), p.Key(access.DefaultWorkspace, access.Viewer)
	return p
}

// Down returns the address of a service that hangs up on every request.
func Down(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(server.Close)
	return server.URL
}

// Beside makes Start give a second instance of p, with nothing of p's in its memory.
func (p *Perch) Beside(o *app.Options) {
	o.Table, o.Blobs, o.Now, o.Tick = p.Options.Table, p.Options.Blobs, p.Now, p.Tick
	o.KeyStore = p.KeyStore
}

// Must returns a value that a test cannot do without.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Key makes a key, labelled with its role.
func (p *Perch) Key(workspace string, role access.Role) string {
	return Must(p.Access.CreateKey(p.T.Context(), access.System(workspace, "test"), string(role), role)).Secret
}

// Person is someone who has joined a workspace.
type Person struct {
	// Principal is the person, signed in.
	access.Principal
	// SignIn is the value of their sign-in cookie.
	SignIn string
	// Key is an agent key that they own. A viewer has none.
	Key string
}

// Person invites someone new to a Perch with no provider, and accepts for them.
func (p *Perch) Person(workspace, email string, role access.Role) Person {
	ctx, by := p.T.Context(), access.System(workspace, "test")
	invitation := Must(p.Access.Invite(ctx, by, email, "", role))
	person := Person{SignIn: Must(p.Access.Accept(ctx, invitation.Token, access.Principal{}, "test")).Token}
	person.Principal = Must(p.Access.Authenticate(ctx, access.Proof{Kind: access.ViaSignIn, Secret: person.SignIn}, access.View))
	if role != access.Viewer {
		person.Key = Must(p.Access.OrderKey(ctx, by, access.KeyOrder{Label: "laptop", Owner: email})).Secret
	}
	return person
}

// Workspace makes a workspace, and returns its admin key.
func (p *Perch) Workspace(name string) string {
	return Must(p.Access.CreateWorkspace(p.T.Context(), access.System(access.DefaultWorkspace, "test"), name)).Secret
}

// RunJobs runs the named jobs in order or, with no names, those of a tick.
func (p *Perch) RunJobs(names ...string) {
	p.T.Helper()
	if len(names) == 0 {
		names = []string{"alerts", "silence", "alerts"}
	}
	for _, name := range names {
		if err := p.Job(name).Run(p.T.Context(), nil); err != nil {
			p.T.Fatal(err)
		}
	}
}

// Advance lets the jobs finish what is waiting, moves the clock, and runs them again.
func (p *Perch) Advance(d time.Duration) {
	p.T.Helper()
	p.RunJobs("alerts")
	p.Clock.Add(d)
	p.RunJobs("silence", "alerts")
}
