package rest_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"perch/shared/api/rest"
	"perch/shared/app/apptest"
)

func TestRulesGoOnAfterAPagesRulesAreDeleted(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Second} {
		p := apptest.Start(t)
		for i := range 7 {
			p.Do(p.Admin, "POST /alerts", fmt.Sprintf(`{"name":"%d","condition":"agent_error","webhook_url":%q}`, i, apptest.Down(t))).Expect(http.StatusCreated)
			p.Clock.Add(apart)
		}
		var names []string
		for path := "/alerts?limit=2"; path != "" && len(names) < 20; {
			reply := p.Do(p.Admin, "GET "+path, nil)
			rules := apptest.Decode[[]rest.Rule](reply)
			for _, rule := range rules {
				names = append(names, rule.Name)
			}
			p.Do(p.Admin, "DELETE /alerts/"+rules[len(rules)-1].ID, nil).Expect(http.StatusNoContent)
			path = regexp.MustCompile(`/alerts\?[^>]*`).FindString(reply.Header.Get("Link"))
		}
		if !slices.Equal(names, []string{"6", "5", "4", "3", "2", "1", "0"}) {
			t.Errorf("made %s apart, the rules were listed as %v", apart, names)
		}
	}
}
