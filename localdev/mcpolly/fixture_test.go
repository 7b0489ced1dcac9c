package mcpolly_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// The pieces of which each of MCPolly's schemas is made.
const (
	firstTables = `
CREATE TABLE api_keys (id TEXT PRIMARY KEY, label TEXT NOT NULL DEFAULT '', key_hash TEXT NOT NULL UNIQUE, key_prefix TEXT NOT NULL DEFAULT '',
	created_at TEXT NOT NULL DEFAULT (datetime('now')), last_used_at TEXT, revoked INTEGER NOT NULL DEFAULT 0);
CREATE TABLE agents (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, description TEXT NOT NULL DEFAULT '', metadata_json TEXT,
	current_state TEXT NOT NULL DEFAULT 'offline', last_message TEXT, last_error_message TEXT, registered_at TEXT NOT NULL DEFAULT (datetime('now')), last_update_at TEXT);
CREATE TABLE status_updates (id TEXT PRIMARY KEY, agent_id TEXT NOT NULL REFERENCES agents(id), state TEXT NOT NULL, message TEXT NOT NULL DEFAULT '',
	metadata_json TEXT, created_at TEXT NOT NULL DEFAULT (datetime('now')));
CREATE INDEX status_agent ON status_updates(agent_id);
CREATE TABLE errors (id TEXT PRIMARY KEY, agent_id TEXT NOT NULL REFERENCES agents(id), message TEXT NOT NULL, severity TEXT NOT NULL DEFAULT 'error',
	stack_trace TEXT, created_at TEXT NOT NULL DEFAULT (datetime('now')));
CREATE INDEX errors_agent ON errors(agent_id);
CREATE TABLE alert_history (id TEXT PRIMARY KEY, alert_rule_id TEXT NOT NULL, agent_id TEXT, agent_name TEXT, condition TEXT NOT NULL,
	message TEXT NOT NULL DEFAULT '', delivery_status TEXT NOT NULL DEFAULT 'pending', created_at TEXT NOT NULL DEFAULT (datetime('now')));
CREATE TABLE embedding_documents (id TEXT PRIMARY KEY, source_type TEXT NOT NULL, source_name TEXT NOT NULL, chunk_index INTEGER NOT NULL, heading TEXT NOT NULL DEFAULT '',
	content TEXT NOT NULL, agent_id TEXT, created_at TEXT NOT NULL DEFAULT (datetime('now')), updated_at TEXT NOT NULL DEFAULT (datetime('now')));
-- As the sqlite-vec extension leaves it. Perch has no such module.
PRAGMA writable_schema = ON;
INSERT INTO sqlite_schema VALUES ('table', 'vec_embeddings', 'vec_embeddings', 0, 'CREATE VIRTUAL TABLE vec_embeddings USING vec0(document_id TEXT PRIMARY KEY, embedding float[384])');
PRAGMA writable_schema = RESET;`
	stopRequests = `
CREATE TABLE stop_requests (id TEXT PRIMARY KEY, agent_id TEXT NOT NULL REFERENCES agents(id), requested_by TEXT NOT NULL DEFAULT 'operator', reason TEXT NOT NULL DEFAULT '',
	status TEXT NOT NULL DEFAULT 'pending', created_at TEXT NOT NULL DEFAULT (datetime('now')), resolved_at TEXT);`
	toolCalls = `
CREATE TABLE tool_calls (id TEXT PRIMARY KEY, agent_id TEXT NOT NULL REFERENCES agents(id), tool_name TEXT NOT NULL, input_summary TEXT, output_summary TEXT,
	duration_ms INTEGER, status TEXT NOT NULL DEFAULT 'success', parent_span_id TEXT, created_at TEXT NOT NULL DEFAULT (datetime('now')));
CREATE INDEX calls_agent ON tool_calls(agent_id);`
	rulesStart  = `CREATE TABLE alert_rules (id TEXT PRIMARY KEY, name TEXT NOT NULL, condition TEXT NOT NULL, agent_id TEXT, webhook_url TEXT NOT NULL, `
	channelType = `channel_type TEXT NOT NULL DEFAULT 'discord'`
	rulesEnd    = `enabled INTEGER NOT NULL DEFAULT 1, silence_minutes INTEGER NOT NULL DEFAULT 5, created_at TEXT NOT NULL DEFAULT (datetime('now')));`

	earliestSchema = rulesStart + rulesEnd + firstTables
	schema011      = earliestSchema + stopRequests
	upgradedSchema = schema011 + toolCalls + "ALTER TABLE alert_rules ADD COLUMN " + channelType + ";"
	currentSchema  = rulesStart + channelType + ", " + rulesEnd + firstTables + stopRequests + toolCalls
)

// running is the file of an MCPolly that still runs, so its rows are in the write-ahead log.
// $RECEIVER stands for the address of a server of the test's own.
func running(t testing.TB, sql string) (path string, conn *sqlite3.Conn) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "mcpolly.db")
	sql = strings.ReplaceAll(sql, "$RECEIVER", apptest.Down(t))
	conn = apptest.Must(sqlite3.Open(path))
	t.Cleanup(func() { _ = conn.Close() })
	if err := conn.Exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; PRAGMA wal_autocheckpoint = 0;" + sql); err != nil {
		t.Fatal(err)
	}
	return path, conn
}

// stopped is the file of an MCPolly that has ended.
func stopped(t testing.TB, sql string) string {
	t.Helper()
	path, conn := running(t, sql)
	if err := conn.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}
