// These tests run the perch program against a Perch, with a person at a browser.
package login_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// newcomer is Ada, who has accepted an invitation, and her machine.
type newcomer struct {
	*perchtest.Machine
	perch   *apptest.Perch
	browser *webtest.Person
	// tokenRequests counts what reaches the token endpoint. While loseAnswers is set, its answers never arrive.
	tokenRequests atomic.Int32
	loseAnswers   atomic.Bool
}

func arrive(t *testing.T) *newcomer {
	n := &newcomer{Machine: perchtest.New(t), perch: apptest.Start(t)}
	proxy := httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(n.perch.URL)))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == v1.TokenPath {
			n.tokenRequests.Add(1)
			if n.loseAnswers.Load() {
				proxy.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	n.perch.URL = front.URL
	invitation := apptest.Must(n.perch.Access.Invite(t.Context(), access.System(access.DefaultWorkspace, "test"), "ada@example.com", "", access.Member))
	n.browser = webtest.Visitor(t, front.URL).Join(invitation.URL(front.URL))
	return n
}

// begin starts `perch login` on a machine whose browser does nothing, and returns the address that it prints.
func (n *newcomer) begin(env ...string) (*perchtest.Dialog, string) {
	cmd := n.Command("login", n.perch.URL+"/mcp")
	cmd.Env = append(append(cmd.Env, "BROWSER=true"), env...)
	dialog := perchtest.Begin(n.T, cmd)
	return dialog, dialog.Link(n.perch.URL + "/")
}

func (n *newcomer) signIn(env ...string) *newcomer {
	n.T.Helper()
	dialog, link := n.begin(env...)
	n.browser.Allow(link)
	dialog.Wait().Expect(0, "as ada@example.com, in workspace default")
	return n
}

func (n *newcomer) file() config.LoginFile { return n.Dirs.LoginFile(n.perch.URL) }

func (n *newcomer) editLogin(edit func(*config.Login)) {
	login := apptest.Must(n.file().Read())
	edit(&login)
	if err := n.file().Write(login); err != nil {
		n.T.Fatal(err)
	}
}

// hook sends Claude Code's event, until the hook finishes in time, and returns what it printed.
func (n *newcomer) hook(event, session string) string {
	var result perchtest.Result
	perchtest.Eventually(n.T, "the hook to finish in time", func() bool {
		result = n.Pipe(`{"hook_event_name":"`+event+`","session_id":"`+session+`","cwd":"/src/shop"}`, "hook", "claude")
		return result.Stderr == ""
	})
	return result.Stdout
}

func (n *newcomer) awaitOwnedRun(id string) {
	n.T.Helper()
	awaitOwnedRun(n.perch, id)
}

// awaitOwnedRun waits for a run of Ada's. An empty id stands for any.
func awaitOwnedRun(p *apptest.Perch, id string) (found v1.Run) {
	p.T.Helper()
	perchtest.Eventually(p.T, "Ada's run "+id, func() bool {
		for _, agent := range apptest.Get[[]v1.Agent](p, "/agents") {
			for _, run := range apptest.Get[[]v1.Run](p, "/agents/"+agent.ID+"/runs") {
				if (id == "" || run.RunID == id) && run.Owner == "ada@example.com" {
					found = run
				}
			}
		}
		p.RunJobs()
		return found.RunID != ""
	})
	return found
}

func (n *newcomer) connect() *mcp.ClientSession {
	session := apptest.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(n.T.Context(), &mcp.CommandTransport{Command: n.Command("connect")}, nil))
	n.T.Cleanup(func() { _ = session.Close() })
	return session
}

// listAgents returns what the connector says if the call fails, and otherwise "".
func listAgents(t *testing.T, session *mcp.ClientSession) string {
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_agents"})
	switch {
	case err != nil:
		return err.Error()
	case result.IsError:
		return result.Content[0].(*mcp.TextContent).Text
	}
	return ""
}

