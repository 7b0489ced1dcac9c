package rest_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestConcurrentListsAreCurrentAndKeepToTheirWorkspaceAndQuery(t *testing.T) {
	p := apptest.Start(t)
	keys := map[string]string{"ours": p.Agent, "theirs": p.Key(p.Workspace("theirs"), access.Admin)}
	var clients sync.WaitGroup
	for team, key := range keys {
		for n := range 4 {
			name := fmt.Sprint(team, "-", n)
			path, prefix := "/agents", team
			if n == 0 {
				path, prefix = "/agents?name=-0", name
			}
			clients.Go(func() {
				for step := range 30 {
					message := fmt.Sprint("step ", step)
					p.Do(key, "POST /status", v1.Report{Agent: name, RunID: "r", State: "running", Message: message}).Expect(http.StatusOK)
					agents := apptest.Decode[[]v1.Agent](p.Do(key, "GET "+path, nil))
					if !slices.ContainsFunc(agents, func(a v1.Agent) bool { return a.Name == name && *a.LastMessage == message }) {
						t.Errorf("%s does not have %q of %s", path, message, name)
					}
					if slices.ContainsFunc(agents, func(a v1.Agent) bool { return !strings.HasPrefix(a.Name, prefix) }) {
						t.Errorf("%s gave %s the agents %+v", path, name, agents)
					}
				}
			})
		}
	}
	clients.Wait()
}

func TestNoValueOfARepeatedParameterIsDropped(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Admin, "GET /agents?health=failed&health=working", nil).Expect(http.StatusBadRequest, "health is in the query more than once")
	p.Do(p.Admin, "GET /agents?limit=1&limit=2", nil).Expect(http.StatusBadRequest, "limit is in the query more than once")
	p.Do(p.Admin, "GET /agents?limit=1&limit=1", nil).Expect(http.StatusOK)
	p.Do(p.Admin, "GET /spend?by=day&by=model", nil).Expect(http.StatusOK)
}
