package cli_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway/upstream/upstreamtest"
)

// team is a Perch, and an admin's machine.
type team struct {
	*apptest.Perch
	*perchtest.Machine
	t *testing.T
}

func newTeam(t *testing.T, registry *catalogtest.Registry, variables ...string) team {
	p := apptest.Start(t, func(o *app.Options) {
		if registry != nil {
			o.Settings.RegistryURL = registry.URL
		}
	})
	if registry != nil {
		p.Do(p.Admin, "POST /catalog/sync", "").Expect(http.StatusAccepted)
		p.RunJobs("catalog")
	}
	m := perchtest.New(t).Use(p.URL, p.Admin)
	m.Env = append(m.Env, variables...)
	return team{Perch: p, Machine: m, t: t}
}

func (w team) change(request, format string, args ...any) {
	w.t.Helper()
	if reply := w.Do(w.Admin, request, fmt.Sprintf(format, args...)); reply.Status >= 300 {
		w.t.Fatalf("%s: %s", request, reply.Body)
	}
}

func (w team) export() string { return w.Run("export").Expect(0).Stdout }

func (w team) apply(file string, flags ...string) perchtest.Result {
	w.Write("perch.yaml", file)
	return w.Run(append([]string{"apply", "perch.yaml"}, flags...)...)
}

// unchangedBy fails the test if do changes any record of the workspace, its audit list included.
func (w team) unchangedBy(do func()) {
	w.t.Helper()
	before := apptest.StoredRecords(w.Perch, access.DefaultWorkspace)
	do()
	apptest.ExpectUnchanged(w.t, before, apptest.StoredRecords(w.Perch, access.DefaultWorkspace))
}

