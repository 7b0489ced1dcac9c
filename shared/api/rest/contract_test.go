package rest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// holdsJSON reports whether got has all that want has. Objects may have more
// members; the string "*" stands for any string.
func holdsJSON(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, member := range want {
			value, present := object[name]
			ok = ok && present && holdsJSON(value, member)
		}
		return ok
	case []any:
		array, ok := got.([]any)
		ok = ok && len(array) == len(want)
		for i := range want {
			ok = ok && holdsJSON(array[i], want[i])
		}
		return ok
	}
	_, text := got.(string)
	return reflect.DeepEqual(got, want) || (text && want == "*")
}

// restStep is a request, and what its reply must hold.
type restStep struct {
	request, body string
	status        int
	want          string
}

// playREST takes steps as the admin. $ID stands for the id of the latest thing that was created.
func playREST(t *testing.T, p *apptest.Perch, steps []restStep) {
	t.Helper()
	var created struct{ ID string }
	for _, step := range steps {
		fill := strings.NewReplacer("$ID", created.ID).Replace
		reply := p.Do(p.Admin, fill(step.request), fill(step.body))
		var got, want any
		if step.want != "" {
			if err := json.Unmarshal([]byte(fill(step.want)), &want); err != nil {
				t.Fatalf("%s: %v", step.want, err)
			}
		}
		if _ = json.Unmarshal(reply.Body, &got); reply.Status != step.status || !holdsJSON(got, want) {
			t.Errorf("%s %s\n got %d %s\nwant %d %s", step.request, step.body, reply.Status, reply.Body, step.status, step.want)
		}
		if reply.Status == http.StatusCreated {
			created = apptest.Decode[struct{ ID string }](reply)
		}
	}
}

