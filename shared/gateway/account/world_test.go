// These tests run a whole Perch, as accounts join the gateway, the dashboard and both APIs.
package account_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/table"
	"perch/web/webtest"
)

const workspace = access.DefaultWorkspace

// world is a Perch, and a server that takes only OAuth.
type world struct {
	*apptest.Perch
	t   *testing.T
	up  *upstreamtest.Protected
	log *lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func newWorld(t *testing.T, adjust ...func(*app.Options)) *world {
	t.Parallel()
	w := &world{t: t, up: upstreamtest.NewProtected(t), log: &lockedBuffer{}}
	w.Perch = apptest.Start(t, append(adjust, func(o *app.Options) {
		o.Log = slog.New(slog.NewTextHandler(io.MultiWriter(w.log, t.Output()), &slog.HandlerOptions{Level: slog.LevelDebug}))
	})...)
	return w
}

// add adds the server as "work". more is further members of the request.
func (w *world) add(more string) gateway.Server {
	w.t.Helper()
	return apptest.Decode[gateway.Server](w.Do(w.Admin, "POST /servers", `{"name":"work","url":"`+w.up.URL+`"`+more+`}`))
}

func (w *world) server() gateway.Server { return apptest.Get[gateway.Server](w.Perch, "/servers/work") }

// user is someone with a browser and an agent.
type user struct {
	apptest.Person
	name    string
	browser *webtest.Person
	agent   apptest.Session
}

// user has a key of their own making.
func (w *world) user(name string, role access.Role) user {
	u := user{Person: w.Person(workspace, name+"@example.com", role), name: name}
	u.Key = apptest.Must(w.Access.OrderKey(w.t.Context(), u.Principal, access.KeyOrder{Label: "own", Owner: u.Owner.Email})).Secret
	u.browser, u.agent = webtest.Visitor(w.t, w.URL).Holding(u.SignIn), w.Connect(u.Key, apptest.Connection{})
	return u
}

// withKeys is whoever has the admin key in their browser, and the agent key in their agent.
func (w *world) withKeys(name string) user {
	return user{name: name, browser: webtest.Visitor(w.t, w.URL).SignIn(w.Admin), agent: w.Connect(w.Agent, apptest.Connection{})}
}

var address = regexp.MustCompile(`http://\S+/accounts/[^\s"]+`)

// refusedWithLink calls a tool that must be refused with some words, and returns the link.
func (w *world) refusedWithLink(agent apptest.Session, tool string, says ...string) string {
	w.t.Helper()
	text, failed := agent.Try(tool, `{}`)
	link := address.FindString(text)
	if !failed || link == "" {
		w.t.Fatalf("%s: failed %v, with no link: %s", tool, failed, text)
	}
	wantAll(w.t, tool, text, says...)
	return link
}

// press opens a link and presses Connect, and returns the page on which the browser ends.
func (w *world) press(u user, link string) webtest.Page {
	w.t.Helper()
	w.up.SignInAs(u.name)
	page := u.browser.Open(link).Expect("main button.primary", "Connect")
	return page.Submit(page.URL.EscapedPath() + "/connect")
}

func (w *world) connect(users ...user) {
	w.t.Helper()
	for _, u := range users {
		w.press(u, "/accounts/work").Expect(".notice.ok", "Connected")
	}
}

// wantCaller checks on whose session, and with whose token, an agent's call arrives.
func (w *world) wantCaller(agent apptest.Session, name string) {
	w.t.Helper()
	apptest.WantToolText(w.t, agent, "work__whoami", `{}`, false, name+" as "+name+" with Bearer [redacted]")
}

// listed is the names of all that an agent is listed of the server.
func listed(t *testing.T, agent apptest.Session) string {
	t.Helper()
	var names []string
	for _, tool := range apptest.Must(agent.ListTools(t.Context(), nil)).Tools {
		names = append(names, tool.Name)
	}
	for _, prompt := range apptest.Must(agent.ListPrompts(t.Context(), nil)).Prompts {
		names = append(names, "prompt:"+prompt.Name)
	}
	for _, resource := range apptest.Must(agent.ListResources(t.Context(), nil)).Resources {
		names = append(names, "resource:"+resource.Name)
	}
	var own []string
	for _, name := range names {
		if strings.Contains(name, "work__") {
			own = append(own, strings.Replace(name, "work__", "", 1))
		}
	}
	return strings.Join(own, " ")
}

// stored returns the items of the kinds with these names.
func (w *world) stored(kinds ...string) (items []table.Item) {
	for cursor, more := "", true; more; more = cursor != "" {
		page := apptest.Must(w.Table.Scan(w.t.Context(), cursor))
		for _, it := range page.Items {
			for _, kind := range kinds {
				if app.RecordKinds.Of(it.Key).Name == kind {
					items = append(items, it)
				}
			}
		}
		cursor = page.Next
	}
	return items
}

// wantAccounts checks how many accounts Perch stores, and how many grants the service has in force.
func (w *world) wantAccounts(n int) {
	w.t.Helper()
	want(w.t, "stored accounts", len(w.stored("upstream account")), n)
	want(w.t, "grants in force", w.up.Counts().Grants, n)
	if n == 0 {
		want(w.t, "personal lists", len(w.stored("personal lists", "personal list part")), 0)
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s = %v, want %v", what, got, wanted)
	}
}

func wantAll(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s has no %q: %.1000s", what, part, text)
		}
	}
}

func wantNone(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s has %q: %.1000s", what, part, text)
		}
	}
}

// at answers the requests to a path in the server's place.
func at(path string, answer http.HandlerFunc) upstreamtest.Protection {
	return upstreamtest.Protection{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == path {
			answer(w, r)
		}
		return r.URL.Path == path
	}}
}

func says(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}
