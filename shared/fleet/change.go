package fleet

import (
	"context"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/store/table"
)

// ChangeKind is what made a change notable.
type ChangeKind string

// The kinds of change. Any of them can come with a new State or Health.
const (
	// ChangeStatus is a new state or reason to wait. A failed run that says
	// that it has failed in a new way gives one too, with the same state.
	ChangeStatus ChangeKind = "status"
	// ChangeError is an error report, warnings included.
	ChangeError ChangeKind = "error"
	// ChangeHealth is a new health in the same state: looping, silent, or back to work.
	ChangeHealth ChangeKind = "health"
	// ChangeQuiet says that the run has been quiet for as long as Watch asked.
	ChangeQuiet ChangeKind = "quiet"
	// ChangeHeard ends every ChangeQuiet of the run. With no RunID it ends a
	// ChangeMissed. If the report also changed the run, that change follows. With
	// a Watch, nothing was heard: it ends only that one, which no longer applies.
	ChangeHeard ChangeKind = "heard"
	// ChangeStopIgnored says that a stop request expired unanswered.
	ChangeStopIgnored ChangeKind = "stop_ignored"
	// ChangeAbandoned says that nothing more is expected of the run, and its
	// Message why: the run was superseded, or has long been unheard.
	ChangeAbandoned ChangeKind = "abandoned"
	// ChangeDismissed says that a person took the run, or with no RunID a missed
	// schedule, off the list of what needs attention. Its Message names them.
	ChangeDismissed ChangeKind = "dismissed"
	// ChangeUsage says that the run has Spent something, and nothing else changed.
	ChangeUsage ChangeKind = "usage"
	// ChangeRecheck says that nothing changed, but that the Observer asked to see
	// the run again. It comes for live runs that wait, loop or have any usage.
	ChangeRecheck ChangeKind = "recheck"
	// ChangeFiled is the fleet's note to itself that a run or an agent belongs
	// in another list. No Observer is told of it.
	ChangeFiled ChangeKind = "filed"

	// The rest are about an agent, and have no RunID.

	// ChangeMissed says that a scheduled run did not come. It is not repeated
	// until a ChangeHeard has ended it.
	ChangeMissed ChangeKind = "missed"
	// ChangeRegistered says that the agent is new, or its profile was edited.
	ChangeRegistered ChangeKind = "registered"
	// ChangeRequested says that the agent has asked the admins for something, for which
	// no run waits. It has a QuestionID and a Message, and the Owner and Origin of the run that asked.
	ChangeRequested ChangeKind = "requested"
	// ChangeDeleted says that the agent and all its runs are gone.
	ChangeDeleted ChangeKind = "deleted"
)

// Change is an outbox item: something notable, stored with the write that caused it.
type Change struct {
	Kind      ChangeKind `json:"kind"`
	At        time.Time  `json:"at"`
	Workspace string     `json:"-"`
	AgentID   string     `json:"-"`
	AgentName string     `json:"agent"`
	RunID     string     `json:"run,omitempty"`
	// Number counts the run's changes from 1.
	Number int64 `json:"n,omitempty"`

	State          State      `json:"state,omitempty"`
	PreviousState  State      `json:"was,omitempty"`
	Health         Health     `json:"health,omitempty"`
	PreviousHealth Health     `json:"had,omitempty"`
	WaitReason     WaitReason `json:"wait,omitempty"`
	Ended          bool       `json:"ended,omitempty"`
	// Outcome is set once the run has ended.
	Outcome Outcome `json:"outcome,omitempty"`
	// Author names the principal who made the change by hand, if one did.
	Author string       `json:"author,omitempty"`
	Owner  access.Owner `json:"owner,omitzero"`
	Origin Origin       `json:"origin,omitzero"`
	// StopInForce is set from a stop request until it is cancelled.
	StopInForce bool      `json:"stop,omitempty"`
	Interactive bool      `json:"interactive,omitempty"`
	LastSeen    time.Time `json:"seen,omitzero"`
	// Since, on a ChangeRecheck of a waiting run, is when the wait began.
	Since time.Time `json:"since,omitzero"`
	// Usage is the run's total so far.
	Usage Usage `json:"usage,omitzero"`
	// Spent is what the run has used since its previous change. It is added to the
	// daily usage in the write that commits the Observer's effects.
	Spent []Spent `json:"spent,omitempty"`
	// AgentGone is set if the agent was deleted before the change was drained. Nothing but its Spent then counts.
	AgentGone bool `json:"-"`

	// Message is the whole message of the event behind the change, or what Perch has to say.
	Message string  `json:"-"`
	Preview Preview `json:"msg,omitzero"`
	EventID string  `json:"event,omitempty"`
	// Severity and Fingerprint are set for an error, and for a status that says error or errored.
	Severity    Severity `json:"severity,omitempty"`
	Fingerprint string   `json:"fingerprint,omitempty"`
	// QuestionID is set if the change opens or closes a question. OpenQuestions has all that are open after it.
	QuestionID    string         `json:"question,omitempty"`
	OpenQuestions []OpenQuestion `json:"open,omitempty"`
	// Tool is set if a tool call caused the change.
	Tool  string `json:"tool,omitempty"`
	Watch Watch  `json:"watch,omitzero"`
}

// OpensQuestion reports whether the change is the asking of a question.
func (c Change) OpensQuestion() bool {
	return slices.ContainsFunc(c.OpenQuestions, func(q OpenQuestion) bool { return q.ID == c.QuestionID })
}

func (c Change) put(agent Agent, order string, now time.Time) table.Op {
	c.AgentName = agent.Name
	if c.At.IsZero() {
		c.At = now
	}
	return table.Overwrite(table.Item{
		Key: table.Key{PK: agent.ref().runPK(c.RunID), SK: outboxPrefix + order},
		Due: table.Due{Queue: OutboxQueue, At: now, Wake: true},
	}.With(c))
}

// announce returns an item for the agent's own outbox.
func (a Agent) announce(c Change, now time.Time) table.Op { return c.put(a, newID(now), now) }

// Watch is a length of quiet that an Observer wants to hear of.
type Watch struct {
	Name  string        `json:"name"`
	After time.Duration `json:"after"`
}

// Observer is told what happens in the fleet.
type Observer interface {
	// Effects returns what to write because of the next changes of one run, which
	// come in order. The ops are committed with the removal of their outbox items.
	// If they are too many for one write, Effects is asked again with fewer
	// changes, so one change may cause at most MaxEffects. It is also asked again
	// if the write conflicts.
	Effects(ctx context.Context, changes []Change) ([]table.Op, error)
	// Watches returns the lengths of quiet that matter for a working run.
	Watches(ctx context.Context, agent Agent, run Run) ([]Watch, error)
}

// MaxEffects leaves room in a write for what the fleet itself adds.
const MaxEffects = table.MaxOps - 12 - spentPerChange
