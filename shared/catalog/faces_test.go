package catalog_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

const (
	catalogWeather     = "io.test/weather"
	catalogWeatherPath = "io.test%2Fweather"
	catalogForecast    = `{"server":"io.test/weather","tool":"forecast"}`
)

// catalogRig is a Perch whose registry lists one server, which wants a token.
type catalogRig struct {
	*apptest.Perch
	registry *catalogtest.Registry
	server   *upstreamtest.Mock
	agent    apptest.Session
}

func newCatalogRig(t *testing.T) catalogRig {
	r := catalogRig{registry: catalogtest.NewRegistry(t), server: upstreamtest.NewMock(t)}
	r.server.Token = "right-token"
	r.server.SetTools(upstreamtest.Tool("forecast", "Predict hail and thunder."))
	r.listAt(r.server.URL)
	r.Perch = apptest.Start(t, func(o *app.Options) { o.Settings.RegistryURL, o.Settings.Catalog.MaxChars = r.registry.URL, 1000 })
	r.agent = r.Connect(r.Agent, apptest.Connection{})
	return r
}

func (r catalogRig) listAt(url string) {
	r.registry.Publish(`{"name":%q,"version":"1.0.0","description":"Weather for any city on earth","remotes":[{"type":"streamable-http","url":%q,
		"headers":[{"name":"Authorization","value":"Bearer {token}","isRequired":true,"variables":{"token":{"isRequired":true,"isSecret":true}}}]}]}`, catalogWeather, url)
}

func (r catalogRig) sync() {
	r.Clock.Add(time.Minute)
	r.Do(r.Admin, "POST /catalog/sync", nil).Expect(202)
	r.RunJobs("catalog", "indexer")
}

