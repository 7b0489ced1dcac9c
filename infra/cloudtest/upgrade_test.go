//go:build integration

package cloudtest

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"perch/infra/awstest"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// releasedCommit is version 0.1.0. The test takes it from the repository's history.
const releasedCommit = "b04511a"

// upgrade is the story of a stack that the released version made.
type upgrade struct {
	*deployed
	aws      *account
	registry string
	// receiver accepts no alert until the stack has been upgraded.
	receiver *channeltest.Receiver
	upstream *upstreamtest.Mock
	// shown is what the released version showed of its data.
	shown        apptest.Views
	agentID      string
	otherTeamKey string
}

func (u *upgrade) deployRelease(t *testing.T) {
	checkout, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	newDeployer(t, u.aws, awstest.Root(t)).run("git", "archive", "--output", archive, releasedCommit)
	d := newDeployer(t, u.aws, checkout)
	d.env = append(d.env, "GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=false") // the copy is no repository
	d.run("tar", "-xf", archive)
	printed := d.deploy("older", "AllowHosts=127.0.0.1", "RegistryUrl="+u.registry, "RetentionDays=90")

	// The present perch would mark the table as its own format, so the keys come from the released one.
	u.deployed = u.aws.find(t, "older", adminKeyIn(t, printed))
	u.agent = strings.TrimSpace(d.run(filepath.Join(checkout, "bin", "perch"), "keys", "create", "--stack", u.name, "--quiet"))
}

