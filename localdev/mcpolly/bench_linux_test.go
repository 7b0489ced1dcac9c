package mcpolly_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"perch/localdev/perchtest"
)

// BenchmarkImport has the built binary import into `perch serve` a million
// events of 20 agents, one every 3 seconds: 60% statuses, 38% calls and 2% errors.
func BenchmarkImport(b *testing.B) {
	const events = 1_000_000
	const agentID, eventID, at = `printf('00000000-0000-4000-8000-%012d', i / 50 % 20)`, `printf('%08x-0000-4000-8000-000000000000', i)`, `datetime('2026-01-01', (3 * i) || ' seconds')`
	path := stopped(b, currentSchema+fmt.Sprint(`
CREATE TEMP VIEW n AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT `, events, `) SELECT i FROM n;
INSERT INTO agents (id, name) SELECT `, agentID, `, 'worker-' || i FROM n WHERE i % 50 = 0 LIMIT 20;
INSERT INTO status_updates SELECT `, eventID, `, `, agentID, `, 'running', 'Loaded batch ' || i || ' of the orders', NULL, `, at, ` FROM n WHERE i % 50 < 30;
INSERT INTO tool_calls SELECT `, eventID, `, `, agentID, `, 'query', 'orders page ' || i, '200 rows', i % 900, 'success', NULL, `, at, ` FROM n WHERE i % 50 BETWEEN 30 AND 48;
INSERT INTO errors SELECT `, eventID, `, `, agentID, `, 'Timed out on batch ' || i, 'error', 'at load()', `, at, ` FROM n WHERE i % 50 = 49;`))
	m := perchtest.New(b).Build()
	server := m.Serve()
	var output strings.Builder
	cmd := m.Command("import", "mcpolly", path)
	cmd.Stdout, cmd.Stderr = &output, &output
	b.ResetTimer()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	importer := 0.0
	for now := perchtest.PeakMB(cmd.Process.Pid); now > 0; now = perchtest.PeakMB(cmd.Process.Pid) {
		importer = now
		time.Sleep(50 * time.Millisecond)
	}
	if err := cmd.Wait(); err != nil || !regexp.MustCompile(fmt.Sprintf(`events +%d +0 +0`, events)).MatchString(output.String()) {
		b.Fatalf("%v: %s", err, &output)
	}
	b.StopTimer()
	b.ReportMetric(importer, "import-peak-MB")
	b.ReportMetric(perchtest.PeakMB(server.PID), "serve-peak-MB")
	b.ReportMetric(events/b.Elapsed().Seconds(), "events/s")
}
