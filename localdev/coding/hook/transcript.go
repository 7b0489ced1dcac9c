package hook

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"perch/localdev/coding"
	"perch/shared/fleet/vocab"
)

const (
	// readAtOnce is about how much of a transcript is read for one step. The sender reads the rest.
	readAtOnce = 1 << 20
	// maxLine is the longest line of a transcript that is looked at.
	maxLine = 8 << 20
)

// transcript is how far one of a session's transcripts has been read.
type transcript struct {
	Subagent string `json:"subagent,omitempty"`
	Offset   int64  `json:"offset"`
	// History is the length of the part that tells of a time before Perch watched.
	History int64       `json:"history,omitempty"`
	Memo    coding.Memo `json:"memo,omitzero"`
	Grew    time.Time   `json:"grew,omitzero"`
}

// watch adds the transcripts that an event names to the session's.
func (s *session) watch(e coding.Event) {
	for _, path := range e.SubagentTranscripts {
		s.watch(coding.Event{Transcript: path, Subagent: filepath.Base(path)})
	}
	if _, known := s.Transcripts[e.Transcript]; known || e.Transcript == "" {
		return
	}
	t := transcript{Subagent: e.Subagent, Grew: s.Heard}
	if e.Resumed {
		t.History = fileSize(e.Transcript)
	}
	put(&s.Transcripts, e.Transcript, t)
	bounded(s.Transcripts, maxOpen, func(t transcript) time.Time {
		if t.Subagent == "" {
			return t.Grew.Add(keepSessions) // these go last
		}
		return t.Grew
	})
}

// fileSize is 0 for what is missing, or is no plain file.
func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

// news is what a client's files tell that its session has not taken.
type news struct {
	readings []reading
	// status is the event of the client's status file, if it has one.
	status coding.Event
}

// reading is the next lines of one transcript.
type reading struct {
	path string
	// from is the offset at which it began, and after is the transcript at its end.
	from  int64
	after transcript
	// history has the events that only set the counters' starting points.
	history, events []coding.Event
}

// readNews needs no lock: takeNews leaves out what another process has taken meanwhile.
func (s *session) readNews(client coding.Client) news {
	n := news{status: s.readStatus(client)} // first, as what led to a status is written before it
	for _, path := range slices.Sorted(maps.Keys(s.Transcripts)) {
		r := readTranscript(client, path, s.Transcripts[path])
		if r.after.Offset != r.from {
			n.readings = append(n.readings, r)
		}
	}
	return n
}

func (s *session) readStatus(client coding.Client) coding.Event {
	if size := fileSize(s.Instance.StatusFile); size == 0 || size > maxLine {
		return coding.Event{}
	}
	data, _ := os.ReadFile(s.Instance.StatusFile) // one that has just gone tells nothing
	e := client.ReadStatus(data)
	if e.Session != s.ID {
		return coding.Event{}
	}
	return e
}

func readTranscript(client coding.Client, path string, t transcript) reading {
	r := reading{path: path, from: t.Offset, after: t}
	size := fileSize(path)
	if size == t.Offset || size == 0 {
		return r
	}
	if size < t.Offset { // it was written anew
		r.after.Offset, r.after.History = 0, size
	}
	file, err := os.Open(path)
	if err != nil {
		return r
	}
	defer file.Close()
	lines := bufio.NewReaderSize(io.NewSectionReader(file, r.after.Offset, size-r.after.Offset), 64<<10)
	for end := r.after.Offset + readAtOnce; r.after.Offset < end; {
		line, length := readLine(lines)
		if length == 0 {
			break
		}
		r.after.Offset += length
		for _, e := range client.ReadLine(line, &r.after.Memo) {
			e.Subagent = t.Subagent
			if r.after.Offset <= r.after.History {
				r.history = append(r.history, e)
			} else {
				r.events = append(r.events, e)
			}
		}
	}
	return r
}

// readLine returns the next line and its length, which is 0 until the line is whole. One past maxLine comes back empty.
func readLine(lines *bufio.Reader) (line []byte, length int64) {
	for {
		piece, err := lines.ReadSlice('\n')
		length += int64(len(piece))
		line = append(line, piece...)
		if length > maxLine {
			line = line[:0]
		}
		if err == nil {
			return line, length
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, 0
		}
	}
}

func (s *step) takeNews(n news) {
	for _, r := range n.readings {
		if current, known := s.Transcripts[r.path]; !known || current.Offset != r.from {
			continue
		}
		r.after.Grew = s.now
		s.Transcripts[r.path] = r.after
		s.Headless = s.Headless || r.after.Subagent == "" && r.after.Memo.Unattended && r.after.Offset >= r.after.History
		for _, e := range r.history {
			for _, told := range e.Usage {
				s.advance(told)
			}
		}
		for _, e := range r.events {
			s.take(e, keep(e, s.Project, Settings{RecordOutput: s.RecordOutput}))
		}
	}
	if s.tells(n.status) {
		s.take(n.status, kept{})
	}
}

// tells reports whether the event of a status file, which stays the same for long, says something new.
func (s *session) tells(status coding.Event) bool {
	if status.At.Before(s.Moved) {
		return false
	}
	return status.Kind == coding.Idle && s.busy() || status.Kind == coding.Answered && s.Waiting == vocab.WaitPermission
}