func TestExportAppliedToAnEmptyPerchGivesTheSameFileAndWorks(t *testing.T) {
	t.Parallel()
	slack, pager, tools := channeltest.New(t, "slack"), channeltest.New(t, "pagerduty"), upstreamtest.NewMock(t, "build", "deploy")
	tools.Token = "s3cret-token"
	registry := catalogtest.NewRegistry(t)
	registry.Publish(`{"name":"io.test/weather","version":"1.0.0","description":"Weather for any city on earth","remotes":[{"type":"streamable-http","url":%q,
		"headers":[{"name":"Authorization","value":"Bearer {token}","isRequired":true,"variables":{"token":{"isRequired":true,"isSecret":true}}}]}]}`, upstreamtest.NewMock(t).URL)
	variables := []string{
		"RULE_FAILED_JOBS_WEBHOOK_URL=" + slack.URL, "RULE_MONTH_WEBHOOK_URL=" + slack.URL, "RULE_PAGE_WEBHOOK_URL=" + pager.URL, "RULE_PAGE_RECIPIENT=" + pager.Recipient,
		"SERVER_CI_AUTHORIZATION=Bearer s3cret-token\n", "SERVER_WIKI_URL=" + tools.URL + "?key=s3cret-key", "SERVER_WIKI_CLIENT_SECRET=s3cret-client",
		"CATALOG_IO_TEST_WEATHER_TOKEN=s3cret-weather",
	}
	first := newTeam(t, registry, variables...)
	ana := first.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	key := apptest.Decode[rest.CreatedKey](first.Do(first.Admin, "POST /keys", `{"label":"nightly"}`))
	first.change("POST /alerts", `{"name":"Failed jobs","condition":"agent_error","agent_id":%q,"min_severity":"error","silence_minutes":0,"channel_type":"slack","webhook_url":%q}`,
		first.Register("etl [eu]"), slack.URL)
	first.change("POST /alerts", `{"name":"Page","condition":"agent_silent","include_interactive":true,"enabled":false,"channel_type":"pagerduty","webhook_url":%q,"recipient":%q}`, pager.URL, pager.Recipient)
	first.change("POST /alerts", `{"name":"Month","condition":"budget_exceeded","max_cost_usd":12.5,"max_tokens":9007199254740993,"stop_run":true,"period":"month","each":"person","channel_type":"slack","webhook_url":%q}`, slack.URL)
	first.change("POST /servers", `{"name":"ci","url":%q,"headers":{"authorization":"Bearer s3cret-token"},"hold_changes":true,"instructions":"no"}`, tools.URL)
	first.change("POST /servers", `{"name":"wiki","url":%q,"disabled":true,"account":"client_credentials","client_id":"007","client_secret":"s3cret-client","scopes":"read write"}`, tools.URL+"?key=s3cret-key")
	first.change("PUT /gateway/policy/servers", `{"server":"ci","ask":["deploy"],"ask_unless_read_only":true,"approvers":"admins"}`)
	first.change("PUT /gateway/policy/keys/"+key.ID, `{"deny":["ci__deploy"]}`)
	first.change("PUT /gateway/policy/people/ana@example.com", `{"allow":["ci__build"]}`)
	first.change("PUT /gateway/instructions", `{"instructions":"Use ${HOME}.\r\n\tCafé: yes \n\n# end"}`)
	first.change("PUT /catalog/policy", `{"policy":"remote"}`)
	first.change("PUT /catalog/grants/io.test%2Fweather", `{"approved":true,"secrets":{"token":"s3cret-weather"}}`)
	first.change("PUT /prices", `{"model":"ours*","input":0.0000001,"output":6,"cache_read":0}`)
	first.change("PUT /telemetry", `{"keep_content":true}`)
	mine := alert.Fields{Name: new("Mine"), Condition: new("agent_error"), Channel: new("slack"), URL: &slack.URL}
	if _, _, err := first.Alerts.CreateRule(t.Context(), ana.Principal, mine); err != nil {
		t.Fatal(err)
	}

	file := first.export()
	for _, secret := range []string{"s3cret", slack.URL, pager.Recipient, "Mine"} {
		if strings.Contains(file, secret) {
			t.Errorf("%q is in:\n%s", secret, file)
		}
	}
	first.unchangedBy(func() { first.apply(file, "--prune").Expect(0, "No changes.") })

	second := newTeam(t, registry, variables...)
	second.unchangedBy(func() { second.apply(file, "--dry-run").Expect(0, `+ rule "Page"`, "13 changes to make") })
	applied := second.apply(file).Expect(0, "13 changes made", `No key is labelled "nightly" yet`)
	if output := applied.Stdout + applied.Stderr; strings.Contains(output, "s3cret") || strings.Contains(output, pager.Recipient) {
		t.Errorf("a secret is printed:\n%s", output)
	}
	if again := second.export(); again != file {
		t.Errorf("first:\n%s\nsecond:\n%s", file, again)
	}
	second.unchangedBy(func() { second.apply(file, "--prune").Expect(0, "No changes.") })

	second.Do(second.Agent, "POST /errors", `{"agent":"etl [eu]","message":"no rows"}`).Expect(http.StatusOK)
	second.RunJobs()
	slack.Await(t, 1)
	second.Do(second.Admin, "GET /servers/ci", nil).Expect(http.StatusOK, `"health":"ok"`, `"tools":2`)
	late := apptest.Decode[rest.CreatedKey](second.Do(second.Admin, "POST /keys", `{"label":"nightly"}`))
	second.Do(late.Secret, "GET /gateway/grant", nil).Expect(http.StatusOK, `"key":{"deny":["ci__deploy"]}`)
	joined := second.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	second.Do(joined.Key, "GET /gateway/grant", nil).Expect(http.StatusOK, `"person":{"allow":["ci__build"]}`)
	if again := second.export(); again != file {
		t.Errorf("with the key and the person:\n%s", again)
	}
	second.change("PUT /gateway/policy/keys/"+late.ID, `{}`)
	second.Do(late.Secret, "GET /gateway/grant", nil).Expect(http.StatusOK, `"key":{}`)
}

