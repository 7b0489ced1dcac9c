package daemon_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/localdev/server/daemon"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

func get[T any](t *testing.T, c *client.Client, path string) T {
	t.Helper()
	reply, err := client.Get[T](t.Context(), c, path)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return reply
}

func TestOperatorSeesTheDaemonAndAnAgentDoesNot(t *testing.T) {
	m := perchtest.New(t)
	s := m.Serve()
	for _, request := range []string{"GET /status", "GET /clients", "GET /queues", "GET /usage", "GET /logs", "GET /events", "POST /exit"} {
		method, path, _ := strings.Cut(request, " ")
		for key, want := range map[string]int{s.AgentKey: http.StatusForbidden, "": http.StatusUnauthorized} {
			_, _, err := client.New(s.URL, key).Send(t.Context(), client.Request{Method: method, Path: path})
			if refusal, _ := errors.AsType[*v1.Error](err); refusal == nil || refusal.Status != want {
				t.Errorf("%s: got %v, want status %d", request, err, want)
			}
		}
	}
	connector := http.Header{daemon.ClientHeader: {daemon.Client{PID: 42, Name: "<cursor>"}.Encode()}, "X-Perch-Agent": {"app"}}
	apptest.Must(client.Do[json.RawMessage](t.Context(), s.Agent, client.Request{Method: http.MethodGet, Path: "/agents", Header: connector}))
	perchtest.Eventually(t, "the connector to be listed", func() bool { return len(get[[]daemon.Client](t, s.Admin, "/clients")) == 1 })

	if got := get[daemon.Status](t, s.Admin, "/status"); got.PID != s.PID || got.URL != s.URL || got.DataDir != m.Dirs.Data || got.Clients != 1 {
		t.Errorf("status: %+v", got)
	}
	if got := get[[]daemon.Usage](t, s.Admin, "/usage"); got[0].Part != "api" || got[0].Refused != 12 || got[0].Failed != 0 {
		t.Errorf("usage: %+v", got)
	}
	if got := get[[]daemon.Queue](t, s.Admin, "/queues"); !slices.Contains(got, daemon.Queue{Name: "outbox", Job: "alerts"}) {
		t.Errorf("queues: %+v", got)
	}
	if got := get[[]string](t, s.Admin, "/logs?tail=100"); !strings.Contains(strings.Join(got, "\n"), "msg=started") {
		t.Errorf("log: %q", got)
	}
	address := apptest.Must(url.Parse(s.URL))
	dashboard := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(address)
		r.Out.Header.Del("Origin")
	}}
	webtest.SignIn(t, dashboard, s.AdminKey).Open("/daemon").Expect("main", "<cursor>", "outbox", "msg=started", m.Dirs.Data)
}

func TestEventsAreLiveUntilTheKeyIsRevoked(t *testing.T) {
	s := perchtest.New(t).Serve()
	key := apptest.Must(client.Post[struct{ ID, Key string }](t.Context(), s.Admin, "/keys", []byte(`{"label":"watcher","role":"admin"}`)))
	conn, _, err := websocket.Dial(t.Context(), s.URL+"/api/v1/events", &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + key.Key}}}) //nolint:bodyclose // Dial closes it
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	await := func(message string) (e daemon.Event, err error) {
		for err == nil && !strings.HasPrefix(e.Message, message) {
			err = wsjson.Read(t.Context(), conn, &e)
		}
		return e, err
	}
	apptest.Must(await("Perch "))
	_, refusal := client.Get[json.RawMessage](t.Context(), s.Agent, "/agents/none?token=private")
	if e := apptest.Must(await("GET /api/v1/agents")); e.Message != "GET /api/v1/agents/none" || e.Status != http.StatusNotFound {
		t.Errorf("%+v, for %v", e, refusal)
	}
	apptest.Must(client.Do[json.RawMessage](t.Context(), s.Admin, client.Request{Method: http.MethodDelete, Path: "/keys/" + key.ID}))
	if _, err := await("DELETE"); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
		t.Errorf("after the key was revoked: %v", err)
	}
}

func TestStatusLogAndExit(t *testing.T) {
	m := perchtest.New(t)
	m.Run("exit").Expect(0, "No local Perch is running")
	m.Run("log").Expect(1, "has logged anything")
	s := m.Serve()
	m.Run("serve", "--port", "0").Expect(1, "already running", s.URL)
	m.Run("status").Expect(0, s.URL, fmt.Sprint("process ", s.PID), m.Dirs.Data)
	m.Run("status", "--data", filepath.Join(m.Home, "elsewhere")).Expect(1, "no local Perch")
	m.Run("log", "--tail", "0").Expect(1, "at least 1")

	// Somebody else's machine, whose commands talk to this Perch.
	other := perchtest.New(t)
	other.Env = append(other.Env, "PERCH_URL="+s.URL, "PERCH_API_KEY="+s.AdminKey)
	other.Run("exit").Expect(0, "No local Perch is running")
	other.Run("status").Expect(0, s.URL+" (from PERCH_URL)")

	m.Env = append(m.Env, "PERCH_URL="+apptest.Down(t), "PERCH_API_KEY=for-another-perch")
	m.Run("exit").Expect(0, "Perch has stopped")
	if log := m.Run("log", "--tail", "1").Expect(0, "msg=stopping").Stdout; strings.Count(log, "\n") != 1 {
		t.Errorf("the last line: %q", log)
	}
}

func TestStartOnDemandFindsAPortOrSaysWhyItFailed(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_agents"}}` + "\n"
	taken := apptest.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	m := perchtest.New(t)
	m.Write(m.Dirs.SettingsFile(), fmt.Sprintf("daemon: {port: %d}", taken.Addr().(*net.TCPAddr).Port))
	m.Pipe(call, "connect").Expect(0)
	perchtest.Eventually(t, "the daemon", func() bool {
		local, err := config.FindDaemon(m.Dirs.Data)
		return err == nil && local.URL != "http://"+taken.Addr().String()
	})

	broken := perchtest.New(t)
	broken.Write(filepath.Join(broken.Dirs.Data, "perch.db"), strings.Repeat("not a database", 100))
	perchtest.Eventually(t, "the reason", func() bool { return strings.Contains(broken.Pipe(call, "connect").Expect(0).Stdout, "not a database") })
}

func TestStartOnDemandTakesNoPortOrRetentionFromAProject(t *testing.T) {
	m := perchtest.New(t)
	m.Env = append(m.Env, "PORT=tcp://app:80", "PERCH_RETENTION_DAYS=would stop the start")
	m.Run("setup", "cursor").Expect(0, "Connected")
}
