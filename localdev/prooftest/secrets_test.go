package prooftest

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/vault/keyfile"
	"perch/web/webtest"
)

// secretUser is a Perch with a secret of each kind, and the services that want them.
type secretUser struct {
	*apptest.Perch
	t        *testing.T
	receiver *channeltest.Receiver
	upstream *upstreamtest.Mock
	rule     string
	runs     int
}

var secretNames = []string{
	"the URL of server wiki", "the header Authorization of server wiki", "the secret token of catalog server io.test/weather",
	"the signing secret of alert rule 'errors'", "the webhook URL of alert rule 'errors'",
}

func newSecretUser(t *testing.T) *secretUser {
	t.Parallel()
	u := &secretUser{t: t, receiver: channeltest.New(t, "generic"), upstream: upstreamtest.NewMock(t, "find")}
	public, registry := upstreamtest.NewMock(t, "forecast"), catalogtest.NewRegistry(t)
	u.upstream.Token, public.Token = "s3cret-header", "s3cret-catalog"
	registry.Publish(`{"name":"io.test/weather","version":"1","description":"Forecasts of rain and wind for any town","remotes":[{"type":"streamable-http","url":%q,
		"headers":[{"name":"Authorization","value":"Bearer {token}","variables":{"token":{"isSecret":true}}}]}]}`, public.URL)
	u.Perch = apptest.Start(t, func(o *app.Options) { o.Settings.RegistryURL = registry.URL })
	u.rule = apptest.Decode[rest.Rule](u.admin("POST /alerts", `{"name":"errors","condition":"agent_error","channel_type":"generic","webhook_url":%q}`, u.receiver.URL+"?key=s3cret-hook")).ID
	u.admin("POST /servers", `{"name":"wiki","url":%q,"headers":{"Authorization":"Bearer s3cret-header"}}`, u.upstream.URL+"?key=s3cret-url")
	u.admin("POST /catalog/sync", "")
	u.RunJobs("catalog")
	u.admin("PUT /catalog/grants/"+publicServer, `{"approved":true,"secrets":{"token":"s3cret-catalog"}}`)
	return u
}

func (u *secretUser) admin(request, body string, args ...any) apptest.Reply {
	u.t.Helper()
	reply := u.Do(u.Admin, request, fmt.Sprintf(body, args...))
	if reply.Status >= http.StatusMultipleChoices {
		u.t.Fatalf("%s: %d %s", request, reply.Status, reply.Body)
	}
	return reply
}

// restart puts an instance that knows no key in the place of the present one.
func (u *secretUser) restart() {
	clock, last := u.Clock, u.Perch
	u.Perch = apptest.Start(u.t, last.Beside, func(o *app.Options) { o.Settings.RegistryURL = last.Settings.RegistryURL })
	u.Clock = clock
}

// loseKey returns what puts the key back, over any other.
func (u *secretUser) loseKey() (putBack func()) {
	file := string(u.KeyStore.(keyfile.File))
	key := apptest.Must(os.ReadFile(file))
	must(u.t, os.Remove(file))
	u.restart()
	return func() { must(u.t, os.WriteFile(file, key, 0o600)) }
}

func (u *secretUser) fail() {
	u.runs++
	u.admin("POST /errors", `{"agent":"etl","run_id":"run-%d","message":"no rows"}`, u.runs)
	u.RunJobs("alerts")
}

func (u *secretUser) expectUnreadable(want ...string) {
	u.t.Helper()
	if got := apptest.Get[rest.Health](u.Perch, "/health").UnreadableSecrets; !slices.Equal(got, want) {
		u.t.Errorf("health names %q, want %q", got, want)
	}
}

const callWeather = `{"server":"io.test/weather","tool":"forecast"}`

// expectAllSent has each secret sent to a service, of which the servers refuse a wrong one.
func (u *secretUser) expectAllSent() {
	u.t.Helper()
	u.expectUnreadable()
	session := u.Connect(u.Agent, apptest.Connection{})
	apptest.WantToolText(u.t, session, "wiki__find", "{}", false, "find")
	apptest.WantToolText(u.t, session, "call_mcp_tool", callWeather, false)
	u.admin("GET /servers/wiki", "").Expect(http.StatusOK, `"health":"ok"`)
	u.admin("POST /alerts/"+u.rule+"/test", "").Expect(http.StatusOK, `"delivered":true`)
	if found := secretsInTable(u.t, u.Table); len(found) > 0 {
		u.t.Errorf("the table has %q", found)
	}
}