func TestMCPollysAgentRoutesKeepTheirContract(t *testing.T) {
	const at = `"2077-03-01 09:00:00"`
	p := apptest.Start(t)
	playREST(t, p, []restStep{
		{"GET /agents", ``, 200, `[]`},
		{"POST /agents/register", `{"name":" "}`, 400, `{"error":"Agent name is required"}`},
		{"POST /agents/register", `{"name":" etl ","description":"first","metadata":{"team": "data"},"unknown":1}`, 201, `{"id":"*","name":" etl ","created":true}`},
		{"GET /agents/$ID", ``, 200, `{"id":"$ID","name":"etl","description":"first","metadata_json":"{\"team\":\"data\"}","current_state":"offline",
			"last_message":null,"last_error_message":null,"registered_at":` + at + `,"last_update_at":null}`},
		{"POST /agents/register", `{"name":"etl"}`, 200, `{"id":"$ID","name":"etl","created":false}`},
		{"GET /agents", ``, 200, `[{"id":"$ID","description":"","metadata_json":null}]`},
		{"GET /agents/$ID/activity", ``, 200, `[]`},
		{"GET /agents/$ID/runs", ``, 200, `[]`},
		{"GET /agents/" + uuid.NewString(), ``, 404, `{"error":"Agent not found"}`},

		{"GET /agents/$ID/stop", ``, 404, `{"error":"No stop request found"}`},
		{"DELETE /agents/$ID/stop", ``, 404, `{"error":"No pending stop request found"}`},
		{"POST /agents/$ID/stop", `{}`, 409, `{"error":"Agent is in 'offline' state and cannot be stopped"}`},
		{"POST /agents/nobody/stop", `{}`, 404, `{"error":"Agent not found"}`},

		{"POST /status", `{"agent_id":"nobody","state":"Running"}`, 400, `{"error":"Invalid state 'Running'. Valid states: [\"starting\", \"running\", \"warning\", \"error\", \"completed\", \"offline\", \"paused\", \"errored\", \"stopping\", \"stopped\", \"waiting\"]"}`},
		{"POST /status", `{"agent_id":"nobody","state":"running"}`, 404, `{"error":"Agent not found"}`},
		{"POST /status", `{"agent_id":"$ID","state":"starting","message":null,"metadata":null}`, 200, `{"status":"ok","stop_requested":false,"run_id":"*"}`},
		{"POST /errors", `{"agent_id":"nobody","message":" "}`, 400, `{"error":"Error message is required"}`},
		{"POST /errors", `{"agent_id":"$ID","message":"no rows","stack_trace":"at main"}`, 200, `{"status":"ok"}`},
		{"GET /agents/$ID", ``, 200, `{"current_state":"error","health":"failed","last_message":"","last_error_message":"no rows","last_update_at":` + at + `}`},
		{"POST /tool-calls", `{"agent_id":"$ID","tool_name":" ls "}`, 200, `{"id":"*","status":"ok"}`},
		{"POST /tool-calls", `{"agent_id":"$ID","tool_name":"cat","input_summary":"a","output_summary":"b","duration_ms":5,"status":"timeout","parent_span_id":"s"}`, 200, `{}`},
		{"PUT /agents/$ID/status", `{"state":"paused","message":" lunch "}`, 200, `{"status":"ok","state":"paused","stop_requested":false}`},
		{"GET /agents/$ID/activity", ``, 200, `[
			{"id":"*","event_type":"status","severity":"paused","message":"Status manually set to paused: lunch","created_at":` + at + `},
			{"event_type":"tool_call","severity":"timeout","message":"cat — a"}, {"event_type":"tool_call","severity":"success","message":"ls"},
			{"event_type":"error","severity":"error","message":"no rows"}, {"event_type":"status","severity":"starting","message":""}]`},
		{"GET /agents/$ID/activity?limit=1&offset=3", ``, 200, `[{"message":"no rows"}]`},
		{"GET /agents/$ID/errors", ``, 200, `[{"id":"*","agent_id":"$ID","message":"no rows","severity":"error","stack_trace":"at main","created_at":` + at + `}]`},
		{"GET /errors", ``, 200, `[{"agent_name":"etl","message":"no rows"}]`},
		{"GET /agents/$ID/tool-calls", ``, 200, `[
			{"id":"*","agent_id":"$ID","tool_name":"cat","input_summary":"a","output_summary":"b","duration_ms":5,"status":"timeout","parent_span_id":"s","created_at":` + at + `},
			{"tool_name":"ls","input_summary":null,"output_summary":null,"duration_ms":null,"status":"success","parent_span_id":null}]`},

		{"POST /agents/$ID/stop", `{"reason":" "}`, 200, `{"stop_request_id":"*","status":"pending"}`},
		{"POST /agents/$ID/stop", `{}`, 409, `{"error":"Agent already has a pending stop request"}`},
		{"GET /agents/$ID", ``, 200, `{"current_state":"stopping","last_message":"Stop requested by operator: Stop requested","last_error_message":"no rows"}`},
		{"GET /agents/$ID/stop", ``, 200, `{"id":"*","requested_by":"operator","reason":"Stop requested","status":"pending","created_at":` + at + `,"resolved_at":null}`},
		{"DELETE /agents/$ID/stop", ``, 200, `{"status":"cancelled","reverted_to":"paused"}`},
		{"GET /agents/$ID", ``, 200, `{"current_state":"paused","last_message":"Stop request cancelled"}`},
		{"POST /agents/$ID/stop", `{"reason":"wrong branch","requested_by":"ana"}`, 200, `{"status":"pending"}`},
		{"POST /status", `{"agent_id":"$ID","state":"running"}`, 200, `{"stop_requested":true,"reason":"wrong branch"}`},
		{"PUT /agents/$ID/status", `{"state":"stopped"}`, 200, `{"state":"stopped","stop_requested":true}`},
		{"GET /agents/$ID/stop", ``, 200, `{"requested_by":"ana","author":"admin","status":"acknowledged","resolved_at":` + at + `}`},
		{"GET /agents/$ID/runs", ``, 200, `[{"run_id":"*","state":"stopped","health":"done","last_message":"Status manually set to stopped",
			"started_at":"2077-03-01T09:00:00Z","last_seen_at":"2077-03-01T09:00:00Z","ended_at":"2077-03-01T09:00:00Z"}]`},

		{"GET /server/info", ``, 200, `{"version":"*","uptime":"*","db_size":"*","ollama_connected":false,"ollama_model":"*"}`},
		{"GET /nothing", ``, 404, `{"error":"*"}`},
		{"DELETE /status", ``, 405, `{"error":"This route takes POST"}`},
	})
	if body := p.Do("", "GET //health", nil).Expect(http.StatusOK).Body; string(body) != "ok" {
		t.Errorf("/health says %q", body)
	}
}

