package declare_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/declare"
	"perch/shared/store/table"
)

// teamRules is a configuration with a rule for each of many teams. Each has its
// own secret URL, of the length of Discord's.
func teamRules(url, channel string, count int) string {
	all := make([]string, count)
	for i := range all {
		secret := (url + "/" + strings.Repeat(rand.Text(), 5))[:121]
		all[i] = fmt.Sprintf(`{"name":"Errors of team %d","condition":"agent_error","agent_pattern":"team-%[1]d-*","channel_type":%q,"webhook_url":%q}`, i, channel, secret)
	}
	return `{"rules":[` + strings.Join(all, ",") + `]}`
}

var rulesKey = table.Key{PK: access.DefaultWorkspace + "#ALERT", SK: "RULES"}

func storedRules(p *apptest.Perch) int {
	item := apptest.Must(p.Table.Get(p.T.Context(), rulesKey))[0]
	return len(apptest.Must(table.Decode[[]alert.Rule](item)))
}

// hookedTable calls beforeRules before each write of the list of rules.
type hookedTable struct {
	table.Table
	beforeRules func()
}

func (h *hookedTable) Write(ctx context.Context, ops ...table.Op) error {
	for _, op := range ops {
		if op.Item.Key == rulesKey {
			h.beforeRules()
		}
	}
	return h.Table.Write(ctx, ops...)
}

func TestAThousandRulesAreAddedEditedAndDeletedInFewWrites(t *testing.T) {
	t.Parallel()
	var writes atomic.Int64
	p := apptest.Start(t, func(o *app.Options) { o.Table = &hookedTable{Table: o.Table, beforeRules: func() { writes.Add(1) }} })
	url := channeltest.New(t, "generic").URL // whose rules are the largest, as each has a signing secret too
	p.Do(p.Admin, "POST /configuration/compare", teamRules(url, "generic", 1001)).Expect(http.StatusBadRequest, "rules[1000]", "at most 1000 rules")
	// Not in requests, whose time limit a busy machine with the race detector can pass.
	settings := declare.Service{Table: p.Table, Alerts: p.Alerts, Gateway: p.Gateway, Catalog: p.Catalog, Prices: p.Prices, Traces: p.Traces, Now: p.Now}
	for _, want := range []int{1000, 1000, 0} {
		writes.Store(0)
		configuration := apptest.Must(declare.Parse([]byte(teamRules(url, "generic", want))))
		result := apptest.Must(settings.Apply(t.Context(), access.System(access.DefaultWorkspace, "test"), configuration, true))
		if stored := storedRules(p); len(result.Changes) != 1000 || stored != want || writes.Load() != 21 {
			t.Fatalf("%d changes in %d writes left %d rules, want %d: %s", len(result.Changes), writes.Load(), stored, want, result.Failure)
		}
	}
}

func TestARefusalAmongRulesThatAreWrittenTogetherNamesItsRule(t *testing.T) {
	t.Parallel()
	hooked := &hookedTable{beforeRules: func() {}}
	p := apptest.Start(t, func(o *app.Options) { hooked.Table, o.Table = o.Table, hooked })
	url := channeltest.New(t, "slack").URL
	p.Do(p.Admin, "POST /configuration/apply", rules(url, "a", "b", "c")).Expect(http.StatusOK)
	b := apptest.Get[[]struct{ ID string }](p, "/alerts")[1]

	hooked.beforeRules = func() { // once the plan is made
		hooked.beforeRules = func() {}
		p.Do(p.Admin, "DELETE /alerts/"+b.ID, nil).Expect(http.StatusNoContent)
	}
	result := apptest.Decode[declare.Result](p.Do(p.Admin, "POST /configuration/apply", rules(url+"/new", "a", "b", "c")))
	if len(result.Changes) != 1 || result.Changes[0].Name != "a" || result.Failure != "Cannot edit rule b: Alert rule not found" {
		t.Errorf("got %+v", result)
	}
}