func (u *upgrade) fill(t *testing.T) {
	p := u.client(t)
	type created struct{ Key string }
	u.otherTeamKey = apptest.Decode[created](p.Do(p.Admin, "POST /workspaces", `{"name":"other"}`)).Key
	p.Do(u.otherTeamKey, "POST /status", `{"agent":"theirs","state":"completed"}`).Expect(http.StatusOK)

	u.receiver.Throttle(1000, 30)
	p.Do(p.Admin, "POST /alerts", `{"name":"errors","condition":"agent_error","channel_type":"generic","webhook_url":"`+u.receiver.URL+`"}`).Expect(http.StatusCreated)
	p.Do(p.Admin, "POST /servers", `{"name":"sample","url":"`+u.upstream.URL+`","headers":{"X-Token":"`+serverToken+`"}}`).Expect(http.StatusCreated)
	p.Do(p.Admin, "PUT /gateway/policy/servers", `{"server":"sample","deny":["drop_*"]}`).Expect(http.StatusOK)
	p.Do(p.Admin, "PUT /gateway/instructions", `{"instructions":"Be brief."}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"doc","source_name":"pets","content":"Dogs and kittens are welcome in the office."}`).Expect(http.StatusOK)

	u.agentID = p.Register("nightly ✓")
	p.Do(p.Agent, "POST /tool-calls", `{"agent":"nightly ✓","run_id":"done","tool_name":"sql","usage":{"model":"small","input_tokens":1200,"cost_usd":0.25}}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /status", `{"agent":"nightly ✓","run_id":"done","state":"completed","message":"Loaded"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /errors", `{"agent":"nightly ✓","run_id":"failed","message":"Connection refused","stack_trace":"load.py:7"}`).Expect(http.StatusOK)
	u.receiver.Await(t, 1)
	u.await(t, "/alerts/history", "Connection refused", `"delivery_status":"pending"`)
	u.await(t, "/health", `"pending_chunks":0`)
	u.runJob(t, "alerts") // which leaves nothing in the outbox to change a view

	agent := "/agents/" + u.agentID
	u.shown = p.Look("/agents", agent, agent+"/runs", agent+"/activity", agent+"/tool-calls", "/errors", "/errors/groups", "/workspaces",
		"/embeddings/sources/pets", "/embeddings/search?q=kittens", "/servers/sample/tools", "/gateway/policy", "/gateway/instructions")
}

func (u *upgrade) deployThisVersion(t *testing.T) {
	before := u.Stack
	d := newDeployer(t, u.aws, awstest.Root(t))
	d.keepLastBuild()
	d.env = append(d.env, "PERCH_MODEL_DIR="+t.TempDir()) // the bucket has the model
	printed := d.deploy(u.name)
	says(t, printed, "Perch is running at "+before.URL)
	if strings.Contains(printed, "not shown again") {
		t.Errorf("a second admin key was made:\n%s", printed)
	}
	if after := u.aws.find(t, u.name, u.admin); after.Table != before.Table || after.Bucket != before.Bucket {
		t.Errorf("the data has moved from %+v to %+v", before, after.Stack)
	}
	if days := u.parameters(t)["RetentionDays"]; days != "90" {
		t.Errorf("RetentionDays was left out, and became %s", days)
	}
	if len(u.receiver.Accepted()) > 0 {
		t.Error("no alert is waiting")
	}
	u.receiver.Heal()
}

func (u *upgrade) dataIsWhole(t *testing.T) {
	p := u.client(t)
	u.shown.ExpectIn(p)
	u.runJob(t, "migration")
	u.shown.ExpectIn(p)
	for _, it := range u.items(t) {
		if !app.RecordKinds.Of(it.Key).Known() {
			t.Errorf("%v is of no declared kind", it.Key)
		}
	}
	u.expectNoSecretInClear(t)

	p.Do(p.Admin, "GET /spend", nil).Expect(http.StatusOK, `"cost_usd":0.25`)
	p.Do(p.Admin, "GET /audit?limit=100", nil).Expect(http.StatusOK, "created alert rule")
	u.await(t, "/health", `"pending_chunks":0`)
	p.Do(p.Agent, "GET /embeddings/search?q=bringing+animals+to+work", nil).Expect(http.StatusOK, "kittens")
	p.Do(u.otherTeamKey, "GET /agents", nil).Expect(http.StatusOK, "theirs")
	tool(t, p.Connect(p.Agent, apptest.Connection{}), "sample__measure", `{}`, "measure")
}

// waitingAlertIsDelivered runs no job: the schedule that the upgrade replaced must do it.
func (u *upgrade) waitingAlertIsDelivered(t *testing.T) {
	u.await(t, "/alerts/history", `"delivery_status":"sent_retry"`)
	if posts := u.receiver.Accepted(); len(posts) != 1 || !strings.Contains(posts[0].Body, "Connection refused") {
		t.Errorf("the webhook got %v", posts)
	}
}

func (u *upgrade) deleteStack(t *testing.T) {
	items, files := u.items(t), u.files(t, "docs/")
	newDeployer(t, u.aws, awstest.Root(t)).run(awstest.Need(t, "PERCH_TEST_SAM"), "delete", "--stack-name", u.name, "--region", awstest.Region, "--no-prompts")

	u.client(t).Do(u.admin, "GET /agents", nil).Expect(http.StatusNotFound)
	for _, f := range apptest.Must(lambda.NewFromConfig(u.Config).ListFunctions(t.Context(), nil)).Functions {
		if strings.HasPrefix(*f.FunctionName, u.name+"-") {
			t.Errorf("the function %s is left", *f.FunctionName)
		}
	}

	retained := u.items(t)
	for _, it := range items {
		isRetained := slices.ContainsFunc(retained, func(other table.Item) bool { return other.Key == it.Key })
		if !isRetained && app.RecordKinds.Of(it.Key).Retention != kind.Temporary {
			t.Errorf("%v has gone", it.Key)
		}
	}
	if left := u.files(t, "docs/"); len(left) == 0 || !slices.Equal(left, files) {
		t.Errorf("of %v, the bucket has %v", files, left)
	}
	_, err := ssm.NewFromConfig(u.Config).GetParameter(t.Context(), &ssm.GetParameterInput{Name: new(u.keyParameter())})
	must(t, err)
}