func TestALostKeyStopsOnlyWhatNeedsASecretUntilItIsBack(t *testing.T) {
	u := newSecretUser(t)
	team := u.Workspace("team")
	putBack := u.loseKey()
	u.fail()
	u.Advance(time.Hour)
	u.RunJobs("catalog", "migration", "retention")

	u.expectUnreadable(secretNames...)
	if health := u.Do(team, "GET /health", nil).Body; strings.Contains(string(health), "unreadable") {
		t.Errorf("another workspace sees %s", health)
	}
	remote(t, adminOf(u.Perch)).Run("status").Expect(1, secretNames...)
	u.admin("GET /alerts/history", "").Expect(http.StatusOK, `"pending"`, "cannot read the webhook URL of alert rule 'errors'")
	u.admin("GET /servers", "").Expect(http.StatusOK, `"health":"failing"`, "cannot read the URL of server wiki")
	u.admin("GET /servers/wiki/tools", "").Expect(http.StatusOK, "find")
	u.Do(u.Admin, "POST /sealing-key/rotate", nil).Expect(http.StatusConflict, "lacks the present one")
	session := u.Connect(u.Agent, apptest.Connection{})
	apptest.WantToolText(t, session, "wiki__find", "{}", true, "cannot read the URL of server wiki")
	apptest.WantToolText(t, session, "call_mcp_tool", callWeather, true, "cannot read the secret token")
	person := webtest.SignIn(t, apptest.Must(u.Dashboard()), u.Admin)
	person.Open("/settings").Expect("#unreadable", secretNames...)
	person.Open("/alerts").Expect("main", "secret unreadable")
	person.Open("/servers/wiki").Expect("main", "cannot read the URL")
	person.Open("/catalog/servers/"+publicServer).Expect("main", "cannot read the secret token")

	// Edits that bring no secret keep those that cannot be read.
	person.Open("/alerts/"+u.rule).Submit("/alerts/"+u.rule, "silence_minutes", "7").Expect(".notice.ok")
	u.admin("PATCH /servers/wiki", `{"instructions":"Search first."}`)
	u.admin("PUT /catalog/grants/"+publicServer, `{"approved":true}`)

	putBack()
	u.Advance(10 * time.Minute)
	if posts := u.receiver.Accepted(); len(posts) != 1 || !strings.Contains(posts[0].Body, "no rows") {
		t.Errorf("the receiver got %v", posts)
	}
	u.expectAllSent()
}

func TestReplacementsAreTakenOneByOneAndOutliveTheLostKeysReturn(t *testing.T) {
	u := newSecretUser(t)
	putBack := u.loseKey()
	u.fail()
	u.admin("PATCH /servers/wiki", `{"url":%q}`, u.upstream.URL+"?key=s3cret-new")
	u.expectUnreadable(secretNames[1:]...)
	u.upstream.Token = "s3cret-new"
	u.admin("PATCH /servers/wiki", `{"headers":{"Authorization":"Bearer s3cret-new"}}`)
	u.admin("PUT /catalog/grants/"+publicServer, `{"secrets":{"token":"s3cret-catalog"}}`)
	u.admin("PATCH /alerts/"+u.rule, `{"webhook_url":%q}`, u.receiver.URL)
	u.expectUnreadable("the signing secret of alert rule 'errors'")
	u.admin("POST /alerts/"+u.rule+"/secret", "")
	u.RunJobs("alerts")
	if posts := u.receiver.Accepted(); len(posts) != 1 {
		t.Errorf("the alert that waited was sent %d times", len(posts))
	}
	u.expectAllSent()

	putBack()
	u.restart()
	u.expectAllSent()
}

