package fleet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"time"

	"perch/shared/fleet/errorgroup"
	"perch/shared/fleet/vocab"
)

const (
	sameTimes    = 5 // of one step make a loop
	cycleTimes   = 4 // of a cycle of steps make a loop
	longestCycle = 4
	stepBytes    = 4

	// Successful calls this far apart are polling, not looping.
	pollGap = 20 * time.Second
	// A status this long after the last step shows that the run has moved on.
	movedOn = time.Minute
)

// loop is a run's latest steps: tool calls and errors, each as a checksum.
type loop struct {
	Steps []byte `json:"steps,omitempty"`
	// Last is the Unix second of the newest step.
	Last int64 `json:"last,omitempty"`
	// Format2 is unset while the steps have the fingerprints of format 1.
	Format2 bool `json:"f2,omitempty"`
}

func (l *loop) observe(e Event) {
	gap := e.At.Sub(time.Unix(l.Last, 0))
	// A loop that began before the upgrade must not seem to end because of it.
	fingerprint := errorgroup.Format1Fingerprint
	format2 := l.Format2 || !l.repeating()
	if format2 {
		fingerprint = errorgroup.Fingerprint
	}
	var step string
	switch call := e.Call; {
	case e.Kind == KindStatus && e.State.Health() == Failed:
		step = fingerprint(e.Message)
	case e.Kind == KindStatus:
		// "Retrying" between two failures breaks no loop.
		if e.State.Health() != Working || gap >= movedOn {
			*l = loop{}
		}
		return
	case e.Kind == KindError && e.Severity != SeverityWarning:
		step = fingerprint(e.Message)
	case e.Kind != KindToolCall || (call.InputHash == "" && valueOf(call.Input) == ""):
		return
	case vocab.IsOwnTool(call.Name): // agents are told to call these over and over
		return
	default:
		outcome := valueOf(call.Output)
		if call.Status.Failed() {
			outcome = fingerprint(outcome)
		} else if gap >= pollGap {
			*l = loop{}
		}
		step = call.Name + "\x00" + cmp.Or(call.InputHash, valueOf(call.Input)) + "\x00" + string(call.Status) + outcome
	}
	kept := l.Steps[max(0, len(l.Steps)-(longestCycle*cycleTimes-1)*stepBytes):]
	l.Steps = binary.BigEndian.AppendUint32(bytes.Clone(kept), crc32.ChecksumIEEE([]byte(step)))
	l.Last, l.Format2 = e.At.Unix(), format2
}

// repeating reports whether the latest steps go round in a circle.
func (l loop) repeating() bool {
	for length := 1; length <= longestCycle; length++ {
		times := cycleTimes
		if length == 1 {
			times = sameTimes
		}
		period := length * stepBytes
		if start := len(l.Steps) - times*period; start >= 0 && bytes.Equal(l.Steps[start+period:], l.Steps[start:len(l.Steps)-period]) {
			return true
		}
	}
	return false
}
