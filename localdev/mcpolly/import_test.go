package mcpolly_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/mcpolly"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	"perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/gateway"
)

const (
	etl, idle          = "0b5f1c1e-7f0a-4c55-9d43-1a2b3c4d5e01", "0b5f1c1e-7f0a-4c55-9d43-1a2b3c4d5e02"
	oldKey, revokedKey = "mcp_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAlive", "mcp_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgone"

	oneAgent = `INSERT INTO agents VALUES ('` + etl + `', 'etl', 'Loads orders', '{"team":"data"}', 'running', 'third', 'Disk full', '2026-01-01 08:00:00', '2026-01-02 10:00:00');`
)

var rows = oneAgent + fmt.Sprintf(`
INSERT INTO agents (id, name) VALUES ('%[2]s', 'idle');
INSERT INTO api_keys VALUES ('k1', 'default', '%[3]x', 'live', '2026-01-01 07:00:00', NULL, 0), ('k2', 'leaked', '%[4]x', 'gone', '2026-01-01 07:00:00', '2026-01-01 07:30:00', 1);
INSERT INTO status_updates (id, agent_id, state, message, created_at) VALUES
	('z', '%[1]s', 'starting', 'first', '2026-01-02 10:00:00'), ('a', '%[1]s', 'paused', 'second é', '2026-01-02 10:00:00'), ('m', '%[1]s', 'running', 'third', '2026-01-02 10:00:00');
INSERT INTO errors VALUES ('e', '%[1]s', 'Disk full', 'fatal', 'at load()', '2026-01-01 09:00:00');
INSERT INTO alert_rules (id, name, condition, agent_id, webhook_url, silence_minutes) VALUES
	('r1', 'everything', 'any_status', '', '$RECEIVER/a', 5), ('r2', 'quiet', 'agent_silent', '%[1]s', '$RECEIVER/b', 7), ('r3', 'broken', 'agent_error', NULL, '$RECEIVER/c', 5);
INSERT INTO embedding_documents (id, source_type, source_name, chunk_index, heading, content) VALUES
	('d2', 'prd', 'billing', 1, '## Refunds', 'A refund takes five working days.'), ('d1', 'prd', 'billing', 0, '', 'How the shop bills.'), ('d3', 'design', 'billing', 0, '## Colours', 'Invoices are teal.');
`, etl, idle, sha256.Sum256([]byte(oldKey)), sha256.Sum256([]byte(revokedKey)))

func importInto(p *apptest.Perch, path string) mcpolly.Summary {
	p.T.Helper()
	summary, err := mcpolly.Import(p.T.Context(), path, client.New(p.URL, p.Admin), func(int64, int64) {})
	if err != nil {
		p.T.Fatal(err)
	}
	return summary
}

// expectCounts compares what was added, already there and not taken.
func expectCounts(t *testing.T, s mcpolly.Summary, want string) {
	t.Helper()
	if got := fmt.Sprint("agents ", s.Agents, " events ", s.Events, " rules ", s.Rules, " keys ", s.Keys, " documents ", s.Documents); got != want {
		t.Fatalf("got  %s\nwant %s\n%s", got, want, strings.Join(s.Notes, "\n"))
	}
}

func filesBeside(path string) map[string]string {
	files := map[string]string{}
	for _, name := range apptest.Must(filepath.Glob(path + "*")) {
		files[name] = string(apptest.Must(os.ReadFile(name)))
	}
	return files
}

