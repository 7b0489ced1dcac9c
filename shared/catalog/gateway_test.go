package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

func TestCatalogIsClosedUntilAnAdminApproves(t *testing.T) {
	r := newCatalogRig(t)
	r.registry.Publish(`{"name":%q,"version":"1.0.1","remotes":[{"type":"streamable-http","url":%q}]}`, catalogWeather, r.server.URL)
	r.server.Token = ""
	r.sync()
	r.Do(r.Agent, "GET /catalog/policy", nil).Expect(200, `"approved"`)
	id := r.Register("agent")
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "Ask an admin", "/catalog/servers/~io.test~2Fweather")
	apptest.WantToolText(t, r.agent, "list_mcp_tools", `{"server":"io.test/weather"}`, true, "Ask an admin")
	r.Do(r.Agent, "POST /gateway/admit", catalogForecast).Expect(200, `"allowed":false`)
	r.Do(r.Viewer, "GET /agents/"+id+"/tool-calls", nil).Expect(200, catalogWeather+"__forecast", "Ask an admin")
	if counts := r.server.Counts(); counts.Opened > 0 {
		t.Errorf("the server saw %+v", counts)
	}

	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true}`).Expect(200)
	apptest.WantToolText(t, r.agent, "list_mcp_tools", `{"server":"io.test/weather"}`, false, "Predict hail")
	apptest.WantToolText(t, r.agent, "search_mcp_tools", `{"query":"hail"}`, false, catalogWeather)
	r.Do(r.Admin, "DELETE /catalog/grants/"+catalogWeatherPath, nil).Expect(204)
	r.wantNoWayToForecast(t)
}

// wantNoWayToForecast checks that the tool cannot be called under its catalog name, and that nothing leads to it.
func (r catalogRig) wantNoWayToForecast(t *testing.T) {
	t.Helper()
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true)
	r.Do(r.Agent, "POST /gateway/admit", catalogForecast).Expect(200, `"allowed":false`)
	for tool, arguments := range map[string]string{
		"search_mcp_tools": `{"query":"hail"}`, "search_mcp_servers": `{"query":"hail"}`,
		"list_mcp_tools": `{"server":"io.test/weather"}`, "describe_mcp_server": `{"name":"io.test/weather"}`,
	} {
		if text, _ := r.agent.Try(tool, arguments); strings.Contains(text, "forecast") {
			t.Errorf("%s gives %s", tool, text)
		}
	}
	if calls := r.server.Counts().Calls; calls > 0 {
		t.Errorf("the server had %d calls", calls)
	}
}

func TestCatalogNameIsNoWayAroundTheGateway(t *testing.T) {
	adds := map[string]func(catalogRig){
		"added from the catalog": func(r catalogRig) {
			r.Do(r.Admin, "POST /catalog/servers/"+catalogWeatherPath+"/add", `{}`).Expect(201)
		},
		"added by its address": func(r catalogRig) {
			r.Do(r.Admin, "POST /servers", gateway.NewServer{Name: "weather", URL: r.server.URL + "/mcp/?team=a", Headers: gateway.BearerToken("right-token")}).Expect(201)
		},
	}
	blocks := map[string]func(catalogRig){
		"server's deny": func(r catalogRig) {
			r.Do(r.Admin, "PUT /gateway/policy/servers", `{"server":"weather","deny":["forecast"]}`).Expect(200)
		},
		"key's deny": func(r catalogRig) {
			r.Do(r.Admin, "PUT /gateway/policy/keys/"+r.agentKeyID(), `{"deny":["weather"]}`).Expect(200)
		},
		"disabled": func(r catalogRig) { r.Do(r.Admin, "PATCH /servers/weather", `{"disabled":true}`).Expect(200) },
		"held": func(r catalogRig) {
			r.server.SetTools()
			r.Do(r.Admin, "POST /servers/weather/refresh", nil).Expect(200)
			r.Do(r.Admin, "POST /servers/weather/approve", map[string]string{"digest": apptest.Get[gateway.Review](r.Perch, "/servers/weather/changes").Digest}).Expect(200)
			r.Do(r.Admin, "PATCH /servers/weather", `{"hold_changes":true}`).Expect(200)
			r.server.SetTools(upstreamtest.Tool("forecast", "Predict hail and thunder."))
			r.Do(r.Admin, "POST /servers/weather/refresh", nil).Expect(200, `"changes":1`)
		},
	}
	for how, add := range adds {
		for what, block := range blocks {
			t.Run(how+", "+what, func(t *testing.T) {
				r := newCatalogRig(t)
				r.syncAndBind()
				apptest.WantToolText(t, r.agent, "list_mcp_tools", `{"server":"io.test/weather"}`, false, "Predict hail")
				add(r)
				apptest.WantToolText(t, r.agent, "search_mcp_servers", `{"query":"weather"}`, false, `"in_gateway"`, "as weather")
				block(r)
				r.wantNoWayToForecast(t)
			})
		}
	}
}

func (r catalogRig) agentKeyID() string {
	return apptest.Must(r.Access.Authenticate(r.T.Context(), access.KeyProof(r.Agent), access.Read)).Via.KeyID
}

func TestCatalogNameLeadsToTheGatewaysServerAndItsDeniesFollow(t *testing.T) {
	r := newCatalogRig(t)
	r.sync()
	add := func(name string) {
		r.Do(r.Admin, "POST /catalog/servers/"+catalogWeatherPath+"/add", fmt.Sprintf(`{"name":%q,"secrets":{"token":"right-token"}}`, name)).Expect(201)
	}
	add("sky")
	r.Do(r.Admin, "PUT /gateway/policy/keys/"+r.agentKeyID(), `{"deny":["*/*"]}`).Expect(200)
	if text, failed := r.agent.Try("call_mcp_tool", catalogForecast); failed || text != "forecast" {
		t.Errorf("under its catalog name: %s", text)
	}
	add("clouds")
	r.Do(r.Admin, "PUT /gateway/policy/keys/"+r.agentKeyID(), `{}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "clouds and sky")

	r.Do(r.Admin, "PUT /gateway/policy/servers", `{"server":"io.test/weather","deny":["forecast"]}`).Expect(200)
	apptest.WantToolText(t, r.agent, "sky__forecast", `{}`, true, "The filter of server io.test/weather denies")
}

