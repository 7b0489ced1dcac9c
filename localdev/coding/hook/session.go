package hook

import (
	"strings"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet/vocab"
)

// maxOpen bounds each of a session's calls, subagents and transcripts. A call that the user refuses never finishes.
const maxOpen = 64

// session is what the hooks of one session remember between events.
type session struct {
	ID      string `json:"id"`
	Project string `json:"project"`
	// Root is all that is kept under the id of a subagent that may start others: the session that they belong to.
	Root string `json:"root,omitempty"`
	// Agent is a name. Wrapped is set under `perch run`, whose run it is to start
	// and end, and which gives an AgentID if it could learn one.
	Wrapped  bool      `json:"wrapped"`
	Agent    string    `json:"agent"`
	AgentID  string    `json:"agent_id"`
	RunID    string    `json:"run_id"`
	Headless bool      `json:"headless"`
	Origin   v1.Origin `json:"origin"`
	// RecordOutput is the user's setting at the last hook.
	RecordOutput bool `json:"record_output,omitempty"`

	// Client is the name of the hook that is being listened to, and Sender that of the client which runs it.
	Client   string          `json:"client"`
	Sender   string          `json:"sender"`
	Instance coding.Instance `json:"instance,omitzero"`
	// Heard is the time of the last hook, and Moved that of the last prompt or start of a call.
	Heard time.Time `json:"heard"`
	Moved time.Time `json:"moved,omitzero"`
	// Warned is when the person was last told of trouble with their credential.
	Warned time.Time `json:"warned,omitzero"`

	InTurn bool `json:"in_turn"`
	Ended  bool `json:"ended"`
	Failed bool `json:"failed"`
	// ModelError is the kind of error that the turn's last request to the model met, if it did.
	ModelError string `json:"model_error,omitempty"`
	// Waiting is why the session waits for its person. Asker is the subagent
	// that needs a permission, if one does, and Asked is the call's input hash.
	Waiting vocab.WaitReason `json:"waiting"`
	Asker   string           `json:"asker"`
	Asked   string           `json:"asked"`
	// Questions has when each open one was put, by its id, where the client gives ids.
	Questions map[string]time.Time `json:"questions,omitempty"`
	stopState
	mailbox

	Calls     map[string]openCall `json:"calls,omitempty"`
	Subagents map[string]subagent `json:"subagents,omitempty"`
	// Turns has the id of the current turn of the session, under "", and of each subagent, where the client gives one.
	Turns map[string]string `json:"turns,omitempty"`
	// Scheduled has when each prompt that the client will send itself was last told of, by its digest.
	Scheduled map[string]time.Time `json:"scheduled,omitempty"`
	// Transcripts are by their path.
	Transcripts map[string]transcript `json:"transcripts,omitempty"`
	Counters    map[string]counter    `json:"counters,omitempty"`
}

// listensTo picks one of the hooks that see the same session, by its arguments. A client may run the user's
// and the project's, and another client's too. Its own come first, as another's may get only some of its events.
func (s *session) listensTo(hook, sender string, now time.Time) bool {
	outranks := strings.HasPrefix(hook, sender) && !strings.HasPrefix(s.Client, sender)
	if !outranks && s.Client != "" && s.Client != hook && now.Sub(s.Heard) < time.Minute {
		return false
	}
	s.Client = hook
	return true
}

// awaitsApproval reports whether a call may start with no further hook. The run may be working, if another call began after the question.
func (s *session) awaitsApproval() bool {
	return s.Waiting == vocab.WaitPermission || len(s.Questions) > 0
}

// busy reports whether the session or one of its subagents is in a turn.
func (s *session) busy() bool {
	if s.Ended {
		return false
	}
	for _, each := range s.Subagents {
		if each.Working {
			return true
		}
	}
	return s.InTurn
}
