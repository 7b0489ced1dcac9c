package fleet

import (
	"fmt"
	"strconv"
	"strings"

	"perch/shared/fleet/rollup"
	"perch/shared/fleet/vocab"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores, in the order that an agent's records
// are deleted. Runs go first: then no report in flight can add an event.
var RecordKinds = kind.Declare("fleet", kind.List{
	runKind,
	{Name: "run, listed", PK: "{ws}#RUNS#{agent}", SK: "{start}", Retention: kind.Inactive, DeletedWith: kind.Agent},
	{Name: "run marker", PK: "{ws}#A#{agent}", SK: openPrefix + "{class}", Retention: kind.Temporary, DeletedWith: kind.Agent},
	{Name: "troubled run", PK: "{ws}#TROUBLE#{agent}", SK: "{time}", Retention: kind.Temporary, DeletedWith: kind.Agent},
	profileKind,
	{Name: "summary", PK: "{ws}#A#{agent}", SK: summarySK, DeletedWith: kind.Agent},
	scheduleKind,
	eventKind(KindStatus), eventKind(KindError), eventKind(KindToolCall), eventKind(KindUsage), eventKind(KindMessage),
	rollup.Kind,
	rollup.TotalsKind,
	{Name: "daily usage", PK: "{ws}#USE#{shard}", SK: "{month}", Retention: kind.Inactive},
	{Name: "agent name", PK: "{ws}#N#{hash}", SK: "NAME", DeletedWith: kind.Agent},
	nameIndexKind,
	{Name: "run id", PK: "{ws}#N#{hash}", SK: "RUN", Retention: kind.Temporary},
	{Name: "stopped run, by id", PK: "{ws}#STOPPED#{hash}", SK: "{agent}", Retention: kind.Inactive, DeletedWith: kind.Agent},
	{Name: "run of a credential", PK: "{ws}#VIA#{hash}", SK: "{run}", Retention: kind.Temporary, DeletedWith: kind.Agent},
	{Name: "MCP session", PK: "{ws}#S#{hash}", SK: "SESSION", Retention: kind.Temporary},
	{Name: "idempotency key", PK: "{ws}#I#{hash}", SK: markSK, Retention: kind.Temporary},
	{Name: "outbox item", PK: "{ws}#R#{agent}#{run}", SK: outboxPrefix + "{order}", Retention: kind.Temporary, Queue: OutboxQueue},
	{Name: "error group", PK: "{ws}#G#{fingerprint}", SK: "GROUP", Retention: kind.Inactive},
	{Name: "known fix", PK: "{ws}#G#{fingerprint}", SK: "FIX", Queue: FixQueue},
	{Name: "agent counts", PK: "{ws}#COUNT", SK: "{shard}"},
	{Name: "deletion task", PK: "{ws}#TASK#{agent}", SK: purgeTask, Retention: kind.Temporary, Queue: SweepQueue},
	{Name: "recheck task", PK: "{ws}#TASK#all", SK: recheckTask, Retention: kind.Temporary, Queue: SweepQueue},
	pruneKind,
	{Name: "last outage", PK: "JOB#sweep", SK: "OUTAGE", Backup: kind.HostOnly},
})

var (
	runKind      = kind.Kind{Name: "run", PK: "{ws}#R#{agent}#{run}", SK: runSK, Retention: kind.Inactive, DeletedWith: kind.Agent, Queue: SweepQueue}
	profileKind  = kind.Kind{Name: "profile", PK: "{ws}#A#{agent}", SK: profileSK, DeletedWith: kind.Agent}
	scheduleKind = kind.Kind{Name: "schedule", PK: "{ws}#A#{agent}", SK: scheduleSK, DeletedWith: kind.Agent, Queue: SweepQueue}
	pruneKind    = kind.Kind{Name: "retention task", PK: "{ws}#TASK#all", SK: pruneTask, Retention: kind.Temporary, Queue: RetentionQueue}
)

func eventKind(k Kind) kind.Kind {
	return kind.Kind{Name: string(k) + " event", PK: "{ws}#E#{agent}", SK: eventPrefixes[k] + "{id}", Retention: kind.History, DeletedWith: kind.Agent}
}

// An agent's partition is read backwards in one query: its three fixed items,
// then the markers of its current runs.
const (
	summarySK  = "SUMMARY"
	scheduleSK = "SCHEDULE"
	profileSK  = "PROFILE"
	openPrefix = "OPEN#"

	runSK        = "RUN"
	outboxPrefix = "OUT#"

	markSK = "MARK"

	feedShards  = 4
	countShards = 8
)

// eventPrefixes begin the sort keys of each kind of event.
var eventPrefixes = map[Kind]string{KindStatus: "s#", KindError: "e#", KindToolCall: "t#", KindUsage: "u#", KindMessage: "m#"}

// ref names an agent.
type ref struct{ workspace, id string }

// refOf returns the agent whose partition, or whose run's partition, holds key.
func refOf(key table.Key) ref {
	parts := strings.SplitN(key.PK, "#", 4)
	return ref{parts[0], parts[2]}
}

func (a ref) key(sk string) table.Key { return table.Key{PK: a.workspace + "#A#" + a.id, SK: sk} }

// runPK holds a run and its outbox. With no run id it is the agent's own outbox.
func (a ref) runPK(runID string) string { return a.workspace + "#R#" + a.id + "#" + table.Hash(runID) }

func (a ref) runKey(runID string) table.Key { return table.Key{PK: a.runPK(runID), SK: runSK} }

// runsPK lists every run of the agent by its start.
func (a ref) runsPK() string { return a.workspace + "#RUNS#" + a.id }

// troublePK lists the agent's runs that a success could supersede.
func (a ref) troublePK() string { return a.workspace + "#TROUBLE#" + a.id }

// eventsPK holds the agent's events, each kind under its own prefix.
func (a ref) eventsPK() string { return a.workspace + "#E#" + a.id }

func (a ref) eventKey(k Kind, id string) table.Key {
	return table.Key{PK: a.eventsPK(), SK: eventPrefixes[k] + id}
}

func (a ref) markKey(idempotencyKey string) table.Key {
	return table.Key{PK: a.workspace + "#I#" + table.Hash(a.id, idempotencyKey), SK: markSK}
}

func (a ref) countKey() table.Key {
	return table.Key{PK: countsPK(a.workspace), SK: strconv.Itoa(table.Shard(a.id, countShards))}
}

func countsPK(workspace string) string { return workspace + "#COUNT" }

const nameSK = "NAME"

func nameKey(workspace, name string) table.Key {
	if checkout, ok := vocab.ParseCheckout(name); ok {
		return repositoryKey(workspace, checkout.Repository)
	}
	return table.Key{PK: workspace + "#N#" + table.Hash(name), SK: nameSK}
}

func sessionKey(workspace, id string) table.Key {
	return table.Key{PK: workspace + "#S#" + table.Hash(id), SK: "SESSION"}
}

func ownerKey(workspace, runID string) table.Key {
	return table.Key{PK: workspace + "#N#" + table.Hash(runID), SK: "RUN"}
}

// stoppedPK lists the agents that have had a run of this id stopped.
func stoppedPK(workspace, runID string) string { return workspace + "#STOPPED#" + table.Hash(runID) }

func (a ref) stoppedKey(runID string) table.Key {
	return table.Key{PK: stoppedPK(a.workspace, runID), SK: a.id}
}

// credentialPK lists the runs that a credential's unnamed calls can belong to.
func credentialPK(workspace, credential string) string { return workspace + "#VIA#" + credential }

func healthPK(workspace string, h Health) string { return workspace + "#H#" + string(h) }

// runListPK is one of a workspace's lists of runs or, with an id, of an owner's.
func runListPK(workspace, ownerID, list string) string {
	return workspace + "#L#" + ownerID + "#" + list
}

// missedPK lists the schedules whose run has not come.
func missedPK(workspace string) string { return workspace + "#MISSED" }

func feedPK(workspace string, shard int) string { return workspace + "#F#" + strconv.Itoa(shard) }

func errorFeedPK(workspace string) string { return workspace + "#F#errors" }

func ordinal(n int64) string { return fmt.Sprintf("%012d", n) }