func TestApplyEditsWhatDiffersAndOnlyPruneDeletes(t *testing.T) {
	t.Parallel()
	slack, tools := channeltest.New(t, "slack"), upstreamtest.NewMock(t, "build")
	w := newTeam(t, nil, "HOOK="+slack.URL, "TOOLS="+tools.URL, "TOKEN=one")
	empty := w.export()
	const file = `
instructions: Be brief.
rules:
  - {name: Errors, condition: agent_error, channel_type: slack, webhook_url: "${HOOK}", min_severity: critical}
servers:
  - name: ci
    url: ${TOOLS}
    headers:
      X-Team: shop
      X-Key: key-${TOKEN}
policy:
  servers:
    ci: {deny: [deploy]}
prices:
  - {model: Ours, input: 1, output: 2}
`
	w.apply(file).Expect(0, "5 changes made")
	rule := apptest.Get[[]rest.Rule](w.Perch, "/alerts")[0]
	w.change("PATCH /alerts/"+rule.ID, `{"muted_until":"2099-01-01T00:00:00Z"}`)

	w.Env = append(w.Env, "TOKEN=two")
	edited := strings.NewReplacer(", min_severity: critical", "", "      X-Team: shop\n", "", "output: 2", "output: 3").Replace(file)
	want := `~ server "ci"
    headers: (a new secret)
~ rule "Errors"
    min_severity: "critical" -> ""
~ price "ours"
    output: "$2.00" -> "$3.00"
3 changes made.
Not in the file, and kept without --prune:
  header of ci "X-Team"
`
	if got := w.apply(edited).Expect(0).Stdout; got != want {
		t.Errorf("got:\n%s", got)
	}
	w.Do(w.Admin, "GET /alerts/"+rule.ID, nil).Expect(http.StatusOK, "2099-01-01")

	w.Env = append(w.Env, "HOOK=", "TOOLS=", "TOKEN=")
	w.unchangedBy(func() {
		w.apply(edited).Expect(1, "line 4: HOOK", "line 7: TOOLS", "line 9: TOKEN")
		w.apply(edited, "--keep-secrets").Expect(0, "No changes.")
		w.apply(strings.ReplaceAll(edited, "Errors", "Other"), "--keep-secrets").Expect(1, "line 4: ${HOOK} has no value")
		w.apply(strings.ReplaceAll(edited, "${TOOLS}", apptest.Down(t)), "--keep-secrets").Expect(1, "line 9: ${TOKEN} has no value")
		w.apply(empty).Expect(0, "No changes.", `rule "Errors"`, `server "ci"`, `filter of server "ci"`, `price "ours"`, "instructions")
		w.apply(empty, "--prune", "--dry-run").Expect(0, `- rule "Errors"`)
		w.apply("telemetry: {keep_content: false}", "--prune").Expect(0, "No changes.")
	})
	w.apply(edited, "--keep-secrets", "--prune").Expect(0, `headers: "X-Key, X-Team" -> "X-Key"`)
	w.Pipe("rules:\n", "apply", "-", "--prune").Expect(0, `- rule "Errors"`, "1 change made")
	w.apply(empty, "--prune").Expect(0, "4 changes made")
	if got := w.export(); got != empty {
		t.Errorf("after pruning:\n%s", got)
	}
}

func TestDroppingARuleLeavesItsNamesakeItsOwnSecret(t *testing.T) {
	t.Parallel()
	shop, bank := channeltest.New(t, "slack"), channeltest.New(t, "slack")
	w := newTeam(t, nil, "SHOP="+shop.URL, "BANK="+bank.URL)
	const (
		ofShop = `- {name: Errors, condition: agent_error, agent_pattern: shop-*, channel_type: slack, webhook_url: "${SHOP}"}` + "\n"
		ofBank = `- {name: Errors, condition: agent_error, agent_pattern: bank-*, channel_type: slack, webhook_url: "${BANK}"}` + "\n"
	)
	w.apply("rules:\n"+ofShop+ofBank).Expect(0, "2 changes made")
	w.Env = append(w.Env, "SHOP=", "BANK=")
	w.apply("rules:\n"+ofBank+ofShop, "--keep-secrets").Expect(0, "No changes.")
	w.apply("rules:\n"+ofBank, "--keep-secrets", "--prune").Expect(0, "1 change made")
	w.Do(w.Agent, "POST /errors", `{"agent":"bank-1","message":"no rows"}`).Expect(http.StatusOK)
	w.RunJobs()
	bank.Await(t, 1)
}