func TestDenyOfACatalogNameFollowsItsAddressIntoTheGateway(t *testing.T) {
	adds := map[string]func(catalogRig){
		"added": func(r catalogRig) {
			r.Do(r.Admin, "POST /servers", gateway.NewServer{Name: "sky", URL: r.server.URL + "/mcp", Headers: gateway.BearerToken("right-token")}).Expect(201)
		},
		"pasted": func(r catalogRig) {
			settings := fmt.Sprintf(`{"mcpServers":{"sky":{"url":%q,"headers":{"Authorization":"Bearer right-token"}}}}`, r.server.URL)
			r.Do(r.Admin, "POST /gateway/import", map[string]string{"settings": settings}).Expect(200)
		},
	}
	for how, add := range adds {
		for _, pattern := range []string{"io.test/weather", "IO.test/Weather__forecast", "io.test/*", "io.*"} {
			for _, denyFirst := range []bool{true, false} {
				t.Run(fmt.Sprint(how, " ", pattern, " ", denyFirst), func(t *testing.T) {
					r := newCatalogRig(t)
					r.sync()
					if !denyFirst {
						add(r)
						apptest.WantToolText(t, r.agent, "sky__forecast", `{}`, false)
					}
					r.Do(r.Admin, "PUT /gateway/policy/keys/"+r.agentKeyID(), map[string][]string{"deny": {pattern}}).Expect(200)
					if denyFirst {
						add(r)
					}
					apptest.WantToolText(t, r.agent, "sky__forecast", `{}`, true, "denies", pattern)
				})
			}
		}
	}
}

func TestFilterOfACatalogNameLeavesAServerThatMoves(t *testing.T) {
	r := newCatalogRig(t)
	r.sync()
	r.Do(r.Admin, "PUT /gateway/policy/servers", `{"server":"io.test/weather","deny":["forecast"]}`).Expect(200)
	r.Do(r.Admin, "POST /servers", gateway.NewServer{Name: "sky", URL: r.server.URL, Headers: gateway.BearerToken("right-token")}).Expect(201)
	verdict := "GET /gateway/policy/keys/" + r.agentKeyID() + "/tools?server=sky&tool=forecast"
	r.Do(r.Admin, verdict, nil).Expect(200, `"verdict":"denied"`)
	r.Do(r.Admin, "PATCH /servers/sky", map[string]string{"url": r.server.URL + "/other"}).Expect(200)
	r.Do(r.Admin, verdict, nil).Expect(200, `"verdict":"allowed"`)
}

func TestCatalogServersAreExplainedWithTheRest(t *testing.T) {
	r := newCatalogRig(t)
	r.syncAndBind()
	apptest.WantToolText(t, r.agent, "list_mcp_tools", `{"server":"io.test/weather"}`, false)
	key := "/gateway/policy/keys/" + r.agentKeyID()
	r.Do(r.Admin, "GET "+key+"/tools", nil).Expect(200, `"tool":"forecast","verdict":"allowed"`, `"source":"catalog"`)
	r.Do(r.Admin, "PUT "+key, `{"deny":["io.test/weather/forecast"]}`).Expect(400, "io.test/weather__forecast")
	r.Do(r.Admin, "PUT "+key, `{"deny":["*/*"]}`).Expect(200)
	r.Do(r.Admin, "GET "+key+"/tools?server="+catalogWeatherPath+"&tool=other", nil).Expect(200, `"tool":"other","verdict":"denied"`)
	apptest.WantToolText(t, r.agent, "search_mcp_servers", `{"query":"weather"}`, false, `"code":"denied"`)
	r.wantNoWayToForecast(t)
}
