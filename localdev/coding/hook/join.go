package hook

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"perch/localdev/coding"
)

// A connector cannot ask its client which session a call comes from: only
// Claude Code gives it a session id, and that goes stale at /clear or a resume.
// So the hook notes each MCP call that is about to be made, and the connector
// takes the note that matches the call it gets.

// noteLasts allows for a person who takes long over a permission prompt.
const noteLasts = time.Hour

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
	// SessionID is the one in the connector's environment, if any. Dir is the connector's project.
	SessionID, Dir string
}

// Run is where a session's reports go. Agent is a name.
type Run struct {
	Agent        string `json:"agent"`
	RunID        string `json:"run_id"`
	ParentSpanID string `json:"parent_span_id"`
}

func (s *Store) notesPath() string { return filepath.Join(s.dir, "calls") }

// track notes the start of an MCP call. At its end it reports whether a connector took the note. It needs the lock.
func (s *Store) track(session *session, e coding.Event, hash string, now time.Time) (taken bool, err error) {
	starts := e.Kind == coding.BeforeCall && session.Stop == ""
	if !e.Call.MCP || !starts && e.Kind != coding.AfterCall {
		return false, nil
	}
	notes := load[[]note](s.notesPath())
	if starts {
		run := Run{Agent: session.Agent, RunID: session.RunID, ParentSpanID: e.Subagent}
		notes = append(notes, note{Session: e.Session, CallID: e.Call.ID, Tool: e.Call.Tool, Hash: hash, Run: run, At: now})
	} else if i := slices.IndexFunc(notes, func(n note) bool {
		return n.Session == e.Session && n.Tool == e.Call.Tool && n.CallID == e.Call.ID && (e.Call.ID != "" || n.Hash == hash)
	}); i >= 0 {
		taken = notes[i].Taken
		notes = slices.Delete(notes, i, i+1)
	}
	notes = slices.DeleteFunc(notes, func(n note) bool { return !n.Taken && now.Sub(n.At) > noteLasts })
	return taken, save(s.notesPath(), notes[max(0, len(notes)-maxOpen):])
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
	return Run{Agent: found.Agent, RunID: found.RunID}, found.ID != ""
}

// match finds the call's note by its id, else the newest with its tool and arguments: older ones were refused.
func (s *Store) match(notes []note, c Call) int {
	if i := slices.IndexFunc(notes, func(n note) bool { return c.ToolUseID != "" && n.CallID == c.ToolUseID }); i >= 0 {
		return i
	}
	best := -1
	for i, n := range notes {
		fits := !n.Taken && s.now().Sub(n.At) <= noteLasts && strings.HasSuffix(n.Tool, c.Tool) && n.Hash == inputHash(n.Session, c.Arguments)
		if fits && (best < 0 || notes[best].Session != c.SessionID || n.Session == c.SessionID) {
			best = i
		}
	}
	return best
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
