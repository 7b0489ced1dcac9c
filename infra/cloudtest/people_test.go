//go:build integration

package cloudtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access/oidc/oidctest"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/shared/store/table"
	"perch/web/webtest"
)

func (s *story) deleteWorkspace(t *testing.T) {
	p := s.client(t)
	key := apptest.Decode[rest.CreatedWorkspace](p.Do(p.Admin, "POST /workspaces", `{"name":"trial"}`).Expect(http.StatusCreated)).Key
	p.Do(key, "POST /embeddings/index", fmt.Sprintf(`{"source_type":"doc","source_name":"plan","content":%q}`, long("Invoices are kept."))).Expect(http.StatusOK)
	load := otlptest.NewLoad(1)
	spans := append(load.Trace(2, time.Now()), load.Trace(1, time.Now())...)
	spans[2].Attributes = nil // a trace that is no agent's
	s.export(t, key, otlptest.Protobuf(spans))
	s.user(t).Run("workspaces", "delete", "trial", "--yes").Expect(0)
	s.awaitErasure(t, "trial")
}

// awaitErasure waits until no item or file is left of the workspaces whose names start with a prefix.
func (d *deployed) awaitErasure(t *testing.T, prefix string) {
	t.Helper()
	eventually(t, "the data of "+prefix+" to be erased", func() bool {
		hasFile := slices.ContainsFunc(d.files(t, ""), func(key string) bool { return strings.Contains(key, "/"+prefix) })
		return !hasFile && !slices.ContainsFunc(d.items(t), func(it table.Item) bool { return strings.HasPrefix(it.PK, prefix) })
	})
}

// otherParameters has a third stack, with Bedrock and single sign-on.
func (s *story) otherParameters(t *testing.T) {
	provider := oidctest.New(t)
	c := s.copyWith(t, "third", map[string]string{
		"OidcIssuer": provider.URL, "OidcClientId": oidctest.ClientID, "OidcClientSecret": oidctest.ClientSecret,
		"OidcDomains": "example.com", "Embedder": "bedrock", "RegistryUrl": s.registry.URL, "Architecture": s.parameters(t)["Architecture"],
	})
	t.Run("Bedrock", c.bedrock)
	t.Run("single sign-on", func(t *testing.T) { c.singleSignOn(t, provider) })
}

func (d *deployed) bedrock(t *testing.T) {
	d.client(t).Do(d.agent, "POST /embeddings/index", `{"source_type":"doc","source_name":"pets","content":"Dogs are welcome."}`).Expect(http.StatusOK)
	d.await(t, "/health", `"pending_chunks":0`)
	d.await(t, "/embeddings/search?q=dogs", "Dogs")
	d.await(t, "/health/model", `"outcome":"works"`)
	if got := d.callers(t, "bedrock:InvokeModel", "*"); !slices.Contains(got, "api") {
		t.Errorf("%v called Bedrock", got)
	}
}

func (d *deployed) singleSignOn(t *testing.T, provider *oidctest.Provider) {
	p := d.client(t)
	provider.Be("1", "ada@example.com")
	webtest.Visitor(t, d.URL).Open("/me").Follow("#sso").Expect("main", "ada@example.com, member of default")

	invited := apptest.Decode[rest.InvitedPerson](p.Do(p.Admin, "POST /people", `{"email":"bo@example.org"}`).Expect(http.StatusCreated))
	provider.Be("2", "bo@example.org")
	bo := webtest.Visitor(t, d.URL)
	bo.Open(strings.TrimPrefix(invited.InvitationURL, d.URL)).Submit("/invitation")
	key := bo.Open("/me").Submit("/me/keys", "label", "scripts").Says(".secret pre")
	p.Do(key, "POST /status", `{"agent":"etl","state":"running"}`).Expect(http.StatusOK)
	d.await(t, "/runs?owner=bo@example.org", `"owner":"bo@example.org"`)

	p.Do(p.Admin, "DELETE /people/"+invited.ID, nil).Expect(http.StatusNoContent)
	bo.Open("/").Expect("h1", "Sign in")
}
