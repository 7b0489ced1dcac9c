//go:build integration

package web_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/sdktest"
)

// Perch is at localhost and the servers at 127.0.0.1, which are two sites to a
// browser. So both the form-action policy and the SameSite rule of cookies apply.
func TestIntegrationPeopleConnectToServersOfTheOfficialSDKs(t *testing.T) {
	s := newSite(t, func(o *app.Options) {
		o.Settings.PublicURL = strings.Replace(o.Settings.PublicURL, "127.0.0.1", "localhost", 1)
	})
	b := openTab(t, s.Settings.PublicURL)
	b.allow("400")         // the page after a refused consent
	b.allow("favicon.ico") // which the servers' consent pages lack
	link := regexp.MustCompile(`http://\S+/accounts/[^\s"]+`)
	people := map[string]apptest.Person{"ana": s.Person(workspace, "ana@example.com", access.Member), "bo": s.Person(workspace, "bo@example.com", access.Member)}

	for _, sdk := range sdktest.SDKs {
		server, name := sdktest.Start(t, sdk, time.Hour), string(sdk)
		s.Do(s.Admin, "POST /servers", `{"name":"`+name+`","url":"`+server.URL+`"}`).Expect(201, "needs_account")
		agents, whoami := map[string]apptest.Session{}, name+"__whoami"
		pressConnect := func(user string) {
			refusal, _ := agents[user].Try(whoami, `{}`)
			run(b, chromedp.Navigate(link.FindString(refusal)))
			b.click("main button.primary")
			b.sees("h1", "Allow access?")
		}
		for user, person := range people {
			agents[user] = s.Connect(person.Key, apptest.Connection{})
			b.signInAs(s, person)
			if user == "ana" {
				pressConnect(user)
				b.click(sdktest.DenyButton)
				b.sees(".notice.bad", "was denied")
			}
			pressConnect(user)
			b.click(sdktest.UserField)
			b.press(user)
			b.click(sdktest.AllowButton)
			b.sees(".notice.ok", "Connected")
		}

		callAll := func() {
			for user, agent := range agents {
				apptest.WantToolText(t, agent, whoami, `{}`, false, user)
			}
		}
		callAll()
		before := server.Seen()
		server.ExpireTokens()
		callAll()
		after := server.Seen()
		if after.Refreshes != 2 || after.Sessions != before.Sessions || after.Calls != 4 || after.Registrations != 1 {
			t.Errorf("%s saw %d refreshes, %d new sessions, %d calls and %d registrations", sdk, after.Refreshes, after.Sessions-before.Sessions, after.Calls, after.Registrations)
		}

		server.EndGrantsOf("ana")
		apptest.WantToolText(t, agents["ana"], whoami, `{}`, true, "connected again")
		apptest.WantToolText(t, agents["bo"], whoami, `{}`, false, "bo")
		s.Do(people["bo"].Key, "DELETE /accounts/"+name, nil).Expect(200, `"revoked":true`)
		if left := server.Seen().Grants; left != 0 {
			t.Errorf("%s has %d grants left", sdk, left)
		}
	}
}
