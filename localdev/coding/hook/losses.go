package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"perch/shared/base/text"
)

const (
	// keepLosses is how long a loss is shown.
	keepLosses = 7 * 24 * time.Hour
	// Past maxLossLog bytes, the log of losses is summed into one line.
	maxLossLog = 256 << 10
)

// losses count the events that never became history, or not whole.
type losses struct {
	Unreadable int `json:"unreadable,omitempty"`
	Dropped    int `json:"dropped,omitempty"`
	Refused    int `json:"refused,omitempty"`
	// Exceeded counts those that took a hook too long, or were too large.
	Exceeded int `json:"exceeded,omitempty"`
	// Last is the reason for the latest, and At its time.
	Last string    `json:"last"`
	At   time.Time `json:"at"`
}

func (s *Store) lossesPath() string { return filepath.Join(s.dir, "losses") }

// lose appends to the log of losses. It takes no lock, as not getting that is one way to lose an event.
func (s *Store) lose(l losses, reason string) error {
	l.Last, l.At = text.FirstBytes(reason, 500), s.now()
	size, err := appendFile(s.lossesPath(), text.MustJSON(l))
	if err != nil || size < maxLossLog {
		return err
	}
	return save(s.lossesPath(), s.recentLosses())
}

// recentLosses sums the log.
func (s *Store) recentLosses() (sum losses) {
	log, _ := os.ReadFile(s.lossesPath()) // without one, nothing was lost
	for line := range bytes.Lines(log) {
		var l losses
		if json.Unmarshal(line, &l) != nil || s.now().Sub(l.At) > keepLosses {
			continue
		}
		sum.Unreadable += l.Unreadable
		sum.Dropped += l.Dropped
		sum.Refused += l.Refused
		sum.Exceeded += l.Exceeded
		sum.Last, sum.At = l.Last, l.At
	}
	return sum
}

// Unreadable counts a hook that ran but could not tell what happened.
func (s *Store) Unreadable(reason error) error { return s.lose(losses{Unreadable: 1}, reason.Error()) }

// Exceeded counts a hook that ran out of time, or whose input was too large.
func (s *Store) Exceeded(reason error) error { return s.lose(losses{Exceeded: 1}, reason.Error()) }

// countBadInput counts an error of parse.
func (s *Store) countBadInput(err error) error {
	if errors.Is(err, errTooSlow) || errors.Is(err, errTooLarge) {
		return s.Exceeded(err)
	}
	return s.Unreadable(err)
}

// Summary tells a person of events that are held up, or were lost in the last week. It is "" if there are none.
func (s *Store) Summary() string {
	var lines []string
	spools, _ := fs.Glob(os.DirFS(s.dir), "spool/*")
	for _, name := range spools {
		sp := spool{filepath.Join(s.dir, name)}
		if cause := load[string](filepath.Join(sp.dir, failureFile)); cause != "" {
			lines = append(lines, fmt.Sprintf("Hook events waiting to be sent: %d (%s)", sp.count(), cause))
		}
	}
	if l := s.recentLosses(); !l.At.IsZero() {
		lines = append(lines, fmt.Sprintf(
			"Hook events lost: %d unreadable, %d dropped from a full spool, %d refused by Perch, %d too slow or too large to read whole. The last, at %s: %s",
			l.Unreadable, l.Dropped, l.Refused, l.Exceeded, l.At.Format(time.DateTime), l.Last))
	}
	return strings.Join(lines, "\n")
}
