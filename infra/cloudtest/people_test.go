//go:build integration

package cloudtest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"perch/shared/access/oidc/oidctest"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/shared/store/blob/s3"
	"perch/shared/store/table"
	"perch/web/webtest"
)

func (s *story) deleteWorkspace(t *testing.T) {
	p := s.client(t)
	key := apptest.Decode[rest.CreatedWorkspace](p.Do(p.Admin, "POST /workspaces", `{"name":"trial"}`).Expect(http.StatusCreated)).Key
	p.Do(key, "POST /embeddings/index", `{"source_type":"doc","source_name":"plan","content":"Invoices are kept."}`).Expect(http.StatusOK)
	load := otlptest.NewLoad(1)
	spans := append(load.Trace(2, time.Now()), load.Trace(1, time.Now())...)
	spans[2].Attributes = nil // a trace that is no agent's
	s.export(t, key, otlptest.Protobuf(spans))
	s.user.Run("workspaces", "delete", "trial", "--yes").Expect(0)
	s.background.Wait()
	s.tick("Retention")
	for _, info := range apptest.Must(table.Collect(s3.New(s.Config, s.Bucket).List(t.Context(), "", ""), 0)) {
		if strings.Contains(info.Key, "/trial") {
			t.Errorf("%s is left", info.Key)
		}
	}
}

// singleSignOn has a stack of its own, with the parameters of a provider.
func (s *story) singleSignOn(t *testing.T) {
	provider := oidctest.New(t)
	c := newCloud(t, s.built, map[string]string{
		"OidcIssuer": provider.URL, "OidcClientId": oidctest.ClientID, "OidcClientSecret": oidctest.ClientSecret,
		"OidcDomains": "example.com", "Embedder": "none", "RegistryUrl": s.registry.URL,
	})
	p := &apptest.Perch{T: t, URL: c.url}
	p.Admin = strings.TrimSpace(s.user.Run("keys", "create", "--stack", c.Name, "--role", "admin", "--quiet").Expect(0).Stdout)

	provider.Be("1", "ada@example.com")
	webtest.Visitor(t, c.url).Open("/me").Follow("#sso").Expect("main", "ada@example.com, member of default")

	invited := apptest.Decode[rest.InvitedPerson](p.Do(p.Admin, "POST /people", `{"email":"bo@example.org"}`).Expect(http.StatusCreated))
	provider.Be("2", "bo@example.org")
	bo := webtest.Visitor(t, c.url)
	bo.Open(strings.TrimPrefix(invited.InvitationURL, c.url)).Submit("/invitation")
	key := bo.Open("/me").Submit("/me/keys", "label", "scripts").Says(".secret pre")
	p.Do(key, "POST /status", `{"agent":"etl","state":"running"}`).Expect(http.StatusOK)
	c.background.Wait()
	p.Do(p.Admin, "GET /runs?owner=bo@example.org", nil).Expect(http.StatusOK, `"owner":"bo@example.org"`)

	p.Do(p.Admin, "DELETE /people/"+invited.ID, nil).Expect(http.StatusNoContent)
	bo.Open("/").Expect("h1", "Sign in")
}
