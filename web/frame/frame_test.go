package frame_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/jobstatus"
	"perch/shared/sealing"
	"perch/shared/store/table/tabletest"
	"perch/web/frame"
	"perch/web/settingspages"
	"perch/web/webtest"
)

const operatorKey = "an-admin-key-of-at-least-32-characters"

// bareFrame is the frame with the settings pages and no fleet.
func bareFrame(t *testing.T, sections ...frame.Section) *frame.Dashboard {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	records := tabletest.Temp(t)
	keys := access.New(records, operatorKey, time.Now, log)
	dashboard, err := frame.New(frame.Config{Access: keys, Table: records, Now: time.Now, Log: log}, append(sections, settingspages.Section(keys, &jobstatus.Service{}, nil, nil, sealing.Service{}))...)
	if err != nil {
		t.Fatal(err)
	}
	return dashboard
}

func newKey(admin *webtest.Person, label, role string) string {
	return admin.Open("/settings/keys").Submit("/settings/keys", "label", label, "role", role).Says(".secret pre")
}

func TestSignInLeadsBackToThePageAskedFor(t *testing.T) {
	page := webtest.Stranger(t, bareFrame(t)).Open("/settings/keys?cursor=")
	page = page.Expect("h1", "Sign in").Submit("/login", "api_key", "wrong").Expect(".field-error", "Invalid API key.")
	if strings.Contains(page.Source, "wrong") {
		t.Error("the page repeats the key")
	}
	if got := page.Submit("/login", "api_key", " "+operatorKey+"\n").URL.RequestURI(); got != "/settings/keys?cursor=" {
		t.Errorf("signing in led to %s", got)
	}
}

func TestSignInLeadsToNoOtherSite(t *testing.T) {
	dashboard := bareFrame(t)
	for _, next := range []string{"//example.com", `/\example.com`, "https://example.com/", "/\t/example.com", "javascript:alert(1)"} {
		page := webtest.Stranger(t, dashboard).Open("/login").Submit("/login", "api_key", operatorKey, "next", next)
		if got := page.URL.String(); got != "http://localhost/" {
			t.Errorf("next=%q led to %s", next, got)
		}
	}
}

func TestAgentKeyCannotSignIn(t *testing.T) {
	dashboard := bareFrame(t)
	key := newKey(webtest.SignIn(t, dashboard, operatorKey), "bot", "agent")
	webtest.Stranger(t, dashboard).Open("/login").Submit("/login", "api_key", key).Expect(".field-error", "viewer or admin key")
}

func TestKeyInAHeaderIsNoSignIn(t *testing.T) {
	webtest.Stranger(t, bareFrame(t)).Open("/settings/keys", "Authorization", "Bearer "+operatorKey).Expect("h1", "Sign in")
}

func TestSigningOutEndsACopyOfTheCookie(t *testing.T) {
	dashboard := bareFrame(t)
	var cookie string
	watched := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/settings/keys" {
			cookie = r.Header.Get("Cookie")
		}
		dashboard.ServeHTTP(w, r)
	})
	page := webtest.SignIn(t, watched, operatorKey).Open("/settings/keys")
	if strings.Contains(cookie, operatorKey) {
		t.Error("the cookie holds the key")
	}
	webtest.Stranger(t, dashboard).Open("/settings/keys", "Cookie", cookie).Expect("h1", "Settings")
	page.Submit("/logout").Expect(".notice", "signed out")
	webtest.Stranger(t, dashboard).Open("/settings/keys", "Cookie", cookie).Expect("h1", "Sign in")
}

func TestKeyIsShownOnceAndRevokingItEndsItsSignIn(t *testing.T) {
	dashboard := bareFrame(t)
	admin := webtest.SignIn(t, dashboard, operatorKey)
	key := newKey(admin, webtest.Markup, "viewer")
	viewer := webtest.SignIn(t, dashboard, key)
	viewer.Open("/search").Expect("h1", "Search")

	keys := admin.Open("/settings/keys").Expect("tbody", webtest.Markup)
	if strings.Contains(keys.Source, key) {
		t.Error("the key is shown again")
	}
	keys.Submit(keys.Find("tbody form").AttrOr("action", "")).Expect(".notice.ok", "revoked")

	viewer.Open("/search").Expect("h1", "Sign in")
	if poll := viewer.Open("/search", "HX-Request", "true"); poll.Status != http.StatusUnauthorized {
		t.Errorf("a poll got %d, so the page would show no banner", poll.Status)
	}
	admin.Open("/settings/audit").Expect("tbody", "revoked key "+webtest.Markup)
	if got := admin.Open("/settings/keys").Says(".notice.ok"); got != "" {
		t.Errorf("the notice %q is shown twice", got)
	}
}

