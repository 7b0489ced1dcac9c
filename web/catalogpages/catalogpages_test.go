package catalogpages_test

import (
	"net/http"
	"strings"
	"testing"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/web/webtest"
)

func TestCatalogIsSyncedBrowsedAndAServerAddedWithItsSecret(t *testing.T) {
	registry := catalogtest.NewRegistry(t)
	p := apptest.Start(t, func(o *app.Options) { o.Settings.RegistryURL = registry.URL })
	admin := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
	registry.Publish(`{"name":"com.example/tickets","version":"1.2.0","description":"Finds support tickets by their text.",
		"remotes":[{"type":"streamable-http","url":"https://tickets.example.com/mcp",
		"headers":[{"name":"Authorization","value":"Bearer {key}","isRequired":true,"isSecret":true}]}]}`)
	page := admin.Open("/catalog").Expect("#catalog-servers", "has not been synced")
	if asked, _ := registry.Take(); len(asked) > 0 {
		t.Error("looking at the page fetched the catalog")
	}
	page = page.Submit("/catalog/sync")
	p.RunJobs("catalog")
	page.Poll().Expect("#catalog-servers", "com.example/tickets", "needs approval")

	const here = "/catalog/servers/~com.example~2Ftickets"
	page = admin.Open("/catalog?q=support").Follow("#catalog-servers a.name")
	secret := page.Find("[type=password]").AttrOr("name", "")
	page.Submit(here+"/connect").ExpectMistake(secret, "", "key is required")
	page.Submit(here+"/connect", secret, "open-sesame", "name", "no good").ExpectMistake("name", "no good", "name")

	approved := page.Submit(here+"/connect", "as", "approved", secret, "open-sesame").Expect(".page-head", "ready")
	if strings.Contains(approved.Source, "open-sesame") {
		t.Error("the page shows the secret")
	}
	approved.Submit(here+"/revoke").Expect(".page-head", "needs approval")
	page.Submit(here+"/connect", secret, "open-sesame").Expect("h1", "tickets").Expect("#about", "https://tickets.example.com", "Authorization")

	admin.Open("/catalog").Submit("/catalog/policy", "policy", "discovery").Expect("#catalog-servers", "in the gateway")
	if got := admin.Open("/catalog/servers/none").Status; got != http.StatusNotFound {
		t.Errorf("an unknown server has status %d", got)
	}
}

func TestPackageIsApprovedOnItsPage(t *testing.T) {
	registry := catalogtest.NewRegistry(t)
	p := apptest.Start(t, func(o *app.Options) { o.Settings.RegistryURL = registry.URL })
	admin := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
	registry.Publish(`{"name":"com.example/files","version":"1","packages":[{"registryType":"npm","identifier":"files","transport":{"type":"stdio"}}]}`)
	admin.Open("/catalog").Submit("/catalog/sync")
	p.RunJobs("catalog")

	const here, call = "/catalog/servers/~com.example~2Ffiles", `{"server":"com.example/files","tool":"read"}`
	p.Do(p.Agent, "POST /gateway/admit", call).Expect(200, `"allowed":false`, here)
	admin.Open(here).Expect(".page-head", "needs approval").Submit(here+"/connect", "as", "approved").Expect(".page-head", "runs locally")
	p.Do(p.Agent, "POST /gateway/admit", call).Expect(200, `"allowed":true`)
	admin.Open("/catalog").Expect("#catalog-grants", "com.example/files approved").Submit("/catalog/policy", "policy", "discovery").Expect("#catalog-servers", "discovery only")
}
