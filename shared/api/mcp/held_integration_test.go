//go:build integration

package mcp_test

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/shared/app/apptest"
)

func TestIntegrationThePythonClientIsHeldAndApproved(t *testing.T) {
	for mode, revision := range map[string]string{"legacy": "2025-11-25", "auto": "2026-07-28"} {
		r := newHeldRig(t, "")
		r.filter(`"ask":["add"]`)
		python := exec.CommandContext(t.Context(), awstest.Need(t, "PERCH_TEST_PYTHON"), "testdata/gateway/held.py", r.URL+"/mcp", mode)
		python.Env, python.Stderr = []string{"PERCH_API_KEY=" + r.ana.Key}, t.Output()
		input, replies := apptest.Must(python.StdinPipe()), bufio.NewScanner(apptest.Must(python.StdoutPipe()))
		apptest.Must(0, python.Start())
		expect := func(start, text string) {
			t.Helper()
			if !replies.Scan() || !strings.HasPrefix(replies.Text(), revision+" "+start) || !strings.Contains(replies.Text(), text) {
				t.Fatalf("%s: got %q, want %q and %q", mode, replies.Text(), start, text)
			}
		}
		expect("True", "has not been made")
		r.answer(r.pending()[0], once)
		apptest.Must(fmt.Fprintln(input))
		expect("False", `"sum":3`)
		apptest.Must(0, python.Wait())
	}
}
