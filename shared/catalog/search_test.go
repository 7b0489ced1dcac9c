package catalog_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"perch/shared/base/fault"
	"perch/shared/catalog"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
)

type toolText struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

func objects(tools ...toolText) (list []mcp.Object) {
	must(0, json.Unmarshal(must(json.Marshal(tools)), &list))
	return list
}

func (f *fixture) searchTools(workspace, query string, own ...gateway.ToolHit) (found []string) {
	shows := func(_ gateway.Listing, tool string) bool { return tool != "forbidden" }
	for _, hit := range must(f.SearchTools(f.Context(), workspace, gateway.ToolSearch{Query: query, Limit: 10, Own: own, Shows: shows})).Tools {
		found = append(found, hit.Server+":"+hit.Name)
	}
	return found
}

func TestServersAreFoundByNameTypoAndMeaning(t *testing.T) {
	f := newFixtureWith(t, &embedtest.Fake{Synonyms: map[string]string{"rain": "forecasts"}})
	f.publish("io.test/weather", "1", "Forecasts.")
	f.publish("io.test/postgres-mcp", "1", "Runs queries.")
	f.publish("io.test/backup", "1", "Backs up postgres: postgres dumps and postgres logs.")
	f.publish("com.stripe/mcp", "1", "Takes payments.")
	f.sync()
	f.embed()
	for query, want := range map[string]string{
		"postgres": "io.test/postgres-mcp", "Postgres MCP": "io.test/postgres-mcp", "postgers": "io.test/postgres-mcp",
		"stripe": "com.stripe/mcp", "com.stripe/mcp": "com.stripe/mcp", "rain": "io.test/weather", `dumps AND ("logs`: "io.test/backup",
	} {
		if got := f.search(query, 1); !slices.Equal(got, []string{want}) {
			t.Errorf("%q found %v", query, got)
		}
	}
	for query, refusal := range map[string]string{" ": "query is required", strings.Repeat("é", 2001): "the limit is 2000"} {
		_, err := f.Search(t.Context(), callerIn(ws), query, 0)
		f.wantFault(err, fault.KindInvalid, refusal)
	}
}

func TestANamespaceIsNoKeyword(t *testing.T) {
	f := newFixtureWith(t, embed.None{})
	f.publish("io.github.acme/weather", "1", "Forecasts.")
	f.publish("io.github.mcp/server", "1", "Assorted helpers.")
	f.publish("ai.globex/notes", "1", "Keeps notes.")
	f.publish("com.initech/reviews", "1", "Reads the pull requests of a team on GitHub, and asks an AI what to make of them.")
	f.sync()
	for query, want := range map[string]string{
		"github": "com.initech/reviews", "ai": "com.initech/reviews",
		"acme": "io.github.acme/weather", "globex": "ai.globex/notes",
	} {
		if got := f.search(query, 0); !slices.Equal(got, []string{want}) {
			t.Errorf("%q found %v", query, got)
		}
	}
}

func TestPopularityDecidesOnlyBetweenNearEquals(t *testing.T) {
	f := newFixture(t)
	row := func(name, description, status string, visitors int) string {
		return fmt.Sprintf(`{"server":{"name":"io.test/%s","description":%q},"_meta":{"com.pulsemcp/server-version":{"status":%q},
			"com.pulsemcp/server":{"visitorsEstimateLastFourWeeks":%d}}}`, name, description, status, visitors)
	}
	const match = "Converts invoices between currencies."
	f.answer(200, `{"servers":[`+strings.Join([]string{
		row("aa", match, "deprecated", 0), row("bb", match, "active", 0), row("cc", match, "active", 1e6),
		row("dd", "Draws charts of stocks, bonds and currencies.", "active", 1e9),
	}, ",")+`]}`)
	f.sync()
	if got := f.search(match, 0); !slices.Equal(got, []string{"io.test/cc", "io.test/bb", "io.test/aa", "io.test/dd"}) {
		t.Errorf("order %v", got)
	}
}

func TestSeenToolsFindTheirServerInThatWorkspaceOnly(t *testing.T) {
	f := newFixture(t)
	f.setPolicy(catalog.AllowRemote)
	f.publish("io.test/office", "1", "Assorted helpers.")
	f.publish("io.test/other", "1", "Something else.")
	f.sync()
	f.check(f.Saw(t.Context(), ws, "io.test/office", objects(toolText{"book_room", "Reserves a meeting room."}, toolText{"forbidden", "Reserves all."})))

	if rows := must(f.Search(t.Context(), callerIn(ws), "reserve a room", 0)).Servers; rows[0].Name != "io.test/office" || rows[0].Tool != "book_room" {
		t.Errorf("found %+v", rows)
	}
	own := gateway.ToolHit{Server: "own", Name: "weak", Score: 0.05}
	if got := f.searchTools(ws, "reserve a room", own); !slices.Equal(got, []string{"io.test/office:book_room", "own:weak"}) {
		t.Errorf("found %v", got)
	}
	theirs := must(f.Search(t.Context(), callerIn("other"), "reserve a room", 0))
	described := must(f.Describe(t.Context(), callerIn("other"), "io.test/office"))
	if got := f.searchTools("other", "reserve a room"); len(got)+len(theirs.Servers)+len(described.Tools) > 0 {
		t.Errorf("another workspace found %v, %v and %v", got, theirs.Servers, described.Tools)
	}

	f.check(f.Saw(t.Context(), ws, "io.test/office", objects(toolText{"order_lunch", "Orders food."})))
	if tools := f.describe("io.test/office").Tools; !slices.Equal(tools, []string{"order_lunch"}) {
		t.Errorf("tools %v", tools)
	}
	f.registry.SetStatus("io.test/office", "deleted")
	f.sync()
	if got := f.searchTools(ws, "order food"); len(got) > 0 {
		t.Errorf("a deleted server's tools: %v", got)
	}
}

func TestLongDescriptionsAreCutAndSaySo(t *testing.T) {
	f := newFixture(t)
	f.restart(map[string]string{"PERCH_CATALOG_MAX_CHARS": "1000"})
	f.publish("io.test/long", "1", strings.Repeat("é ", 2000)+"end")
	f.sync()
	found := must(f.Search(t.Context(), callerIn(ws), "long", 0))
	if text := []rune(found.Servers[0].Description); len(text) != 241 || text[240] != '…' || found.Untrusted == "" {
		t.Errorf("found %+v", found)
	}
	f.wantText(f.describe("io.test/long").Description, "[cut: 1000 of 4003 characters are shown]")
}

func TestListPagesThroughEveryServer(t *testing.T) {
	f := newFixture(t)
	f.publishMany(4)
	f.sync()
	first := must(f.List(t.Context(), callerIn(ws), "", 2))
	second := must(f.List(t.Context(), callerIn(ws), first.Next, 2))
	if got := fmt.Sprint(names(first.Servers), names(second.Servers), second.Next); got != "[io.test/s000 io.test/s001] [io.test/s002 io.test/s003]" {
		t.Error(got)
	}
}

func TestShortName(t *testing.T) {
	for name, want := range map[string]string{
		"io.github.acme/weather-mcp": "weather-mcp", "com.stripe/mcp": "stripe-mcp",
		"io.cycloid.mcp/server": "cycloid-server", "npm/@acme/mcp-server": "acme-mcp-server", "mcp/mcp": "mcp",
	} {
		if got := catalog.ShortName(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