func TestEachSchemaIsImportedOnceFromAFileThatStaysAsItWas(t *testing.T) {
	const newer = `INSERT INTO tool_calls VALUES ('t', '` + etl + `', 'query', 'orders', NULL, 40, 'odd', 'p1', '2026-01-01 08:30:00'); UPDATE alert_rules SET channel_type = 'slack';`
	history := []string{"2026-01-02 10:00:00 running third", "2026-01-02 10:00:00 paused second é", "2026-01-02 10:00:00 starting first", "2026-01-01 09:00:00 fatal Disk full", "2026-01-01 08:30:00 odd query — orders"}
	for name, c := range map[string]struct {
		sql, channel string
		events       int
	}{
		"earliest": {earliestSchema + rows, "discord", 4}, "0.1.1": {schema011 + rows, "discord", 4},
		"upgraded": {upgradedSchema + rows + newer, "slack", 5}, "current": {currentSchema + rows + newer, "slack", 5},
	} {
		t.Run(name, func(t *testing.T) {
			p := apptest.Start(t)
			path, _ := running(t, c.sql)
			before := filesBeside(path)
			if strings.Contains(before[path], "Disk full") {
				t.Fatal("the rows are meant to be in the log alone")
			}
			expectCounts(t, importInto(p, path), fmt.Sprintf("agents {2 0 0} events {%d 0 0} rules {3 0 0} keys {2 0 0} documents {2 0 0}", c.events))
			expectCounts(t, importInto(p, path), fmt.Sprintf("agents {0 2 0} events {0 %d 0} rules {0 3 0} keys {0 2 0} documents {0 2 0}", c.events))
			if !maps.Equal(before, filesBeside(path)) {
				t.Error("the import changed MCPolly's files")
			}

			var got []string
			for _, e := range apptest.Get[[]v1.Activity](p, "/agents/"+etl+"/activity") {
				got = append(got, fmt.Sprint(e.CreatedAt, " ", e.Severity, " ", e.Message))
			}
			if !slices.Equal(got, history[:c.events]) {
				t.Errorf("the history is %q", got)
			}
			p.Do(p.Admin, "GET /agents/"+etl, nil).Expect(200, `"description":"Loads orders"`, `"current_state":"running"`, `"last_message":"third"`,
				`"last_error_message":"Disk full"`, `"registered_at":"2026-01-01 08:00:00"`, `"last_update_at":"2026-01-02 10:00:00"`, `{\"team\":\"data\"}`)
			p.Do(p.Admin, "GET /agents/"+idle, nil).Expect(200, `"current_state":"offline"`, `"last_update_at":null`)
			p.Do(p.Admin, "GET /alerts/r2", nil).Expect(200, `"channel_type":"`+c.channel, `"silence_minutes":7`, etl)
			p.Do(p.Admin, "GET /errors/groups", nil).Expect(200, `"count":1`)
			p.Do(p.Admin, "GET /embeddings/sources/billing?source_type=prd", nil).Expect(200, `How the shop bills.\n\n## Refunds\n\nA refund takes five working days.`)
		})
	}
}

func TestImportedRunsFireNoRuleButOldKeysCarryOn(t *testing.T) {
	p := apptest.Start(t)
	importInto(p, stopped(t, currentSchema+rows+`UPDATE agents SET current_state = 'errored', last_update_at = '2026-01-01 09:00:00' WHERE name = 'idle'`))
	p.Advance(time.Hour)
	p.Advance(8 * 24 * time.Hour)
	if agent := apptest.Get[v1.Agent](p, "/agents/"+etl); agent.CurrentState != fleet.Running || agent.Health == fleet.Silent {
		t.Errorf("got %+v", agent)
	}
	if sent := apptest.Get[[]rest.Delivery](p, "/alerts/history"); len(sent) > 0 {
		t.Errorf("the import fired %+v", sent)
	}

	p.Do(oldKey, "POST /agents/register", `{"name": "etl"}`).Expect(200, etl)
	p.Do(oldKey, "POST /errors", `{"agent_id": "`+etl+`", "message": "Disk full again"}`).Expect(200)
	p.RunJobs()
	p.Do(p.Admin, "GET /alerts/history", nil).Expect(200, "Disk full again", `"alert_rule_id":"r3"`)
	p.Do(oldKey, "GET /embeddings/search?q=refund", nil).Expect(200, "five working days")
	p.Do(oldKey, "GET /keys", nil).Expect(403)
	p.Do(revokedKey, "GET /agents", nil).Expect(401)
	for key, want := range map[string]bool{p.Agent: true, oldKey: false} {
		reply := p.Do(key, "POST /gateway/admit", gateway.LocalTool{Server: "files", Tool: "read"}, "X-Perch-Agent", "etl", "X-Perch-Run", "r")
		if got := apptest.Decode[gateway.Admission](reply); got.Allowed != want {
			t.Errorf("a gateway call with the key %s: %+v", key, got)
		}
	}
}