func TestAMistakeChangesNothingAndIsGivenItsLine(t *testing.T) {
	t.Parallel()
	w := newTeam(t, nil, "HOOK="+channeltest.New(t, "slack").URL, "TOOLS="+upstreamtest.NewMock(t, "build").URL)
	w.change("POST /keys", `{"label":"nightly-build"}`)
	w.change("POST /servers", `{"name":"github","url":%q}`, upstreamtest.NewMock(t).URL)
	w.apply("policy:\n  servers:\n    githb: {deny: [x]}\n    github: {}\n", "--dry-run").Expect(0, "1 change to make")
	const start = "instructions: New.\nrules:\n  - name: Fine\n    condition: agent_error\n    channel_type: slack\n    webhook_url: ${HOOK}\n"
	// The mistake is on the line that ends in a comment.
	for rest, cause := range map[string]string{
		"    min_severity: dire #":                      "dire",
		"    silence_minuts: 3 #":                       `"silence_minuts" is unknown`,
		"    silenceMinutes: soon #":                    "whole number",
		"    stop_run: true #":                          "does not apply",
		"    owner: bo@example.com #":                   "Nobody",
		"    recipient: ${A:-b} #":                      "${NAME}",
		"\tenabled: true #":                             "tab",
		"   enabled: true #":                            "indentation",
		"    recipient: $ROUTING_KEY #":                 "${NAME}",
		"policy:\n  servers:\n    githb: {deny: [x]} #": `did you mean "github"`,
		"servers:\n- name: a\n  url: ${TOOLS}\n  headers:\n    A: b\n    host: c #": "set by Perch",
		"rules: [] #":                           "already defined",
		"rulez: [] #":                           "unknown",
		"  - condition: agent_error #":          "name is required",
		"servers:\n- name: a #":                 "url is required",
		"servers:\n- name: a\n  url: ftp://a #": "url",
		"servers:\n- name: a\n  url: ${TOOLS}\n- url: ${TOOLS}\n  name: A #":              "already a server named a",
		"servers:\n- name: a\n  url: ${TOOLS}\n  headers:\n    x-key: #":                  "has no value",
		"servers:\n- name: a\n  url: ${TOOLS}\n  account: mine #":                         "mine",
		"policy:\n  servers:\n    a:\n      deny: ['(a|b)'] #":                            "regular expressions",
		"policy:\n  keys:\n    nightly-biuld: {deny: [a]} #":                              `did you mean "nightly-build"`,
		"policy:\n  people:\n    ana: {deny: [a]} #":                                      "address",
		"catalog:\n  policy: all #":                                                       "all",
		"catalog:\n  servers:\n  - name: io.test/none #\n    approved: true":              "no server named",
		"prices:\n- model: a\n  input: 1\n  output: -1 #":                                 "from 0 to",
		"prices:\n- {model: a, input: 1, output: 1}\n- {model: A, input: 1, output: 2} #": "further up",
	} {
		file := start + rest + "\n"
		line := strings.Count(file[:strings.Index(file, " #")], "\n") + 1
		w.unchangedBy(func() {
			output := w.apply(file).Expect(1, cause).Stderr
			if !regexp.MustCompile(fmt.Sprintf(`^perch: perch.yaml: .*line %d\b`, line)).MatchString(output) {
				t.Errorf("%q is on line %d, but: %s", rest, line, output)
			}
		})
	}
	w.apply("# nothing\n", "--prune").Expect(1, "holds no settings")
	w.Run("apply", "none.yaml").Expect(1, "none.yaml: no such file")
}
