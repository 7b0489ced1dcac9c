//go:build integration

package mcp_test

import (
	"bufio"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"perch/infra/awstest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestIntegrationThePythonClientReports(t *testing.T) {
	p := apptest.Start(t)
	for mode, path := range map[string]string{"auto": "/mcp", "legacy": "/mcp/"} {
		python := exec.CommandContext(t.Context(), awstest.Need(t, "PERCH_TEST_PYTHON"), "testdata/fleet/client.py", p.URL+path, mode)
		python.Env, python.Stderr = append(python.Environ(), "PERCH_API_KEY="+p.Agent), t.Output()
		id, err := python.Output()
		if err != nil {
			t.Fatalf("%s: %v", mode, err)
		}
		var got []string
		for _, event := range apptest.Get[[]v1.Activity](p, "/agents/"+strings.TrimSpace(string(id))+"/activity") {
			got = append(got, event.Message)
		}
		if want := []string{"bye", "Stop requested via MCP: enough", "no rows", "query", "Größe: 12 件"}; !slices.Equal(got, want) {
			t.Errorf("%s: activity %q, want %q", mode, got, want)
		}
	}
}

func TestIntegrationThePythonClientAsksAndIsAnswered(t *testing.T) {
	p := apptest.Start(t)
	for _, mode := range []string{"auto", "legacy"} {
		python := exec.CommandContext(t.Context(), awstest.Need(t, "PERCH_TEST_PYTHON"), "testdata/fleet/asker.py", p.URL+"/mcp?tools=lean", mode)
		python.Env, python.Stderr = append(python.Environ(), "PERCH_API_KEY="+p.Agent, "PYTHONUTF8=1"), t.Output()
		lines := bufio.NewScanner(apptest.Must(python.StdoutPipe()))
		if err := python.Start(); err != nil || !lines.Scan() {
			t.Fatalf("%s: no question was asked: %v", mode, err)
		}
		p.Do(p.Admin, "POST /questions/"+lines.Text()+"/answer", v1.Answer{Answer: "groß"}).Expect(http.StatusOK)
		lines.Scan()
		if err := python.Wait(); err != nil || lines.Text() != "groß" {
			t.Errorf("%s: got %q, and %v", mode, lines.Text(), err)
		}
	}
}
