package ask

import (
	"strconv"

	"perch/shared/fleet"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// Queue is the queue of the due index that Tend reads.
const Queue = "ask"

// RecordKinds is what the package stores. Backups leave out what is sealed and
// what a run is approved for, so a restore cannot bring back a spent approval.
var RecordKinds = kind.Declare("ask", kind.List{
	{Name: "question", PK: "{ws}#QUESTIONS", SK: "{id}", Retention: kind.History, DeletedWith: kind.Agent, Queue: Queue},
	{Name: "inbox entry", PK: "{ws}#INBOX", SK: "{id}", Retention: kind.Temporary, DeletedWith: kind.Agent},
	{Name: "question, by content", PK: "{ws}#ASKED#{run}", SK: repeatPrefix + "{digest}", Retention: kind.Temporary, DeletedWith: kind.Agent},
	{Name: "approval for a run", PK: "{ws}#ASKED#{run}", SK: standingPrefix + "{scope}", Backup: kind.HostOnly, Retention: kind.Temporary, DeletedWith: kind.Agent},
	{Name: "sealed part of a question", PK: "{ws}#SEALED#{id}#{part}", SK: sealedSK, Backup: kind.HostOnly, Retention: kind.Temporary, Secret: true, Queue: Queue},
	{Name: "withdrawal task", PK: "{ws}#ASKED#{run}", SK: withdrawalSK, Retention: kind.Temporary, Queue: Queue},
	{Name: "question deletion task", PK: "{ws}#TASK#{agent}", SK: erasureSK, Retention: kind.Temporary, Queue: Queue},
})

const (
	repeatPrefix   = "Q#"
	standingPrefix = "FOR#"
	sealedSK       = "SEALED"
	withdrawalSK   = "WITHDRAW"
	erasureSK      = "QUESTIONS"
)

func questionsPK(workspace string) string { return workspace + "#QUESTIONS" }

func questionKey(workspace, id string) table.Key {
	return table.Key{PK: questionsPK(workspace), SK: id}
}

// agentQuestionsPK is the partition of index A that has an agent's questions.
func agentQuestionsPK(workspace, agentID string) string { return workspace + "#QUESTIONS#" + agentID }

func inboxPK(workspace string) string { return workspace + "#INBOX" }

func (q Question) inboxKey() table.Key { return table.Key{PK: inboxPK(q.Workspace), SK: q.ID} }

// askedPK holds a run's unfinished questions and its approvals. With no run it holds the requests to the admins.
func askedPK(workspace string, run fleet.RunRef) string {
	return workspace + "#ASKED#" + table.Hash(run.AgentID, run.RunID)
}

// repeatKey is where a repeat of the question finds it.
func (q Question) repeatKey() table.Key {
	var run fleet.RunRef
	if q.Kind.holdsRun() {
		run = q.Run()
	}
	return table.Key{PK: askedPK(q.Workspace, run), SK: repeatPrefix + q.Internal.Digest}
}

func standingKey(workspace string, run fleet.RunRef, scope string) table.Key {
	return table.Key{PK: askedPK(workspace, run), SK: standingPrefix + table.Hash(scope)}
}

// sealedKey gives each part a partition of its own, as one takes only 1 MB of writes a second.
func (q Question) sealedKey(part string) table.Key {
	return table.Key{PK: q.Workspace + "#SEALED#" + q.ID + "#" + part, SK: sealedSK}
}

func (q Question) payloadKey(part int) table.Key { return q.sealedKey(strconv.Itoa(part)) }

func (q Question) replyKey() table.Key { return q.sealedKey("reply") }
