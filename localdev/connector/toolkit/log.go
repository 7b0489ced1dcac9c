package toolkit

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"perch/localdev/server/logfile"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/mcp/tool"
)

const maxLogMessageBytes = 16 << 10

var logTools = sync.OnceValue(func() []Tool {
	return []Tool{
		tool.Define(tool.Spec{
			Name: "write_log", Example: `{"message":"Chose SQLite"}`,
			Description: "Add a line to this workspace's log, which later sessions can read.",
		}, writeLog),
		tool.Define(tool.Spec{
			Name: "read_log", ReadOnly: true, Example: `{"tail":20,"level":"warn"}`,
			Description: "Read the last lines of this workspace's log, oldest first.",
		}, readLog),
	}
})

var logLevels = []string{"debug", "info", "warn", "error"}

type writeLogInput struct {
	Message string `json:"message"`
	Level   string `json:"level,omitempty" enum:"debug,info,warn,error"`
}

type logEntry struct {
	At      time.Time `json:"at"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

func writeLog(_ context.Context, c Call, in writeLogInput) (logEntry, error) {
	path, err := c.ownFile("log.jsonl")
	if err := fault.First(err, fault.MaxBytes("message", in.Message, maxLogMessageBytes)); err != nil {
		return logEntry{}, err
	}
	entry := logEntry{At: c.Now().UTC().Truncate(time.Millisecond), Level: cmp.Or(in.Level, "info"), Message: redact.Text(in.Message)}
	return entry, json.NewEncoder(logfile.File(path)).Encode(entry)
}

type readLogInput struct {
	Tail  int    `json:"tail,omitempty" minimum:"1" maximum:"1000" doc:"50 by default"`
	Level string `json:"level,omitempty" enum:"debug,info,warn,error" doc:"The lowest level to show"`
}

type logEntries struct {
	Entries []logEntry `json:"entries"`
}

func readLog(_ context.Context, c Call, in readLogInput) (logEntries, error) {
	path, err := c.ownFile("log.jsonl")
	if err != nil {
		return logEntries{}, err
	}
	entries := []logEntry{}
	_, err = logfile.File(path).Tail(cmp.Or(in.Tail, 50), func(line string) bool {
		var entry logEntry
		if json.Unmarshal([]byte(line), &entry) != nil || slices.Index(logLevels, entry.Level) < slices.Index(logLevels, in.Level) {
			return false
		}
		entries = append(entries, entry)
		return true
	})
	slices.Reverse(entries)
	return logEntries{entries}, err
}
