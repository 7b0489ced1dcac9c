//go:build integration

package login_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"perch/infra/awstest"
	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// allowInBrowser takes a client through its sign-in, from the link that it prints.
func (n *newcomer) allowInBrowser(cmd *exec.Cmd, says ...string) perchtest.Result {
	n.T.Helper()
	cmd.Env = append(cmd.Env, "BROWSER=true")
	dialog := perchtest.Begin(n.T, cmd)
	link := dialog.Link(n.perch.URL + v1.AuthorizePath)
	n.browser.Open(link).Expect("main", says...)
	n.browser.Allow(link)
	return dialog.Wait()
}

func postStatus(agentID, runID string) modeltest.Call {
	return modeltest.Call{Tool: "post_status", Arguments: fmt.Sprintf(`{"agent_id":%q,"run_id":%q,"state":"running"}`, agentID, runID)}
}

// Each script signs in, and reports on a run. It then has its SDK refresh, and reports on another.
func TestIntegrationTheOfficialSDKsSignInAndRefresh(t *testing.T) {
	script := func(name string) string { return apptest.Must(filepath.Abs(filepath.Join("testdata", name))) }
	for name, command := range map[string][]string{
		"TypeScript": {awstest.Need(t, "PERCH_TEST_NODE"), script("client.mjs"), awstest.Need(t, "PERCH_TEST_MCP_CLIENT")},
		"Python":     {awstest.Need(t, "PERCH_TEST_PYTHON"), script("client.py")},
	} {
		for _, era := range []string{"legacy", "auto"} {
			t.Run(name+"/"+era, func(t *testing.T) {
				n := arrive(t)
				cmd := exec.Command(command[0], append(command[1:], n.perch.URL+"/mcp", era, n.perch.Register("sdk"))...)
				cmd.Env = n.Env
				n.allowInBrowser(cmd, name+" test").Expect(0, map[string]string{"legacy": "2025-11-25", "auto": "2026-07-28"}[era])
				n.awaitOwnedRun("first")
				n.awaitOwnedRun("refreshed")
				if got := n.tokenRequests.Load(); got != 2 {
					t.Errorf("%d requests for tokens, want the code's and one refresh", got)
				}
			})
		}
	}
}

// ownSignIn has a client sign in by itself, report, and report again once its access token has expired.
func (n *newcomer) ownSignIn(model *modeltest.Model, signIn *exec.Cmd, name string, prompt func() perchtest.Result) {
	n.allowInBrowser(signIn, name).Expect(0)
	agent := n.perch.Register("shop")
	for _, run := range []string{"first", "refreshed"} {
		model.Play(postStatus(agent, run))
		prompt().Expect(0, "Done.")
		n.awaitOwnedRun(run)
		n.perch.Clock.Add(access.AccessTokenLasts)
	}
	n.browser.Open("/agents/"+agent).Expect("main", "ada@example.com")
}

func TestIntegrationClaudeCodeSignsInByItself(t *testing.T) {
	codingtest.Isolate(t, func(t *testing.T) {
		n, model := arrive(t), modeltest.New(t)
		claude := codingtest.Claude(n.Machine, model)
		claude.Run("mcp", "add", "--transport", "http", "perch", n.perch.URL+"/mcp").Expect(0)
		n.ownSignIn(model, claude.AtTerminal("mcp", "login", "perch"), "Claude Code", func() perchtest.Result {
			return claude.Run("-p", "Report.", "--allowedTools", "mcp__perch__post_status")
		})
	})
}

func TestIntegrationCodexSignsInByItself(t *testing.T) {
	codingtest.Isolate(t, func(t *testing.T) {
		n, model := arrive(t), modeltest.New(t)
		codex := codingtest.Codex(n.Machine, model)
		n.ownSignIn(model, codex.Command("mcp", "add", "perch", "--url", n.perch.URL+"/mcp"), "Codex", func() perchtest.Result {
			return codex.Run("exec", "--skip-git-repo-check", "-c", `mcp_servers.perch.tools.post_status.approval_mode="approve"`, "-c", "mcp_servers.perch.required=true", "Report.")
		})
	})
}

func TestIntegrationClaudeCodeNeedsNoKeyAfterPerchLogin(t *testing.T) {
	codingtest.Isolate(t, func(t *testing.T) {
		n, model := arrive(t).signIn(), modeltest.New(t)
		claude := codingtest.Claude(n.Machine, model)
		n.Run("setup", "claude").Expect(0, "Connected")
		model.Play(modeltest.Call{Tool: "search_embeddings", Arguments: `{"query":"refunds"}`})
		claude.Run("-p", "Search.").Expect(0, "Done.")
		var run v1.Run
		perchtest.Eventually(t, "the session's telemetry", func() bool {
			run = awaitOwnedRun(n.perch, "")
			return run.Usage.OutputTokens == 2*modeltest.OutputTokens
		})
		n.perch.Do(n.perch.Admin, "GET /agents/"+run.AgentID+"/tool-calls", nil).Expect(200, "search_embeddings")

		n.perch.Do(n.perch.Admin, "DELETE /people/"+apptest.Must(n.perch.Access.OwnerByEmail(t.Context(), access.DefaultWorkspace, "ada@example.com")).ID, nil)
		n.Run("status").Expect(1, "removed")
		claude.Run("-p", "Hello.", "--output-format", "stream-json", "--verbose").Expect(0, "Perch: Your sign-in", "Done.")
	})
}