func TestMCPollysKeyRoutesKeepTheirContract(t *testing.T) {
	p := apptest.Start(t)
	p.Admin = p.Workspace("team")
	p.Clock.Add(time.Minute)
	me := apptest.Get[struct{ ID string }](p, "/me")
	playREST(t, p, []restStep{
		{"DELETE /keys/" + me.ID, ``, 400, `{"error":"Cannot revoke the last active API key"}`},
		{"POST /keys", `{"role":"root"}`, 400, `{"error":"*"}`},
		{"POST /keys", `{"label":" "}`, 201, `{"id":"*","label":"unnamed","key":"*","key_prefix":"*","role":"agent"}`},
		{"DELETE /keys/" + me.ID, ``, 400, `{"error":"*"}`},
		{"DELETE /keys/$ID", ``, 204, ``},
		{"DELETE /keys/$ID", ``, 404, `{"error":"API key not found or already revoked"}`},
		{"GET /keys", ``, 200, `[{"id":"$ID","label":"unnamed","key_prefix":"*","created_at":"2077-03-01 09:01:00","last_used_at":null,"revoked":true},
			{"revoked":false,"last_used_at":"2077-03-01 09:01:00"}]`},
	})
	key := apptest.Decode[rest.CreatedKey](p.Do(p.Admin, "POST /keys", `{}`))
	if !regexp.MustCompile(`^mcp_[\w-]{43}$`).MatchString(key.Secret) || key.KeyPrefix != key.Secret[43:] {
		t.Errorf("created %+v", key)
	}
	p.Do("", "GET /agents", nil, "X-API-Key", " "+key.Secret).Expect(http.StatusOK)
	p.Do("wrong", "GET /agents", nil, "X-API-Key", key.Secret).Expect(http.StatusUnauthorized, "Invalid API key")
	p.Do("", "GET /agents", nil, "Cookie", "mcpolly_key="+key.Secret).Expect(http.StatusUnauthorized, "No API key")
	expectStoredNowhere(t, p, key.Secret)
}

func TestMCPollysAlertRoutesKeepTheirContract(t *testing.T) {
	p, receiver := apptest.Start(t), channeltest.New(t, "discord")
	rule := func(more string) string {
		return `{"name":"errors","condition":"agent_error","webhook_url":"` + receiver.URL + `"` + more + `}`
	}
	playREST(t, p, []restStep{
		{"GET /alerts", ``, 200, `[]`},
		{"POST /alerts", rule(`,"name":" "`), 400, `{"error":"Rule name is required"}`},
		{"POST /alerts", rule(`,"webhook_url":""`), 400, `{"error":"Webhook URL is required"}`},
		{"POST /alerts", rule(`,"agent_id":null,"silence_minutes":null`), 201, `{"id":"*","name":"errors","condition":"agent_error","agent_id":null,
			"webhook_url":"*","channel_type":"discord","enabled":true,"silence_minutes":5,"created_at":"2077-03-01 09:00:00"}`},
		{"POST /errors", `{"agent":"etl","message":"no rows"}`, 200, `{}`},
	})
	p.Do(p.Admin, "POST /alerts", rule(`,"condition":"agent_sad"`)).Expect(400, `Invalid condition 'agent_sad'. Valid: [\"agent_error\", \"agent_errored\"`)
	p.RunJobs()
	id := apptest.Get[[]rest.Rule](p, "/alerts")[0].ID
	playREST(t, p, []restStep{
		{"GET /alerts/history", ``, 200, `[{"id":"*","alert_rule_id":"` + id + `","agent_id":"*","agent_name":"etl","condition":"agent_errored",
			"message":"[agent_errored] Agent 'etl': no rows","delivery_status":"sent","created_at":"2077-03-01 09:00:00"}]`},
		{"DELETE /alerts/" + id, ``, 204, ``},
		{"DELETE /alerts/" + id, ``, 404, `{"error":"Alert rule not found"}`},
		{"GET /alerts/history", ``, 200, `[]`},
	})
}

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	p := apptest.Start(t)
	document := apptest.Get[struct {
		Paths map[string]map[string]struct{ Summary string }
	}](p, "/openapi.json")
	for _, route := range p.Routes {
		if method, path := route.MethodAndPath(); document.Paths[path][strings.ToLower(method)].Summary == "" {
			t.Errorf("%s is not described", route.Pattern)
		}
	}
}

