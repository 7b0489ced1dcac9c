//go:build integration

package connector_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"perch/shared/access"
)

func required(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set: source .ci/env.sh", variable)
	}
	return value
}

func TestIntegrationPythonClientRunsAWorkflow(t *testing.T) {
	for mode, revision := range map[string]string{"legacy": legacy, "auto": modern} {
		for _, withRoots := range []bool{true, false} {
			t.Run(fmt.Sprint(mode, " with roots ", withRoots), func(t *testing.T) {
				r := newRig(t)
				r.Project = filepath.Join(r.Home, "my café #1", "project")
				r.writeProject()
				r.Settings(sampleServer(r.Machine, "notes"))
				python := exec.Command(required(t, "PERCH_TEST_PYTHON"), must(filepath.Abs("testdata/client.py")), mode, r.Program)
				python.Dir, python.Env, python.Stderr = r.Project, r.Env, t.Output()
				if withRoots {
					python.Dir, python.Args = r.Home, append(python.Args, r.Project)
				}
				output, err := python.Output()
				if err != nil {
					t.Fatal(err)
				}
				seen := decode[struct {
					Revision, Workflow, Agents string
					Tools, Prompts             []string
				}](string(output))
				equal(t, "revision", seen.Revision, revision)
				for _, name := range []string{"post_status", "read_file", "notes__add", "notes__greet"} {
					equal(t, name+" is listed", slices.Contains(slices.Concat(seen.Tools, seen.Prompts), name), true)
				}
				equal(t, seen.Workflow, strings.Contains(seen.Workflow, `"status":"completed"`), true)
				equal(t, seen.Agents, strings.Contains(seen.Agents, "Workflow todo-report finished"), true)
				r.checkOneRun()
			})
		}
	}
}

func TestIntegrationReferenceServerRunsUnderTheConnector(t *testing.T) {
	r := newRig(t)
	r.Settings(fmt.Sprintf("servers: {everything: {command: %q, args: [%q, stdio]}}",
		required(t, "PERCH_TEST_NODE"), filepath.Join(required(t, "PERCH_TEST_MCP_BIN"), "mcp-server-everything")))
	for _, revision := range []string{legacy, modern} {
		s := r.connect(clientOptions{revision: revision})
		s.ok("everything__echo", `{"message":"héllo"}`, "héllo")
		s.lists("everything__get-sum")
		s.ok("search_mcp_tools", `{"query":"sum of two numbers","limit":1}`, "get-sum")
	}
	equal(t, "calls", r.calls("project"), "everything__echo everything__echo")

	key := must(r.perch.Access.Authenticate(t.Context(), access.KeyProof(r.perch.Agent), access.Read))
	r.perch.Do(r.perch.Admin, "PUT /gateway/policy/keys/"+key.Via.KeyID, `{"deny":["Get-Env get-sum"]}`).Expect(200)
	s := r.connect(clientOptions{})
	s.lists("everything__echo", "-everything__get-env", "-everything__get-sum")
	s.refused("everything__get-env", `{}`, "The key's filter denies")
}