func TestRefusedFormKeepsWhatWasTypedAndNamesTheField(t *testing.T) {
	label := webtest.Markup + strings.Repeat("x", 200)
	page := webtest.SignIn(t, bareFrame(t), operatorKey).Open("/settings/keys").Submit("/settings/keys", "label", label, "role", "viewer")
	page.Expect("[name=label][aria-invalid] + .field-error", "Label has", "the limit is 200")
	if page.Status != http.StatusBadRequest || page.Value("[name=label]") != label || page.Value("[name=role]") != "viewer" {
		t.Errorf("got %d, label %q, role %q", page.Status, page.Value("[name=label]"), page.Value("[name=role]"))
	}
}

func TestNewWorkspaceHasItsOwnAdmin(t *testing.T) {
	dashboard := bareFrame(t)
	page := webtest.SignIn(t, dashboard, operatorKey).Open("/settings/workspaces").Submit("/settings/workspaces", "name", "Research")
	page.Expect("ul.list", "research").Submit("/settings/workspaces", "name", "research").Expect(".notice.bad", "already exists")
	other := webtest.SignIn(t, dashboard, page.Says(".secret pre"))
	if got := other.Open("/settings/workspaces").Status; got != http.StatusForbidden {
		t.Errorf("another workspace's admin got %d for the list of workspaces", got)
	}
}

func TestWriteFromAnotherSiteIsRefusedEvenWithTheToken(t *testing.T) {
	admin := webtest.SignIn(t, bareFrame(t), operatorKey)
	fields := url.Values{"label": {"stolen"}, "api_key": {operatorKey}, "xsrf": {admin.Open("/search").Value("[name=xsrf]")}}
	for _, path := range []string{"/settings/keys", "/login"} {
		for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://localhost:8080"}} {
			if got := admin.Send(http.MethodPost, path, fields, header...).Status; got != http.StatusForbidden {
				t.Errorf("%s with %v got %d", path, header, got)
			}
		}
	}
	if strings.Contains(admin.Open("/settings/keys").Says("tbody"), "stolen") {
		t.Error("a key was made")
	}
}

func TestOversizedFormIsRefused(t *testing.T) {
	page := webtest.SignIn(t, bareFrame(t), operatorKey).Open("/settings/keys").Submit("/settings/keys", "label", strings.Repeat("x", 5<<20))
	if page.Expect("main", "limit of 4 MiB"); page.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("got %d", page.Status)
	}
}

func TestSearchShowsAFailedSourceBesideTheOthers(t *testing.T) {
	dashboard := bareFrame(t, frame.Section{Finders: []frame.Finder{
		{Label: "Broken", Find: func(context.Context, string, string, int) ([]frame.Hit, error) {
			return nil, errors.New("private detail")
		}},
		{Label: "Echo", Find: func(_ context.Context, workspace, query string, _ int) ([]frame.Hit, error) {
			return []frame.Hit{{Title: query, Detail: workspace, URL: "/"}}, nil
		}},
	}})
	page := webtest.SignIn(t, dashboard, operatorKey).Open("/search?q=" + url.QueryEscape(webtest.Markup))
	page.Expect(".hits", "Broken This search failed", "Echo "+webtest.Markup+"default")
	if strings.Contains(page.Source, "private detail") {
		t.Error("the page shows an internal error")
	}
}

func TestAssetsAreCachedForGoodAndPagesNever(t *testing.T) {
	person := webtest.Stranger(t, bareFrame(t))
	page := person.Open("/login")
	if policy := page.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'self'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	if got := page.Header.Get("Cache-Control"); got != "no-store" {
		t.Errorf("a page has Cache-Control %q", got)
	}
	if got := page.Follow("link[rel=stylesheet]").Header.Get("Cache-Control"); !strings.Contains(got, "immutable") {
		t.Errorf("the stylesheet has Cache-Control %q", got)
	}
	if stale := person.Open("/assets/perch.000000000000.css"); stale.Status != http.StatusNotFound || strings.Contains(stale.Header.Get("Cache-Control"), "immutable") {
		t.Errorf("another release's asset got %d, %v", stale.Status, stale.Header)
	}
}