func TestFromAnInvitationToAnOwnedRunWithNoKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ env, page string }{
		"in a browser": {env: "DISPLAY=:0", page: v1.AuthorizePath},
		"over SSH":     {env: "SSH_CONNECTION=1", page: v1.DevicePath},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := arrive(t)
			n.browser.Open("/setup").Expect("#no-key", "perch login '"+n.perch.Settings.PublicURL)
			opened := filepath.Join(n.Home, "opened")
			opener := n.Write("open.sh", `echo "$1" >`+opened+".new && mv "+opened+".new "+opened)
			dialog, link := n.begin(c.env, "BROWSER=sh "+opener)
			if !strings.HasPrefix(link, n.perch.URL+c.page+"?") {
				t.Fatalf("the link is %s", link)
			}
			if c.page == v1.AuthorizePath {
				perchtest.Eventually(t, "the browser to open", func() bool {
					address, _ := os.ReadFile(opened)
					return string(address) == link+"\n"
				})
			}
			n.browser.Open(link).Expect("main", "perch on "+apptest.Must(os.Hostname()))
			n.browser.Allow(link)
			dialog.Wait().Expect(0, "as ada@example.com, in workspace default")
			if mode := apptest.Must(os.Stat(string(n.file()))).Mode().Perm(); mode != 0o600 {
				t.Errorf("the tokens have the mode %o", mode)
			}

			n.Run("setup", "claude").Expect(0, "Connected to "+n.perch.URL)
			if answer := n.hook("UserPromptSubmit", "s1"); answer != "" {
				t.Errorf("the hook said %s", answer)
			}
			n.awaitOwnedRun("s1")
			n.browser.Open("/").Follow("#mine").Expect("main", "shop")

			var header struct{ Authorization string }
			if err := json.Unmarshal([]byte(n.Run("hook", "otel-headers", n.perch.URL).Expect(0).Stdout), &header); err != nil {
				t.Fatal(err)
			}
			n.perch.Do("", "POST //v1/logs", `{}`, "Authorization", header.Authorization).Expect(http.StatusOK)
			n.Run("status").Expect(0, "ada@example.com")
			n.Run("keys", "list").Expect(1, "an agent's rights only")
		})
	}
}

