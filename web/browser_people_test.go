//go:build integration

package web_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/base/settings"
)

// startProvider runs a real OpenID Connect provider, and returns its issuer and how to end it.
func startProvider(t *testing.T, redirectURI string) (issuer string, stop func()) {
	node, library := os.Getenv("PERCH_TEST_NODE"), os.Getenv("PERCH_TEST_OIDC_PROVIDER")
	if node == "" || library == "" {
		t.Fatal("this test needs PERCH_TEST_NODE and PERCH_TEST_OIDC_PROVIDER, which .ci/env.sh sets")
	}
	cmd := exec.CommandContext(t.Context(), node, "testdata/provider.mjs", library, redirectURI)
	cmd.Env, cmd.Stderr = []string{}, t.Output()
	stdout := apptest.Must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = func() {
		_ = cmd.Process.Kill() // it may have been stopped already
		_ = cmd.Wait()
	}
	t.Cleanup(stop)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if issuer, ok := strings.CutPrefix(lines.Text(), "issuer "); ok {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return issuer, stop
		}
	}
	t.Fatal("the provider did not start")
	return "", nil
}

// signInAtProvider fills in the provider's own two pages.
func (b *tab) signInAtProvider(login string) {
	b.t.Helper()
	b.click("[name=login]")
	b.do(`document.activeElement.select()`)
	b.press(login)
	b.click("[name=password]")
	b.press("any\r")
	b.sees("button", "Continue")
	b.click("button")
}

// forget makes the tab a new browser. Cookies ignore ports, so this reaches the provider's too.
func (b *tab) forget() {
	b.t.Helper()
	if _, err := chromedp.Call(b.ctx, network.ClearBrowserCookies, cdp.Empty{}); err != nil {
		b.t.Fatal(err)
	}
}

func TestIntegrationPeopleSignInAtARealProvider(t *testing.T) {
	var stopProvider func()
	s := newSite(t, func(o *app.Options) {
		o.Now = time.Now // by which the provider's tokens expire
		o.Settings.OIDC = settings.OIDC{ClientID: "perch", ClientSecret: "a-client-secret", Domains: []string{"example.com"}}
		o.Settings.OIDC.Issuer, stopProvider = startProvider(t, o.Settings.PublicURL+"/login/callback")
	})
	invite := func(key, email string) string {
		invited := apptest.Decode[rest.InvitedPerson](s.Do(key, "POST /people", rest.PersonOrder{Email: email}).Expect(http.StatusCreated))
		return strings.TrimPrefix(invited.InvitationURL, s.URL)
	}
	b := openTab(t, s.URL)
	b.allow("ERR_NAME_NOT_RESOLVED") // the provider's pages ask for a font
	b.allow("favicon.ico")
	b.allow("403")

	// Someone of an open domain follows a link.
	b.open("/errors?q=disk")
	b.inspect("/login with a provider")
	b.click("#sso")
	b.signInAtProvider("ada@example.com")
	b.sees(".account", "ada@example.com")
	b.until(`location.pathname + location.search === "/errors?q=disk"`)

	// She accepts an invitation to a second workspace, and switches back.
	b.open(invite(s.Workspace("lab"), "ada@example.com"))
	b.inspect("/invitation")
	b.click("main button")
	b.sees(".account", "lab")
	b.click("#switcher summary")
	b.click("#switcher button")
	b.sees(".account", "default")

	// Her phone signs in by a link.
	b.open("/me")
	b.click("form[action='/me/link'] button")
	b.until(`document.querySelector("img.qr").naturalWidth > 0`)
	b.inspect("/me with a link")
	link := eval[string](b, `document.querySelector("#one-time-link pre").textContent`)
	b.forget()
	b.open(strings.TrimPrefix(link, s.URL))
	b.inspect("/login/link")
	b.click("main button")
	b.sees(".account", "ada@example.com")

	s.Do(s.Admin, "DELETE /people/ada@example.com", nil).Expect(http.StatusNoContent)
	b.open("/")
	b.sees(".account", "lab")

	for login, says := range map[string]string{"eve@example.org": "no invitation", "unverified@example.com": "has not verified"} {
		b.forget()
		b.open("/login/sso")
		b.signInAtProvider(login)
		b.sees(".notice.bad", says)
	}

	// Someone from outside the domain needs only the invitation.
	b.forget()
	b.open(invite(s.Admin, "bo@example.org"))
	b.click("main button")
	b.signInAtProvider("bo@example.org")
	b.sees(".account", "bo@example.org")

	stopProvider()
	b.allow("503")
	b.forget()
	b.open("/login/sso")
	b.sees(".notice.bad", "cannot be reached")
	b.signIn(s.Admin)
}
