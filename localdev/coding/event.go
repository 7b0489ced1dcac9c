package coding

import (
	"encoding/json"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// Kind says what happened in a session.
type Kind string

// The kinds of event.
const (
	// Other only shows that the session is alive, and may carry Usage.
	Other Kind = "other"
	// SessionStart is not for a session that goes on after its context was compacted.
	SessionStart Kind = "session_start"
	Prompt       Kind = "prompt"
	// BeforeModel comes before a request to the model.
	BeforeModel Kind = "before_model"
	BeforeCall  Kind = "before_call"
	// Checkpoint is another chance to hold the client back, after a BeforeCall. It tells nothing new.
	Checkpoint Kind = "checkpoint"
	// Permission is a wait for the person's answer, about the Call if there is one.
	Permission    Kind = "permission"
	AfterCall     Kind = "after_call"
	SubagentStart Kind = "subagent_start"
	SubagentEnd   Kind = "subagent_end"
	TurnEnd       Kind = "turn_end"
	// Idle says that the client waits for a prompt, though its turn may have had no end: it was interrupted.
	Idle       Kind = "idle"
	SessionEnd Kind = "session_end"
	// Answered says that the client works again after a Permission.
	Answered Kind = "answered"
	// ModelError is a failed request to the model, which fails the turn unless the client goes on.
	ModelError Kind = "model_error"
)

// Event is what a hook's input or a transcript's line says, from any client. It is never stored.
type Event struct {
	// Kind is "" if the input does not say what happened.
	Kind Kind
	// Name is the client's own for the event, where its reply must repeat that.
	Name string
	// Session is the same for a session and its subagents. Dir is the folder that it was opened in.
	Session, Dir string
	// Unattended says that no person is at the session. One such event is enough.
	Unattended bool
	// Subagent is the id of the subagent that acts, starts or ends, or "" for the session itself.
	Subagent, SubagentType string
	// Transcript is a file of lines for Client.readLine: that of the Subagent, if there is one.
	Transcript string
	// SubagentTranscripts are more such files, for a client whose events do not say which subagent acts.
	SubagentTranscripts []string
	// Nests is set at the start of a subagent whose own subagents will give its id as their Session.
	Nests bool
	// Instance need be given only at a SessionStart and a Prompt. Turn is the id that Client.interrupt needs.
	Instance Instance
	Turn     string
	// At is when an event happened that a file tells of, if the file says.
	At time.Time

	// TakesContext says that the reply can carry Verdict.Context to the model.
	TakesContext bool

	// Resumed is set at the SessionStart of a session that has run before.
	Resumed bool
	// Prompt is the text of a Prompt. Typed says that a person wrote it, and not the client or a model.
	Prompt string
	Typed  bool
	// Scheduled are prompts that the client will later send itself, and that will look typed.
	Scheduled []string
	// Background, unless nil, lists the subagents that work on after a TurnEnd or an Idle.
	Background []string
	// Call is that of a BeforeCall, a Permission or an AfterCall. A transcript may tell the end of one by its ID, with no Tool.
	Call Call
	// Dialog, unless nil, is what the client is about to ask its person, and would take an answer to from Perch.
	Dialog *Dialog
	// Opens and Closes are ids of questions to the person, from a client that may have several open. They come with any kind.
	Opens, Closes string
	// Failed says that a TurnEnd, a SubagentEnd or a SessionEnd came of an error. Error is its kind, such as rate_limit, if the client tells.
	Failed bool
	Error  string
	// Usage may come with an event of any kind.
	Usage []Usage
}

// Call is a call of a tool.
type Call struct {
	// ID is "" if the client gives none.
	ID, Tool string
	// ParentID is the id of the call that this one is made for, as a patch is for a command that applies it.
	ParentID string
	// Input is the arguments. For a tool of an MCP server they are those that the server gets.
	Input json.RawMessage
	// Command is the command line of a shell tool, and File the file that another tool names.
	Command, File string
	// MCP is set if the tool may be an MCP server's. Tool then ends with the name that the server gave it.
	MCP bool
	// Asks is set for a tool that puts a question to the person, whose answer then changes its Input.
	Asks bool
	// Delegates is set for a tool that starts a subagent.
	Delegates bool

	// The rest is known after the call. Outcome is "" if only the transcript may tell.
	Outcome vocab.CallStatus
	// Output is the result, or the text of an error.
	Output json.RawMessage
	// Millis is the duration, if the client tells.
	Millis *float64
}

// Usage is a count of tokens. InputTokens leaves out those read from a cache or written to one.
type Usage struct {
	// Counter names what is counted, such as a message or a whole thread. The
	// figures are then its totals so far, and only their growth is reported, so
	// they may be told any number of times. With no Counter they are simply added.
	Counter string
	v1.Usage
}

// Memo is what a client keeps from one line of a transcript to the next.
type Memo struct {
	Model string `json:"model,omitempty"`
	// Unattended is as that of an Event.
	Unattended bool `json:"unattended,omitempty"`
	// Thread is the id of the session or the subagent whose transcript it is.
	Thread string `json:"thread,omitempty"`
}

// Verdict is what the hook has to tell a client.
type Verdict struct {
	// Stop is why the run may not go on, or "". It is only given at one of the client's gates.
	// The reply then refuses the call or the prompt and, where the client can, ends the turn.
	Stop string
	// Warning is for the person, and blocks nothing. It is only given at a SessionStart or a Prompt, and never with Stop.
	Warning string
	// Context is text for the model, and Notice tells the person of it. They are only given where the
	// event TakesContext, and never with Stop. At a TurnEnd, the reply has the turn go on with that text.
	Context, Notice string
	// Answer, unless nil, answers the event's Dialog. It is only given by a hook with HoldArg, and with nothing else.
	Answer *Answer
}

// Reply is what the hook prints.
func (c Client) Reply(e Event, v Verdict) []byte {
	if c.reply == nil {
		return nil
	}
	reply := c.reply(e, v)
	if reply == nil {
		return nil
	}
	return append(text.MustJSON(reply), '\n')
}