func TestARotationSealsEverySecretAgainBesideAStaleInstance(t *testing.T) {
	u := newSecretUser(t)
	sealed := func() (ids []string) {
		for _, it := range scan(t, u.Table) {
			for _, rest := range strings.Split(string(it.Data), `"$sealed":"`)[1:] {
				id, _, _ := strings.Cut(rest, ".")
				ids = append(ids, id)
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(ids)))
	}
	before, oldKey := sealed(), apptest.Must(u.KeyStore.Load(t.Context()))
	other := apptest.Start(t, u.Beside)
	remote(t, adminOf(other)).Run("sealing-key", "rotate").Expect(0, "sealing.key")
	u.admin("GET /sealing-key", "").Expect(http.StatusOK, `"resealing":true`)
	u.expectAllSent()
	other.RunJobs("migration")
	u.admin("GET /sealing-key", "").Expect(http.StatusOK, `"resealing":false`)
	rotated := sealed()
	if len(before) != 1 || len(rotated) != 1 || before[0] == rotated[0] {
		t.Errorf("the data keys %q became %q", before, rotated)
	}

	// With the clock still, the first instance takes the old data key for the current one.
	u.admin("PATCH /servers/wiki", `{"headers":{"X-Late":"s3cret-late"}}`)
	if late := sealed(); len(late) != 2 {
		t.Errorf("the data keys in use are %q", late)
	}
	u.Clock.Add(time.Hour)
	other.RunJobs("migration")
	if last := sealed(); !slices.Equal(last, rotated) {
		t.Errorf("after the second pass, the data keys in use are %q", last)
	}
	u.restart()
	u.expectAllSent()

	must(t, u.KeyStore.Replace(t.Context(), oldKey))
	u.restart()
	u.expectUnreadable(slices.Insert(slices.Clone(secretNames), 2, "the header X-Late of server wiki")...)
}

func TestABackupIsSealedAgainUnderAnotherKeyAndSaysWhatItLacks(t *testing.T) {
	u := newSecretUser(t)
	whole := backUp(t, adminOf(u.Perch))
	if found := secretsIn(gunzipped(whole)); len(found) != len(secretNames) {
		t.Errorf("the backup has %q", found)
	}
	elsewhere := *u
	elsewhere.Perch = apptest.Start(t, func(o *app.Options) { o.Settings.RegistryURL = u.Settings.RegistryURL })
	restore(t, adminOf(elsewhere.Perch), whole).Expect(0)
	elsewhere.admin("POST /catalog/sync", "")
	elsewhere.RunJobs("catalog")
	elsewhere.expectAllSent()

	putBack := u.loseKey()
	lacking := whole + ".lacking"
	remote(t, adminOf(u.Perch)).Run("backup", lacking).Expect(0, append(secretNames, "lacks these secrets", "in workspace default")...)
	restore(t, adminOf(elsewhere.Perch), "--overwrite", lacking).Expect(0, secretNames...)
	elsewhere.expectUnreadable(secretNames...)

	// An earlier backup is another way to get them back.
	restore(t, adminOf(u.Perch), "--overwrite", whole).Expect(0)
	u.expectAllSent()
	restore(t, adminOf(u.Perch), "--overwrite", lacking).Expect(0)
	putBack()
	u.restart()
	u.expectAllSent()
}

func TestHealthDoesNotNameAPersonalRuleToOthers(t *testing.T) {
	u := newSecretUser(t)
	ada := u.Person(access.DefaultWorkspace, "ada@example.com", access.Member)
	_, _, err := u.Alerts.CreateRule(t.Context(), ada.Principal, alert.Fields{Name: new("job hunt"), Condition: new("agent_error"), Channel: new("generic"), URL: &u.receiver.URL})
	must(t, err)
	u.loseKey()
	health := u.Do(u.Agent, "GET /health", nil).Expect(http.StatusOK, "the webhook URL of ada@example.com's own alert rule")
	if strings.Contains(string(health.Body), "job hunt") {
		t.Errorf("an agent sees %s", health.Body)
	}
}

func TestTheOverviewTellsOfALostKeyUntilItIsBack(t *testing.T) {
	u := newSecretUser(t)
	u.fail()
	putBack := u.loseKey()
	webtest.Visitor(t, u.URL).SignIn(u.Viewer).Open("/").Expect("#lost-key", "cannot read 5 secrets")

	putBack()
	u.restart()
	overview := webtest.Visitor(t, u.URL).SignIn(u.Viewer).Open("/").Expect("h1", "Overview")
	if strings.Contains(overview.Source, "lost-key") {
		t.Error("the overview tells of a lost key, though it is back")
	}
}
