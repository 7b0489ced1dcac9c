//go:build integration

package web_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/app/apptest"
)

// A browser, unlike the other tests' clients, enforces the content security policy.
func TestIntegrationConsentReachesItsClientAndStaysOutOfFrames(t *testing.T) {
	s := newSite(t)
	// As claude.ai's does, the client's callback leads on to another origin.
	home := answering(t, http.StatusOK, "Connected")
	client := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/frame" {
			fmt.Fprintf(w, `<!doctype html><iframe src="%s"></iframe>`, html.EscapeString(r.URL.Query().Get("src")))
			return
		}
		http.Redirect(w, r, home+"/?"+r.URL.RawQuery, http.StatusFound)
	}))
	defer client.Close()
	id := apptest.Must(s.Authorize.Register(t.Context(), "Editor", []string{client.URL + "/callback"})).ID
	consent := "/authorize?response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("c", 43) + "&client_id=" + id

	b := openTab(t, s.URL)
	b.signInAs(s, s.Person(workspace, "ada@example.com", access.Member))
	b.open("/setup")
	b.inspect("/setup as a person")
	userCode, _, err := s.Authorize.StartDevice(t.Context(), "perch", "laptop")
	s.check(err)
	for name, address := range map[string]string{"/device": "/device?user_code=wrong", "/device with a code": "/device?user_code=" + userCode} {
		b.open(address)
		b.inspect(name)
	}
	b.open(consent)
	b.inspect("/authorize")
	b.click("main button.primary")
	b.until(fmt.Sprintf(`location.origin === %q && new URLSearchParams(location.search).has("code")`, home))

	b.allow("frame-ancestors")
	b.allow("403")
	run(b, chromedp.Navigate(client.URL+"/frame?src="+url.QueryEscape(s.URL+consent)))
	perchtest.Eventually(t, "Chromium to refuse the frame", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return slices.ContainsFunc(b.errors, func(message string) bool { return strings.Contains(message, "frame-ancestors") })
	})
}
