//go:build integration

package mcp_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/infra/awstest"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream/upstreamtest"
)

func TestIntegrationGatewayIsFaithfulToAPythonServer(t *testing.T) {
	script := upstreamScript{
		calls:   map[string]string{"forecast": `{"city":"Oslo","days":2}`, "radar": `{}`, "broken": `{}`},
		prompts: map[string]string{"pack": `{"city":"Lima"}`},
		reads:   []string{"weather://stations", "weather://city/Oslo"},
	}
	for transport, path := range map[string]string{"streamable-http": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			origin := upstreamtest.Launch(t, func(port string) *exec.Cmd {
				return exec.Command(awstest.Need(t, "PERCH_TEST_PYTHON"), "testdata/gateway/upstream.py", transport, port)
			})
			compareWithDirect(t, origin+path, transport == "sse", gatewayEras, script)
			checkPolicyHolds(t, origin+path, "Forecast real__RADAR", "[real__forecast real__radar]")
		})
	}
}

func TestIntegrationGatewayIsFaithfulToServerEverything(t *testing.T) {
	script := upstreamScript{
		calls: map[string]string{
			"echo": `{"message":"鳥"}`, "get-sum": `{"a":"one"}`, "get-tiny-image": `{}`, "get-resource-links": `{"count":2}`,
			"get-annotated-message": `{"messageType":"error","includeImage":true}`, "get-structured-content": `{"location":"Chicago"}`,
			"trigger-long-running-operation": `{"duration":0.1,"steps":2}`,
		},
		prompts: map[string]string{"simple-prompt": `{}`, "args-prompt": `{"city":"Oslo"}`, "completable-prompt": `{}`},
		reads:   []string{"demo://resource/static/document/architecture.md", "demo://resource/dynamic/text/none"},
		completions: []*mcp.CompleteParams{
			{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "completable-prompt"}, Argument: mcp.CompleteParamsArgument{Name: "department", Value: "S"}},
			{Ref: &mcp.CompleteReference{Type: "ref/resource", URI: "demo://resource/dynamic/text/{resourceId}"}, Argument: mcp.CompleteParamsArgument{Name: "resourceId", Value: "7"}},
		},
	}
	for transport, path := range map[string]string{"streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			origin := upstreamtest.Launch(t, func(port string) *exec.Cmd {
				program := filepath.Join(awstest.Need(t, "PERCH_TEST_MCP_BIN"), "mcp-server-everything")
				cmd := exec.Command(awstest.Need(t, "PERCH_TEST_NODE"), "--require", "./testdata/gateway/loopback.cjs", program, transport)
				cmd.Env = []string{"PORT=" + port}
				return cmd
			})
			compareWithDirect(t, origin+path, transport == "sse", gatewayEras, script)
			checkPolicyHolds(t, origin+path, "get-env, Real__Get-Sum", "[real__get-env real__get-sum]")
		})
	}
}

// checkPolicyHolds pastes a server's address, denies two of its tools as a person might, and checks what is denied.
func checkPolicyHolds(t *testing.T, url, deny, want string) {
	p := apptest.Start(t)
	settings := rest.ClientSettings{Settings: `{"projects": {"/a": {"mcpServers": {"real": {"url": "$REAL_URL"}}}}}`, Values: map[string]string{"REAL_URL": url}}
	p.Do(p.Admin, "POST /gateway/import", settings).Expect(200, `"health":"ok"`)
	p.Do(p.Admin, "PUT /gateway/policy/keys/"+keyIDOf(p, p.Agent), policy.Filter{Deny: []string{deny}}).Expect(200)
	denied := checkExplanationIsTrue(t, p, p.Agent)
	slices.Sort(denied)
	if fmt.Sprint(denied) != want {
		t.Errorf("denied %v, want %s", denied, want)
	}
}
