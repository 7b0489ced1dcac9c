package trace

import (
	"crypto/rand"
	"fmt"
	"path"
	"strings"
	"time"

	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// The queues of the due index that the jobs read.
const (
	EndQueue   = "trace-end"
	EraseQueue = "trace-erase"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("trace", kind.List{
	{Name: "spans", Blob: spansPrefix, Retention: kind.Inactive, DeletedWith: kind.Agent},
	{Name: "waiting spans", Blob: waitingPrefix, Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "span pointer", PK: "{ws}#OTLP#{trace}", SK: pointerPrefix + "{number}", Retention: kind.Inactive, DeletedWith: kind.Agent},
	{Name: "trace of format 1", PK: "{ws}#OTLP#{trace}", SK: memoSK, Retention: kind.Temporary},
	{Name: "likely end of a trace", PK: "{ws}#OTLP#{trace}", SK: endSK, Retention: kind.Temporary, Queue: EndQueue},
	{Name: "trace, listed", PK: "{ws}#TRACES#{agent}#{run}", SK: "{trace}", Retention: kind.Inactive, DeletedWith: kind.Agent},
	{Name: "span deletion task", PK: "{ws}#TASK#{agent}", SK: eraseSK, Retention: kind.Temporary, Queue: EraseQueue},
	{Name: "unread export", PK: "{ws}#UNREAD", SK: "{service}", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "understood service", PK: "{ws}#UNDERSTOOD", SK: "{service}", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "telemetry settings", PK: "{ws}#TELEMETRY", SK: settingsSK},
})

const (
	spansPrefix   = "spans/"
	waitingPrefix = "waiting-spans/"

	// A trace's partition is read backwards for its last pointer, so pointers sort last.
	endSK         = "END"
	memoSK        = "MEMO"
	pointerPrefix = "P#"

	eraseSK    = "SPANS"
	settingsSK = "SETTINGS"
)

// ref names a trace.
type ref struct{ workspace, id string }

// key is in the partition where format 1 kept its memo of the trace.
func (t ref) key(sk string) table.Key {
	return table.Key{PK: t.workspace + "#OTLP#" + table.Hash(t.id), SK: sk}
}

func (t ref) pointerKey(number int) table.Key {
	return t.key(fmt.Sprintf("%s%09d", pointerPrefix, number))
}

// listing puts a trace in its run's list, and in its agent's by age.
func (t ref) listing(run runRef, now time.Time) table.Item {
	return table.Item{
		Key: table.Key{PK: runTracesPK(t.workspace, run.AgentID, run.RunID), SK: t.id},
		A:   table.Key{PK: agentTracesPK(t.workspace, run.AgentID), SK: table.Stamp(now)},
	}
}

func agentTracesPK(workspace, agentID string) string { return workspace + "#TRACES#" + agentID }

func runTracesPK(workspace, agentID, runID string) string {
	return agentTracesPK(workspace, agentID) + "#" + table.Hash(runID)
}

// A blob holds what one export brought for one agent, or for no agent so far.
// So it is deleted whole: with its agent, or by its age.

func agentFolder(workspace, agentID string) string {
	return spansPrefix + workspace + "/" + agentID + "/"
}

func waitingFolder(workspace string) string { return waitingPrefix + workspace + "/" }

// newBlobKey sorts by time within its folder. A subfolder for each day keeps those on one machine small.
func newBlobKey(folder string, now time.Time) string {
	if strings.HasPrefix(folder, spansPrefix) {
		folder += now.Format("20060102") + "/"
	}
	return folder + table.Stamp(now) + "-" + rand.Text()[:12]
}

// writtenBefore reports whether a key of newBlobKey is from before a time.
func writtenBefore(key string, t time.Time) bool { return path.Base(key) < table.Stamp(t) }
