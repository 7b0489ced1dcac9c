package access_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/table"
)

// traces returns the keys of the items and blobs that mention a word.
func traces(p *apptest.Perch, word string) (found []string) {
	for page := (table.Page{}); ; {
		page = apptest.Must(p.Table.Scan(p.T.Context(), page.Next))
		for _, it := range page.Items {
			if strings.Contains(it.PK+it.SK+string(it.Data), word) && it.PK != "default#AUDIT" {
				found = append(found, it.PK+" "+it.SK)
			}
		}
		if page.Next == "" {
			break
		}
	}
	for _, info := range apptest.Must(table.Collect(p.Blobs.List(p.T.Context(), "", ""), 0)) {
		if strings.Contains(info.Key, word) {
			found = append(found, info.Key)
		}
	}
	slices.Sort(found)
	return found
}

func TestADeletedWorkspaceLeavesNothingAndSparesItsNeighbours(t *testing.T) {
	p := apptest.Start(t)
	keys := map[string]string{}
	for _, name := range []string{"research", "research-2"} {
		key := p.Workspace(name)
		keys[name] = key
		p.Do(key, "POST /alerts", `{"name":"errors","condition":"agent_error","channel_type":"generic","webhook_url":"`+channeltest.New(t, "generic").URL+`"}`).Expect(http.StatusCreated)
		p.Do(key, "POST /errors", `{"agent":"etl","message":"no rows"}`).Expect(http.StatusOK)
		p.Do(key, "POST /embeddings/index", `{"source_type":"doc","source_name":"plan","content":"Invoices are kept."}`).Expect(http.StatusOK)
		p.Do(key, "POST /servers", `{"name":"work","url":"`+upstreamtest.NewMock(t, "build").URL+`"}`).Expect(http.StatusCreated)
		p.Connect(key, apptest.Connection{}).Try("search_mcp_tools", `{"query":"build"}`)
	}
	ada := p.Person("default", "ada@example.com", access.Member)
	p.Do(keys["research"], "POST /people", `{"email":"ada@example.com"}`).Expect(http.StatusCreated)
	bo := p.Person("research", "bo@example.com", access.Member)
	p.Advance(time.Minute)
	neighbour := traces(p, "research-2")

	p.Do(p.Admin, "DELETE /workspaces/default", nil).Expect(http.StatusBadRequest, "cannot be deleted")
	p.Do(p.Admin, "DELETE /workspaces/research", nil).Expect(http.StatusNoContent)
	p.Do(keys["research"], "GET /me", nil).Expect(http.StatusUnauthorized)
	p.Do(p.Admin, "POST /workspaces/research/keys", nil).Expect(http.StatusNotFound)
	if isSignedIn(p, bo.SignIn) || !isSignedIn(p, ada.SignIn) || len(apptest.Get[[]rest.Workspace](p, "/workspaces")) != 2 {
		t.Error("the deletion reached the wrong people, or the workspace is still listed")
	}
	p.RunJobs("retention")
	p.Do(p.Admin, "POST /workspaces", `{"name":"research"}`).Expect(http.StatusConflict, "still being erased")

	// A request that was under way can still write.
	late := p.Key("research", access.Admin)
	p.Clock.Add(time.Hour)
	p.RunJobs("retention")
	p.Do(late, "GET /me", nil).Expect(http.StatusUnauthorized)
	kept := traces(p, "research-2")
	if slices.ContainsFunc(neighbour, func(key string) bool { return !slices.Contains(kept, key) }) {
		t.Errorf("the other workspace had\n%q\nand has\n%q", neighbour, kept)
	}
	for _, key := range slices.Concat(traces(p, "research"), traces(p, "bo@example.com")) {
		expires := strings.HasPrefix(key, "SIGNIN#") || strings.HasPrefix(key, "INVITATION#")
		if !slices.Contains(kept, key) && !expires {
			t.Errorf("%s is left", key)
		}
	}

	again := p.Workspace("research")
	for _, list := range []string{"/agents", "/alerts", "/people", "/servers", "/embeddings/sources"} {
		if body := strings.TrimSpace(string(p.Do(again, "GET "+list, nil).Body)); body != "[]" {
			t.Errorf("a new workspace of that name has %s: %s", list, body)
		}
	}
	p.Do(keys["research-2"], "GET /embeddings/search?q=invoices", nil).Expect(http.StatusOK, "Invoices")
}