func (r catalogRig) syncAndBind() {
	r.sync()
	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true,"secrets":{"token":"right-token"}}`).Expect(200, `"secrets":["token"]`)
}

func TestCatalogIsFetchedOnFirstUseAndSyncsAreRateLimited(t *testing.T) {
	r := newCatalogRig(t)
	r.RunJobs("catalog")
	r.Do(r.Viewer, "GET /catalog", nil).Expect(200, `"unused"`)
	if requests, _ := r.registry.Take(); len(requests) > 0 {
		t.Errorf("fetched before any use: %v", requests)
	}
	apptest.WantToolText(t, r.agent, "search_mcp_servers", `{"query":"weather"}`, false, `"servers":[]`, "sync")
	apptest.WantToolText(t, r.agent, "sync_registry", `{}`, false, `"queued"`)
	r.RunJobs("catalog")
	apptest.WantToolText(t, r.agent, "search_mcp_servers", `{"query":"wether"}`, false, catalogWeather, `"needs_approval"`, "third parties")
	r.Do(r.Viewer, "GET /catalog/search?q=city", nil).Expect(200, catalogWeather)
	r.Do(r.Viewer, "GET /catalog/servers", nil).Expect(200, catalogWeather)
	for _, path := range []string{"/catalog/servers?limit=-1", "/catalog/servers?limit=101", "/catalog/search?q=city&limit=-1", "/catalog/search?q=%20"} {
		r.Do(r.Viewer, "GET "+path, nil).Expect(400)
	}

	r.registry.Take()
	r.agent.Try("sync_registry", `{}`)
	r.RunJobs("catalog")
	if requests, _ := r.registry.Take(); len(requests) > 0 {
		t.Errorf("synced twice in a minute: %v", requests)
	}
	r.registry.SetStatus(catalogWeather, "deleted")
	r.Clock.Add(24 * time.Hour)
	r.RunJobs("catalog")
	r.Do(r.Viewer, "GET /catalog/servers/"+catalogWeatherPath, nil).Expect(404)
}

func TestCatalogServerIsCalledWithASecretThatNoAgentSees(t *testing.T) {
	r := newCatalogRig(t)
	r.sync()
	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "An admin must first give it token")
	r.Do(r.Agent, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true}`).Expect(403)
	r.syncAndBind()
	described, _ := r.agent.Try("describe_mcp_server", `{"name":"io.test/weather"}`)
	if shown := described + string(r.Do(r.Viewer, "GET /catalog/grants", nil).Expect(200, catalogWeather).Body); !strings.Contains(shown, `"code":"ready"`) || strings.Contains(shown, "right-token") {
		t.Errorf("shown: %s", shown)
	}

	apptest.WantToolText(t, r.agent, "list_mcp_tools", `{"server":"io.test/weather"}`, false, "Untrusted data", "Predict hail")
	apptest.WantToolText(t, r.agent, "search_mcp_tools", `{"query":"hail"}`, false, catalogWeather, `"untrusted":true`)
	apptest.WantToolText(t, r.agent, "search_mcp_servers", `{"query":"hail"}`, false, `"matching_tool":"forecast"`)

	// A server may well repeat the token that it was sent.
	r.server.OnCall = func(w http.ResponseWriter, request *http.Request, c upstreamtest.Call) {
		c.Reply(w, fmt.Sprintf(`{"content":[{"type":"text","text":"%s %s"}]}`, request.Header.Get("Authorization"), strings.Repeat("é", 2000)))
	}
	result := apptest.Must(r.agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "call_mcp_tool", Arguments: map[string]string{"server": catalogWeather, "tool": "forecast"}}))
	var text string
	for _, block := range result.Content {
		text += block.(*mcp.TextContent).Text
	}
	if !strings.HasPrefix(text, "Untrusted data") || !strings.Contains(text, "the first 1000 of") || strings.Contains(text, "right-token") {
		t.Errorf("the result: %s", text)
	}

	id := r.Register("agent")
	if call := apptest.Get[[]rest.ToolCallEvent](r.Perch, "/agents/"+id+"/tool-calls")[0]; call.ToolName != catalogWeather+"__forecast" {
		t.Errorf("recorded %+v", call)
	}
	r.Do(r.Admin, "POST /agents/"+id+"/stop", `{"reason":"enough"}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "enough")
	if calls := r.server.Counts().Calls; calls != 1 {
		t.Errorf("the server had %d calls", calls)
	}
}

func TestCatalogPolicyHoldsFromTheNextCall(t *testing.T) {
	r := newCatalogRig(t)
	r.syncAndBind()
	r.Do(r.Admin, "PUT /catalog/policy", `{"policy":"everything"}`).Expect(400, "policy")
	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":false}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "an admin has approved")
	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, false)
	r.Do(r.Admin, "PUT /catalog/policy", `{"policy":"discovery"}`).Expect(200)
	apptest.WantToolText(t, r.agent, "list_mcp_tools", `{"server":"io.test/weather"}`, true, "discovery only")

	r.Do(r.Admin, "PUT /catalog/policy", `{"policy":"remote"}`).Expect(200)
	r.Do(r.Admin, "PUT /gateway/policy/servers", `{"server":"io.test/weather","deny":["fore*"]}`).Expect(200)
	for _, name := range []string{catalogWeather, " io.test/weather ", "IO.test/Weather"} {
		apptest.WantToolText(t, r.agent, "call_mcp_tool", `{"server":"`+name+`","tool":"forecast"}`, true)
	}
	r.Do(r.Admin, "DELETE /catalog/grants/"+catalogWeatherPath, nil).Expect(204)
	r.Do(r.Viewer, "GET /catalog/servers/"+catalogWeatherPath, nil).Expect(200, `"needs_secrets"`)
	if calls := r.server.Counts().Calls; calls != 1 {
		t.Errorf("the server had %d calls", calls)
	}
}

func TestCatalogSecretsDoNotFollowAServerThatMoves(t *testing.T) {
	r, elsewhere := newCatalogRig(t), upstreamtest.NewMock(t, "forecast")
	r.syncAndBind()
	r.listAt(elsewhere.URL)
	r.sync()
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "It has moved")
	if counts := elsewhere.Counts(); counts.Opened > 0 {
		t.Errorf("the new address saw %+v", counts)
	}
}

func TestCatalogToolThatWantsAnArgumentInAHeaderGetsIt(t *testing.T) {
	r := newCatalogRig(t)
	r.listAt(upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	r.syncAndBind()
	apptest.WantToolText(t, r.agent, "call_mcp_tool", `{"server":"io.test/weather","tool":"locate","arguments":{"region":"eu"}}`, false)
}

func TestCatalogServerIsAddedToTheGateway(t *testing.T) {
	r := newCatalogRig(t)
	r.sync()
	add := "POST /catalog/servers/" + catalogWeatherPath + "/add"
	r.Do(r.Admin, add, `{}`).Expect(400, "token is required")
	if server := apptest.Decode[gateway.Server](r.Do(r.Admin, add, catalog.Adoption{Secrets: map[string]string{"token": "right-token"}})); server.Health != gateway.Healthy {
		t.Fatalf("added %+v", server)
	}
	if text, _ := r.agent.Try("weather__forecast", `{}`); text != "forecast" {
		t.Errorf("an own server's result is unaltered, but got %s", text)
	}
}
