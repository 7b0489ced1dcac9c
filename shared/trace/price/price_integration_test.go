//go:build integration

package price

import (
	"flag"
	"os"
	"os/exec"
	"testing"
)

var update = flag.Bool("update", false, "write table.jsonl and testdata/cases.jsonl from the installed library")

func reference(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(os.Getenv("PERCH_TEST_PRICES_PYTHON"), append([]string{"testdata/reference.py"}, args...)...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("run this test with make integration: %v", err)
	}
	return string(output)
}

func TestIntegrationTheTableAndItsEstimatesAreTheLibrarys(t *testing.T) {
	if *update {
		for name, args := range map[string][]string{"table.jsonl": {"table"}, "testdata/cases.jsonl": {"cases", "100"}} {
			if err := os.WriteFile(name, []byte(reference(t, args...)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return
	}
	if reference(t, "table") != tableText {
		t.Error("table.jsonl is not the pinned library's: run this test with -update")
	}
	compareWithReference(t, reference(t, "cases", "5000"), 5000)
}