func expectStoredNowhere(t *testing.T, p *apptest.Perch, secret string) {
	t.Helper()
	for key, record := range apptest.StoredRecords(p, "") {
		if strings.Contains(key+record, secret) {
			t.Errorf("%s holds the secret: %s", key, record)
		}
	}
}

func TestBadReportsAreRefusedWithTheirFieldAndChangeNothing(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("worker")
	p.Status(id, "run", fleet.Running, "")
	long := func(n int) string { return `"` + strings.Repeat("é", n) + `"` }
	status := func(more string) string { return `{"agent_id":"` + id + `","state":"running",` + more + `}` }
	before := apptest.StoredRecords(p, "")
	for _, c := range []restStep{
		{"POST /status", ``, 400, "body"},
		{"POST /status", `{"agent_id":`, 400, "not valid JSON"},
		{"POST /status", `[]`, 400, "the body must be an object"},
		{"POST /status", status(`"message":"` + "\xff" + `"`), 400, "UTF-8"},
		{"POST /status", `{"state":"running"}`, 400, "agent_id is required"},
		{"POST /status", `{"agent":"new","state":"busy"}`, 400, "Invalid state"},
		{"POST /status", status(`"message":[7]`), 400, "message must be a string"},
		{"POST /status", status(`"expect_within_seconds":"1h"`), 400, "expect_within_seconds must be a whole number"},
		{"POST /status", status(`"expect_within_seconds":0`), 400, "expect_within_seconds must be from 1"},
		{"POST /status", status(`"at":"yesterday"`), 400, "at must be an RFC 3339 time"},
		{"POST /status", status(`"at":17`), 400, "at must be an RFC 3339 time"},
		{"POST /status", status(`"usage":{"cost_usd":-1}`), 400, "cost_usd"},
		{"POST /status", status(`"run_id":` + long(201)), 400, "run_id"},
		{"POST /status", status(`"message":` + long(64<<10+1)), 413, "message"},
		{"POST /status", status(`"metadata":` + long(32<<10)), 413, "metadata"},
		{"POST /status", status(`"metadata":` + strings.Repeat("[", 33) + strings.Repeat("]", 33)), 400, "32 levels"},
		{"POST /errors", status(`"message":"x","severity":"fatal"`), 400, "severity"},
		{"POST /errors", status(`"message":"x","stack_trace":` + long(64<<10+1)), 413, "stack_trace"},
		{"POST /tool-calls", status(`"tool_name":"x","duration_ms":-1`), 400, "duration_ms"},
		{"POST /tool-calls", status(`"tool_name":"x","status":"fine"`), 400, "status"},
		{"POST /agents/register", `{"name":` + long(201) + `}`, 400, "200"},
		{"POST /agents/register", `{"name":"worker","schedule":"61 * * * *"}`, 400, "schedule"},
		{"POST /agents/register", `{"name":"new","schedule":"0 0 30 2 *"}`, 400, "never comes"},
		{"POST /agents/register", `{"name":"new","schedule":"@daily","timezone":"Mars/Olympus"}`, 400, "timezone"},
		{"POST /agents/register", `{"name":"new","schedule":"@daily","grace_seconds":-1}`, 400, "grace_seconds"},
		{"POST /agents/" + id + "/stop", `{"run_id":"never"}`, 404, "Run not found"},
		{"POST /workspaces", `{"name":"a#b"}`, 400, "name"},
		{"POST /workspaces", `{"name":"Default"}`, 409, "exists"},
		{"GET /agents?health=fine", ``, 400, "health"},
		{"GET /agents?limit=-1", ``, 400, "limit"},
		{"GET /agents?offset=many", ``, 400, "offset"},
		{"GET /agents?offset=10001", ``, 400, "offset"},
		{"GET /errors?cursor=%25", ``, 400, "cursor"},
		{"GET /agents/%00/runs", ``, 404, "Agent not found"},
		{"PATCH /errors/groups/" + strings.Repeat("f", 3000), `{"resolved":true}`, 404, "not found"},
		{"GET /alerts/" + strings.Repeat("f", 3000), ``, 404, "not found"},
		{"POST /alerts/history/" + strings.Repeat("f", 3000) + "/resend", ``, 404, "not found"},
	} {
		if reply := p.Do(p.Admin, c.request, c.body); reply.Status != c.status || !strings.HasPrefix(string(reply.Body), `{"error":`) || !strings.Contains(string(reply.Body), c.want) {
			t.Errorf("%.60s %.120s: %d %.300s, want %d and %q", c.request, c.body, reply.Status, reply.Body, c.status, c.want)
		}
	}
	p.Do(p.Agent, "POST /status", status(`"message":""`), "Idempotency-Key", strings.Repeat("k", 201)).Expect(400, "Idempotency-Key")
	apptest.ExpectUnchanged(t, before, apptest.StoredRecords(p, ""))
}