func TestOnlyPerchsOwnAnswerEndsASignIn(t *testing.T) {
	t.Parallel()
	n := arrive(t)
	answer := func(link string, params url.Values) int {
		asked := apptest.Must(url.Parse(link)).Query()
		if !params.Has("state") {
			params.Set("state", asked.Get("state"))
		}
		response := apptest.Must(http.Get(asked.Get("redirect_uri") + "?" + params.Encode())) //nolint:bodyclose // the next line does
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	dialog, link := n.begin()
	if status := answer(link, url.Values{"state": {"another"}, "code": {"planted"}, "iss": {n.perch.URL}}); status != http.StatusBadRequest {
		t.Errorf("a wrong state got %d", status)
	}
	answer(link, url.Values{"code": {"planted"}, "iss": {"https://other.example"}})
	dialog.Wait().Expect(1, "issuer")

	dialog, link = n.begin()
	apptest.Must(http.Get(n.browser.Open(link).Find("main a.button").AttrOr("href", ""))).Body.Close() //nolint:bodyclose // this line does
	dialog.Wait().Expect(1, "denied")
	if n.tokenRequests.Load() > 0 || n.file().Exists() {
		t.Error("a refused answer was redeemed, or saved")
	}

	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	n.Run("login", other.URL).Expect(1, "is not a Perch")
	n.Run("login", apptest.Down(t)).Expect(1, "cannot reach")
	n.Run("login").Expect(1, "give the address")
}

func TestProcessesThatComeTogetherRefreshOnce(t *testing.T) {
	t.Parallel()
	n := arrive(t).signIn()
	for name, expire := range map[string]func(){
		"by this machine's clock": func() { n.editLogin(func(l *config.Login) { l.ExpiresAt = time.Now() }) },
		"by Perch's clock alone":  func() { n.perch.Clock.Add(access.AccessTokenLasts) },
	} {
		expire()
		n.tokenRequests.Store(0)
		results := make([]perchtest.Result, 8)
		var together sync.WaitGroup
		for i := range results {
			together.Go(func() { results[i] = n.Run("agents") })
		}
		together.Wait()
		for _, result := range results {
			result.Expect(0)
		}
		if got := n.tokenRequests.Load(); got != 1 {
			t.Errorf("expired %s: %d refreshes", name, got)
		}
	}
}

func TestARefreshWhoseAnswerIsLostDoesNotSignOut(t *testing.T) {
	t.Parallel()
	n := arrive(t).signIn()
	n.editLogin(func(l *config.Login) { l.ExpiresAt = time.Now().Add(10 * time.Minute) })
	n.loseAnswers.Store(true)
	n.Run("agents").Expect(0) // on what is left of the access token
	n.loseAnswers.Store(false)
	n.perch.Clock.Add(8 * time.Hour)
	n.Run("agents").Expect(0)
}

func TestEachPartSaysThatALoginHasDiedAndANewOneMendsAll(t *testing.T) {
	t.Parallel()
	n := arrive(t).signIn()
	connector := n.connect()
	if failure := listAgents(t, connector); failure != "" {
		t.Fatal(failure)
	}
	n.perch.Do(n.perch.Admin, "DELETE /grants/"+apptest.Get[[]rest.OAuthGrant](n.perch, "/grants")[0].ID, nil).Expect(http.StatusNoContent)

	if failure := listAgents(t, connector); !strings.Contains(failure, "revoked") || !strings.Contains(failure, "perch login") {
		t.Errorf("the connector says %q", failure)
	}
	if answer := n.hook("UserPromptSubmit", "held"); !strings.Contains(answer, `"systemMessage":"Perch: Your sign-in`) {
		t.Errorf("the hook says %q", answer)
	}
	if answer := n.hook("UserPromptSubmit", "held"); answer != "" {
		t.Errorf("the hook says it again at once: %s", answer)
	}
	n.Run("status").Expect(1, "has ended", "perch login")
	n.Run("hook", "otel-headers", n.perch.URL).Expect(1, "perch login")
	n.Run("run", "--name", "job", "--", "echo", "ran").Expect(0, "ran\n", "perch login")

	n.signIn()
	n.awaitOwnedRun("held")
	if failure := listAgents(t, connector); failure != "" {
		t.Errorf("the connector still says %q", failure)
	}
}

func TestTheHookSaysThatAKeyHasDied(t *testing.T) {
	t.Parallel()
	n := arrive(t)
	key := apptest.Decode[rest.CreatedKey](n.perch.Do(n.perch.Admin, "POST /keys", `{"expires_at":"1d"}`))
	n.Use(n.perch.URL, key.Secret)
	n.perch.Clock.Add(24 * time.Hour)
	var answer string
	perchtest.Eventually(t, "a warning", func() bool {
		answer = n.hook("UserPromptSubmit", "s1")
		return answer != ""
	})
	if !strings.Contains(answer, "systemMessage") || !strings.Contains(answer, "expired at") {
		t.Errorf("the hook says %s", answer)
	}
}

func TestALoginWarnsInItsLastWeek(t *testing.T) {
	t.Parallel()
	n := arrive(t).signIn()
	n.perch.Access.UseProvider(nil)
	n.editLogin(func(l *config.Login) { l.ExpiresAt = time.Now() })
	n.Run("agents").Expect(0)
	if answer := n.hook("SessionStart", "early"); answer != "" {
		t.Errorf("with 30 days left, the hook says %s", answer)
	}
	n.awaitOwnedRun("early")

	n.perch.Clock.Add(24 * 24 * time.Hour)
	n.perch.RunJobs()
	n.Run("status").Expect(0, "lapses at", "perch login")
	n.Run("run", "--name", "job", "--", "true").Expect(0, "lapses at")
	if answer := n.hook("SessionStart", "late"); !strings.Contains(answer, "lapses at") {
		t.Errorf("with 6 days left, the hook says %q", answer)
	}
	n.perch.Clock.Add(6 * 24 * time.Hour)
	n.Run("agents").Expect(1, "lapsed", "perch login")
}

func TestLogoutEndsTheGrantAndHooksRecordNothingUntilTheNextLogin(t *testing.T) {
	t.Parallel()
	n := arrive(t)
	n.Run("logout").Expect(0, "not signed in")
	n.Run("setup", "claude", "--url", n.perch.URL, "--key", n.perch.Agent).Expect(0)
	n.signIn().signIn()
	if grants := apptest.Get[[]rest.OAuthGrant](n.perch, "/grants"); len(grants) != 1 {
		t.Errorf("a second login left %+v", grants)
	}
	login := apptest.Must(n.file().Read())
	n.Run("logout").Expect(0, "Signed out of "+n.perch.URL)
	n.perch.Do(login.AccessToken, "GET /me", nil).Expect(http.StatusUnauthorized)
	if left := string(apptest.Must(os.ReadFile(string(n.file())))); strings.Contains(left, "perch_") {
		t.Errorf("logout left %s", left)
	}
	n.Run("agents").Expect(1, "signed out", "perch login") // and not the key from before
	n.Run("logout").Expect(0, "not signed in")

	n.hook("UserPromptSubmit", "private")
	n.signIn().hook("UserPromptSubmit", "public")
	agent := awaitOwnedRun(n.perch, "public").AgentID
	if runs := apptest.Get[[]v1.Run](n.perch, "/agents/"+agent+"/runs"); len(runs) != 1 {
		t.Errorf("got %+v", runs)
	}
}

func TestSetupNeverSavesAnAdminKey(t *testing.T) {
	t.Parallel()
	n := arrive(t)
	n.Use(n.perch.URL, n.perch.Admin)
	n.Run("setup", "codex").Expect(0, "made the agent key", "Connected")
	saved := apptest.Must(config.Load(n.Dirs, "")).APIKey
	n.perch.Do(saved, "GET /me", nil).Expect(http.StatusOK, `"role":"agent"`)
	n.Run("setup", "claude").Expect(0, "Connected")
	if again := apptest.Must(config.Load(n.Dirs, "")).APIKey; again != saved {
		t.Error("a second setup made another key")
	}
}