func TestRowsThatCannotBeTakenAreListedAndTheRestIs(t *testing.T) {
	p := apptest.Start(t)
	p.Register("taken")
	summary := importInto(p, stopped(t, currentSchema+oneAgent+fmt.Sprintf(`
INSERT INTO agents (id, name) VALUES ('%[2]s', 'taken'), ('7', 'no uuid');
INSERT INTO status_updates (id, agent_id, state, message, metadata_json, created_at) VALUES
	('iso', '%[1]s', 'running', CAST(x'61ff0062' AS TEXT), NULL, '2026-01-02T12:00:00+02:00'), ('huge', '%[1]s', 'running', printf('%%.*c', 3000000, 'x'), '{oops', '2026-01-02 09:00:00'),
	('undated', '%[1]s', 'running', '', NULL, 'yesterday'), ('blank', '%[1]s', 'running', '', NULL, ''),
	('orphan', 'nobody', 'running', '', NULL, '2026-01-02 10:00:00'), ('lost', '%[2]s', 'running', '', NULL, '2026-01-02 10:00:00');
INSERT INTO tool_calls (id, agent_id, tool_name, duration_ms, status, created_at) VALUES ('negative', '%[1]s', 'sleep', -5, '', '2026-01-02 08:00:00');
INSERT INTO stop_requests (id, agent_id) VALUES ('s', '%[1]s');
INSERT INTO api_keys (id, label, key_hash) VALUES ('k', 'plain', 'not a hash');
INSERT INTO alert_rules (id, name, condition, agent_id, webhook_url, silence_minutes) VALUES
	('r1', 'unknown', 'agent_asleep', NULL, '$RECEIVER/', 5), ('r2', 'dangling', 'agent_error', 'nobody', '$RECEIVER/', 5),
	('r3', 'no minutes', 'agent_offline', NULL, '$RECEIVER/', -1), ('r4', 'no url', 'agent_error', NULL, 'hooks', 5);
`, etl, idle)))
	expectCounts(t, summary, "agents {1 0 2} events {3 0 4} rules {1 0 3} keys {0 0 1} documents {0 0 0}")
	notes := strings.Join(summary.Notes, "\n")
	for _, want := range []string{
		`agent "taken", with its history: Another agent`, `agent "no uuid"`, "row huge: only the first 64 KiB", "row huge: its metadata", `row undated: created_at is "yesterday"`, "row blank: created_at",
		"1 of the rows in status_updates", "1 of the rows in stop_requests", `key "plain"`, `rule "unknown"`, `rule "dangling"`, `rule "no minutes"`, `rule "no url"`, "row negative: its duration",
	} {
		if !strings.Contains(notes, want) {
			t.Errorf("the notes lack %q:\n%s", want, notes)
		}
	}
	if e := apptest.Get[[]v1.Activity](p, "/agents/"+etl+"/activity")[0]; e.CreatedAt != "2026-01-02 10:00:00" || e.Message != "a\uFFFD\x00b" {
		t.Errorf("got %q at %s", e.Message, e.CreatedAt)
	}
}

// series inserts n statuses from a time on, three to a second.
func series(n int, from string) string {
	return fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT %d)