func TestTextOfAnyScriptComesBackByteForByteUpToItsLimit(t *testing.T) {
	p := apptest.Start(t)
	for i, text := range []string{
		"日本語 עברית é e\u0301 👩‍👩‍👧 \u2028\x00\r\n\t<b>&amp;\\u0041\"",
		strings.Repeat("é", fleet.MaxText/2),
		// Each of these takes six bytes as JSON.
		"x" + strings.Repeat("\x1b", fleet.MaxText-1),
	} {
		name := fmt.Sprint(strings.Repeat("名", fleet.MaxName-1), i)
		report := v1.Report{Agent: name, RunID: name, Message: text, StackTrace: text}
		id := apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /errors", report)).AgentID
		p.RunJobs()
		agent, stored := apptest.Get[v1.Agent](p, "/agents/"+id), apptest.Get[[]rest.ErrorEvent](p, "/agents/"+id+"/errors")[0]
		if agent.Name != name || *agent.LastErrorMessage != text || stored.Message != text || *stored.StackTrace != text || stored.RunID != name {
			t.Errorf("%.80q came back as %.80q and %.80q", text, stored.Message, *agent.LastErrorMessage)
		}
	}
}

func TestSecretsInReportsAreNeverStored(t *testing.T) {
	const secret = "hunter2hunter2"
	p := apptest.Start(t)
	fill := strings.NewReplacer("$", "postgres://app:"+secret+"@db/x").Replace
	id := apptest.Decode[v1.Registered](p.Do(p.Agent, "POST /agents/register", fill(`{"name":"etl","description":"$","metadata":{"db":["$"]}}`))).ID
	for _, c := range [][2]string{
		{"POST /status", `{"agent":"etl","state":"running","message":"$","metadata":{"password":"` + secret + `"}}`},
		{"POST /errors", `{"agent":"etl","message":"$","stack_trace":"$"}`},
		{"POST /tool-calls", `{"agent":"etl","tool_name":"psql $","input_summary":"$","output_summary":"$"}`},
		{"POST /agents/" + id + "/stop", `{"reason":"$"}`},
	} {
		p.Do(p.Agent, c[0], fill(c[1])).Expect(http.StatusOK)
	}
	p.Advance(5 * time.Minute)
	expectStoredNowhere(t, p, secret)
	p.Do(p.Agent, "GET /errors", nil).Expect(http.StatusOK, "postgres://app:[redacted]@db/x")
}

func TestHealthSaysWhenEachJobLastFinished(t *testing.T) {
	p := apptest.Start(t)
	playREST(t, p, []restStep{{"GET /health", ``, 200, `{"jobs":{"silence":null,"alerts":null,"indexer":null,"catalog":null},"pending_chunks":0}`}})
	p.Advance(time.Minute)
	playREST(t, p, []restStep{{"GET /health", ``, 200, `{"jobs":{"silence":"2077-03-01T09:01:00Z","alerts":"2077-03-01T09:01:00Z","indexer":null},"failing_jobs":[]}`}})
}
