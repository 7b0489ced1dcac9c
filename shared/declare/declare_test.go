package declare_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/declare"
	"perch/shared/declare/plan"
	"perch/shared/gateway"
	"perch/shared/store/table"
)

func rules(url string, names ...string) string {
	var all []string
	for _, name := range names {
		all = append(all, fmt.Sprintf(`{"name":%q,"condition":"agent_error","channel_type":"slack","webhook_url":%q}`, name, url))
	}
	return `{"rules":[` + strings.Join(all, ",") + `]}`
}

func TestPipelinesThatApplyAtOnceAddEachRuleOnce(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	body := rules(channeltest.New(t, "slack").URL, "a", "b", "c")
	var pipelines sync.WaitGroup
	for range 6 {
		pipelines.Go(func() { p.Do(p.Admin, "POST /configuration/apply", body) })
	}
	pipelines.Wait()
	if got := apptest.Get[[]rest.Rule](p, "/alerts"); len(got) != 3 {
		t.Errorf("there are %d rules", len(got))
	}
	p.Do(p.Admin, "POST /configuration/apply", body).Expect(http.StatusOK, `"changes":[]`)
}

// slowTable calls wrote after each write.
type slowTable struct {
	table.Table
	wrote func()
}

func (s *slowTable) Write(ctx context.Context, ops ...table.Op) error {
	defer s.wrote()
	return s.Table.Write(ctx, ops...)
}

func TestALongApplicationGoesOnInTheNextRequest(t *testing.T) {
	t.Parallel()
	slow := &slowTable{wrote: func() {}}
	p := apptest.Start(t, func(o *app.Options) { slow.Table, o.Table = o.Table, slow })
	slow.wrote = func() { p.Clock.Add(5 * time.Second) }
	body := teamRules(channeltest.New(t, "slack").URL, "slack", 200)
	requests, made := 0, 0
	for unfinished := true; unfinished && requests < 10; requests++ {
		result := apptest.Decode[declare.Result](p.Do(p.Admin, "POST /configuration/apply", body))
		unfinished, made = result.Unfinished, made+len(result.Changes)
	}
	if stored := storedRules(p); requests < 2 || made != 200 || stored != 200 {
		t.Errorf("%d requests made %d changes, and %d rules", requests, made, stored)
	}
}

func TestRulesWithLikeNamesHaveTheirOwnVariables(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	p.Do(p.Admin, "POST /configuration/apply", rules(channeltest.New(t, "slack").URL, "a b", "a-b", "a-b", "障害", "警告", "c")).Expect(http.StatusOK)
	var variables []string
	for _, rule := range apptest.Get[declare.Exported](p, "/configuration").Configuration.Rules {
		variables = append(variables, plan.Variable().FindString(*rule.URL))
	}
	slices.Sort(variables)
	if len(slices.Compact(variables)) != 6 || variables[0] == "" || !slices.Contains(variables, "${RULE_C_WEBHOOK_URL}") {
		t.Errorf("got %q", variables)
	}
}

func TestARuleThatCannotFireIsNamedAndLeftOut(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	id := p.Register("gone")
	p.Do(p.Admin, "POST /alerts", fmt.Sprintf(`{"name":"Old","condition":"agent_error","agent_id":%q,"channel_type":"slack","webhook_url":%q}`, id, channeltest.New(t, "slack").URL)).Expect(http.StatusCreated)
	p.Do(p.Admin, "DELETE /agents/"+id, nil)
	p.Do(p.Admin, "GET /configuration", nil).Expect(http.StatusOK, `"rules":[]`, "its agent was deleted")
}

func TestKeysThatShareALabelKeepTheirOwnFilters(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	var ids []string
	for range 2 {
		ids = append(ids, apptest.Decode[rest.CreatedKey](p.Do(p.Admin, "POST /keys", `{"label":"laptop"}`)).ID)
	}
	p.Do(p.Admin, "PUT /gateway/policy/keys/"+ids[0], `{"deny":["db"]}`).Expect(http.StatusOK)
	exported := apptest.Get[declare.Exported](p, "/configuration").Configuration
	if keys := exported.Policy.Keys; len(keys) != 1 || keys[ids[0]].Empty() {
		t.Errorf("got %v", keys)
	}
	p.Do(p.Admin, "POST /configuration/apply?prune=true", exported).Expect(http.StatusOK, `"changes":[]`)
	p.Do(p.Admin, "POST /configuration/apply", `{"policy":{"keys":{"laptop":{"deny":["db"]}}}}`).Expect(http.StatusOK, `"action":"add"`)
	p.Do(p.Admin, "GET /configuration", nil).Expect(http.StatusOK, `"keys":{"laptop":{"deny":["db"]}}`)
}

// A field that is added to a rule or a server is taken by a configuration at
// once. It must also be exported, and go back to its default when it is left out.
func TestEverySettingOfARuleOrServerIsExportedAndReset(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	p.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	slack, pager := channeltest.New(t, "slack"), channeltest.New(t, "pagerduty")
	bare := []string{
		`"name":"a","condition":"agent_error","channel_type":"slack","webhook_url":"` + slack.URL + `"`,
		`"name":"b","condition":"agent_silent","channel_type":"pagerduty","webhook_url":"` + pager.URL + `","recipient":"` + pager.Recipient + `"`,
		`"name":"c","condition":"agent_waiting","channel_type":"slack","webhook_url":"` + slack.URL + `"`,
		`"name":"d","condition":"budget_exceeded","max_tokens":5,"channel_type":"slack","webhook_url":"` + slack.URL + `"`,
		`"name":"e","url":"` + apptest.Down(t) + `"`,
	}
	options := []string{
		`"enabled":false,"agent_pattern":"etl-*","owner":"ana@example.com","min_severity":"critical"`,
		`"silence_minutes":9,"include_interactive":true`,
		`"after_seconds":30,"permission_only":true`,
		`"max_cost_usd":2,"stop_run":true,"period":"day","each":"agent"`,
		`"headers":{"X-Key":"k"},"instructions":"i","hold_changes":true,"disabled":true,"account":"shared","client_id":"id","client_secret":"secret","scopes":"s"`,
	}
	apply := func(items []string) string {
		body := `{"rules":[{` + strings.Join(items[:4], "},{") + `}],"servers":[{` + items[4] + `}]}`
		p.Do(p.Admin, "POST /configuration/apply?prune=true", body).Expect(http.StatusOK)
		return string(apptest.Must(json.Marshal(apptest.Get[declare.Exported](p, "/configuration"))))
	}
	plain := apply(bare)
	for i := range options {
		options[i] = bare[i] + "," + options[i]
	}
	full := apply(options)
	for _, kind := range []reflect.Type{reflect.TypeFor[alert.Fields](), reflect.TypeFor[gateway.NewServer]()} {
		for _, field := range reflect.VisibleFields(kind) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !slices.Contains([]string{"", "-", "agent_id", "muted_until"}, name) && !strings.Contains(full, `"`+name+`":`) {
				t.Errorf("%s is not exported", name)
			}
		}
	}
	if reset := apply(bare); reset != plain {
		t.Errorf("was %s\nis  %s", plain, reset)
	}
}
