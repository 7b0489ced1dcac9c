package hook

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Few clients tell a connector which session a call comes from, and what they
// tell may be stale. So the hook notes each MCP call that is about to be made,
// and the connector takes the note that matches the call it gets.

// noteLasts allows for a person who takes long over a permission prompt.
const noteLasts = time.Hour

// maxNotes is for all of a user's sessions together.
const maxNotes = 256

type note struct {
	Session string    `json:"session"`
	CallID  string    `json:"call_id"`
	Tool    string    `json:"tool"`
	Hash    string    `json:"hash"`
	Run     Run       `json:"run"`
	At      time.Time `json:"at"`
	Taken   bool      `json:"taken"`
}

// Call is a tool call that a connector has received.
type Call struct {
	Tool      string
	Arguments json.RawMessage
	// ToolUseID is the client's id for the call, if it sent one.
	ToolUseID string
	// SessionID is the one that the client gave the connector, if any. Dir is the connector's project.
	SessionID, Dir string
}

// Run is where a session's reports go. Agent is a name.
type Run struct {
	Agent        string `json:"agent"`
	RunID        string `json:"run_id"`
	ParentSpanID string `json:"parent_span_id"`
	// ShowsMessages says that the session's hooks give its model the run's messages.
	ShowsMessages bool `json:"shows_messages,omitempty"`
}

func (s *Store) notesPath() string { return filepath.Join(s.dir, "calls") }

// noteFile is the notes as one step changes them. They are read only if it does.
type noteFile struct {
	path   string
	notes  []note
	loaded bool
}

func (f *noteFile) load() {
	if !f.loaded {
		f.notes, f.loaded = load[[]note](f.path), true
	}
}

// add notes the start of an MCP call.
func (f *noteFile) add(of *session, c openCall, hash string, now time.Time) {
	f.load()
	run := Run{Agent: of.Agent, RunID: of.RunID, ParentSpanID: c.Subagent, ShowsMessages: of.ShowsMessages}
	f.notes = append(f.notes, note{Session: of.ID, CallID: c.ID, Tool: c.Tool, Hash: hash, Run: run, At: now})
}

// remove drops the note of a call that has ended, and reports whether a connector took it.
func (f *noteFile) remove(sessionID string, c openCall) (taken bool) {
	f.load()
	hash := cmp.Or(c.Hash, inputHash(sessionID, nil))
	fits := func(n note) bool {
		return n.Session == sessionID && n.Tool == c.Tool && n.CallID == c.ID && (c.ID != "" || n.Hash == hash)
	}
	// Of equal calls with no id, one that was never made may have left its note.
	i := slices.IndexFunc(f.notes, func(n note) bool { return fits(n) && n.Taken })
	taken = i >= 0
	if !taken {
		i = slices.IndexFunc(f.notes, fits)
	}
	if i >= 0 {
		f.notes = slices.Delete(f.notes, i, i+1)
	}
	return taken
}

// save needs the lock.
func (f *noteFile) save(now time.Time) error {
	if !f.loaded {
		return nil
	}
	notes := slices.DeleteFunc(f.notes, func(n note) bool { return !n.Taken && now.Sub(n.At) > noteLasts })
	return save(f.path, notes[max(0, len(notes)-maxNotes):])
}

// Join returns the run of the session that made a call, if hooks watch that
// session. The hook then leaves the call for the connector to record.
func (s *Store) Join(c Call) (run Run, ok bool) {
	if s.match(load[[]note](s.notesPath()), c) >= 0 {
		// The run is right even if the note cannot be marked.
		_ = s.locked(func() error {
			notes := load[[]note](s.notesPath())
			i := s.match(notes, c)
			if i < 0 {
				return nil
			}
			run, ok = notes[i].Run, true
			notes[i].Taken = true
			return save(s.notesPath(), notes)
		})
	}
	if ok || c.SessionID == "" {
		return run, ok
	}
	found := load[session](s.sessionPath(c.SessionID))
	if found.Ended {
		found = s.successor(found, c.Dir)
	}
	return Run{Agent: found.Agent, RunID: found.RunID, ShowsMessages: found.ShowsMessages}, found.ID != ""
}

// match finds the call's note by its id, else the newest with its tool and arguments: older ones were refused.
func (s *Store) match(notes []note, c Call) int {
	if i := slices.IndexFunc(notes, func(n note) bool { return c.ToolUseID != "" && n.CallID == c.ToolUseID }); i >= 0 {
		return i
	}
	best := -1
	for i, n := range notes {
		fits := !n.Taken && s.now().Sub(n.At) <= noteLasts && strings.HasSuffix(plainName(n.Tool), plainName(c.Tool)) && n.Hash == inputHash(n.Session, c.Arguments)
		if fits && (best < 0 || notes[best].Session != c.SessionID || n.Session == c.SessionID) {
			best = i
		}
	}
	return best
}

// plainName is a tool's name without the marks that a client may have changed.
func plainName(tool string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, tool)
}

// successor is the one live session in the same project that was heard after this one ended, or the zero session.
func (s *Store) successor(ended session, dir string) session {
	var live []session
	s.eachSession(func(path string, heard time.Time) {
		if heard.Before(ended.Heard.Add(-2 * time.Second)) { // file times can be that coarse
			return
		}
		if other := load[session](path); other.ID != "" && !other.Ended && !other.Heard.Before(ended.Heard) && other.Project == cmp.Or(ended.Project, dir) {
			live = append(live, other)
		}
	})
	if len(live) != 1 {
		return session{}
	}
	return live[0]
}
