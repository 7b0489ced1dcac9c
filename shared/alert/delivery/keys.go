package delivery

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/google/uuid"

	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("delivery", kind.List{
	{Name: "pending delivery", PK: rulePattern, SK: pendingPrefix + "{queue}#{id}", Retention: kind.Temporary, DeletedWith: kind.Rule, Queue: Queue},
	{Name: "finished delivery", PK: rulePattern, SK: finishedPrefix + "{id}", Retention: kind.History, DeletedWith: kind.Rule},
	{Name: "repeat count", PK: rulePattern, SK: "C#{id}", Retention: kind.History, DeletedWith: kind.Rule},
	{Name: "next send time", PK: rulePattern, SK: "GATE", DeletedWith: kind.Rule},
	{Name: "delivery totals", PK: "{ws}#ALERT-TOTALS", SK: "{shard}"},
	// One of these keeps a deleted rule's purge due, so they are deleted last.
	{Name: "delivery attempts", PK: rulePattern, SK: queuePrefix + "{queue}", Retention: kind.Temporary, DeletedWith: kind.Rule, Queue: Queue},
})

// Queue holds the deliveries that are due, and the incidents that will queue some.
const Queue = "delivery"

const (
	rulePattern = "{ws}#ALERT#{rule}"

	pendingPrefix, finishedPrefix, queuePrefix = "P#", "Z#", "~#"
)

// Index A lists a workspace's deliveries, index B the recoveries of each
// thread, and index C the failed deliveries.
func historyPK(workspace string) string        { return workspace + "#ALERT" }
func threadPK(workspace, thread string) string { return workspace + "#ALERT-THREAD#" + thread }
func failedPK(workspace string) string         { return workspace + "#ALERT-FAILED" }

func rulePK(workspace, ruleID string) string { return workspace + "#ALERT#" + ruleID }

func children(workspace, ruleID string) kind.Children {
	return kind.Children{Kinds: RecordKinds, Parent: kind.Rule, Workspace: workspace, ID: ruleID}
}

func finishedKey(workspace, ruleID, id string) table.Key {
	return table.Key{PK: rulePK(workspace, ruleID), SK: finishedPrefix + id}
}

func repeatsKey(workspace, ruleID, id string) table.Key {
	return table.Key{PK: rulePK(workspace, ruleID), SK: "C#" + id}
}

func gateKey(workspace, ruleID string) table.Key {
	return table.Key{PK: rulePK(workspace, ruleID), SK: "GATE"}
}

// sendQueue is a queue of deliveries that leave in order, under one lease.
type sendQueue struct{ workspace, ruleID, name string }

const (
	// groupQueue is the only queue of a rule whose channel is for people.
	groupQueue = "all"
	// purgeQueue sorts after all else that a deleted rule leaves, so it goes last.
	purgeQueue = "~"
)

func (sq sendQueue) key() table.Key {
	return table.Key{PK: rulePK(sq.workspace, sq.ruleID), SK: queuePrefix + sq.name}
}

func (sq sendQueue) pendingKey(id string) table.Key {
	return table.Key{PK: rulePK(sq.workspace, sq.ruleID), SK: pendingPrefix + sq.name + "#" + id}
}

// pending selects the queue's first deliveries.
func (sq sendQueue) pending(limit int) table.Query {
	prefix := sq.pendingKey("")
	return table.Query{PK: prefix.PK, Prefix: prefix.SK, Limit: limit}
}

// NewThread names a thread of deliveries. A rule's threads are sent a lane at a
// time, in turn, so each agent should have a lane of its own.
func NewThread(lane, id string) string {
	if lane == "" {
		return id
	}
	return lane + "." + id
}

// path is the queue's place among the sends of a process.
func (sq sendQueue) path() []string {
	lane, _, _ := strings.Cut(sq.name, ".")
	return []string{rulePK(sq.workspace, sq.ruleID), lane, sq.name}
}

// Grouped reports whether the delivery at key may share a message with others.
func Grouped(key table.Key) bool {
	sq, ok := queueAt(key)
	return ok && sq.name == groupQueue
}

// queueAt returns the queue that an item belongs to, if it belongs to one.
func queueAt(key table.Key) (sendQueue, bool) {
	pk, sk := strings.Split(key.PK, "#"), strings.Split(key.SK, "#")
	if len(pk) != 3 || pk[1] != "ALERT" || len(sk) < 2 {
		return sendQueue{}, false
	}
	return sendQueue{pk[0], pk[2], sk[1]}, true
}

// NewID returns a UUIDv7 for a given time, so that ids sort in the order of sending.
func NewID(at time.Time) string {
	id := uuid.New()
	copy(id[:6], binary.BigEndian.AppendUint64(nil, uint64(at.UnixMilli()))[2:])
	id[6] = 0x70 | id[6]&0x0f
	return id.String()
}