INSERT INTO status_updates (id, agent_id, state, message, created_at) SELECT hex(randomblob(16)), '%s', 'running', i, datetime('%s', (i / 3) || ' seconds') FROM n;`, n, etl, from)
}

func TestASecondImportAddsOnlyWhatIsNewAndInOrder(t *testing.T) {
	p := apptest.Start(t)
	path, conn := running(t, currentSchema+oneAgent+series(700, "2026-01-01 09:59:00"))
	importInto(p, path)
	if err := conn.Exec(`INSERT INTO status_updates (id, agent_id, state, message) VALUES ('late', '` + etl + `', 'running', '700')`); err != nil {
		t.Fatal(err)
	}
	expectCounts(t, importInto(p, path), "agents {0 1 0} events {1 700 0} rules {0 0 0} keys {0 0 0} documents {0 0 0}")
	history := apptest.Must(client.List[v1.Activity](t.Context(), client.New(p.URL, p.Admin), "/agents/"+etl+"/activity?limit=100"))
	for i := range 701 {
		if history[i].Message != fmt.Sprint(700-i) {
			t.Fatalf("event %d from the end is %s", i, history[i].Message)
		}
	}
}

func TestHistoryPastTheRetentionIsListedNotCounted(t *testing.T) {
	p := apptest.Start(t, func(o *app.Options) { o.Settings.Retention = 30 * 24 * time.Hour })
	summary := importInto(p, stopped(t, currentSchema+oneAgent+series(3, "2026-01-01")+series(2, apptest.Epoch.Format(time.DateOnly))))
	expectCounts(t, summary, "agents {1 0 0} events {2 0 3} rules {0 0 0} keys {0 0 0} documents {0 0 0}")
	if len(summary.Notes) != 1 || !strings.Contains(summary.Notes[0], "PERCH_RETENTION_DAYS") {
		t.Errorf("got %q", summary.Notes)
	}
}

func TestCommandSumsUpAndExplainsItsRefusals(t *testing.T) {
	p := apptest.Start(t)
	m := perchtest.New(t).Use(p.URL, p.Admin)
	path := stopped(t, currentSchema+rows)
	whole := filesBeside(path)[path]
	for file, want := range map[string]string{
		"missing.db":                            "no such file",
		m.Write("notes.db", "agents, and more"): "not an MCPolly database",
		m.Write("empty.db", ""):                 "lacks the table",
		m.Write("cut.db", whole[:len(whole)/2]): "malformed",
	} {
		if got := m.Run("import", "mcpolly", file); got.Code == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: %+v", file, got)
		}
	}
	m.Run("import", "mcpolly", path).Expect(0, "events     4", "as agent keys", p.URL+"/login")
	m.Use(p.URL, p.Agent).Run("import", "mcpolly", path).Expect(1, "admin", "can be run again")
}

// Whatever a row holds, it is taken or listed, and the import goes on.
func FuzzEventRow(f *testing.F) {
	f.Add("running", "fine", `{"a": 1}`, "2026-01-02 10:00:00")
	f.Add("", "\x00\xff", strings.Repeat("[", 40)+strings.Repeat("]", 40), "2461043.5")
	f.Add(strings.Repeat("é", 300), " ", "null", "9999-01-01")
	p := apptest.Start(f)
	f.Fuzz(func(t *testing.T, word, text, metadata, at string) {
		values := fmt.Sprintf(`SELECT 'id', '%s', x'%x', x'%x', x'%x', x'%x';`, etl, word, text, metadata, at)
		path := stopped(t, currentSchema+oneAgent+"INSERT INTO status_updates "+values+
			"INSERT INTO errors (id, agent_id, severity, message, stack_trace, created_at) "+values+
			"INSERT INTO tool_calls (id, agent_id, status, tool_name, duration_ms, created_at) "+values)
		s, err := mcpolly.Import(t.Context(), path, client.New(p.URL, p.Admin), func(int64, int64) {})
		if err != nil || s.Events.Added+s.Events.Present+s.Events.Refused != 3 || len(s.Notes) < min(s.Events.Refused, 1) {
			t.Fatalf("got %+v, %v", s, err)
		}
	})
}
