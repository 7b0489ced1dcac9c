package hook

import (
	"context"
	"io"
	"time"

	"perch/localdev/coding"
)

const (
	holdEvery = 25 * time.Millisecond
	// dialogWait is how long a client has to show its question.
	dialogWait = 200 * time.Millisecond
)

// Hold takes a request for permission from a client that lets a hook answer
// while it asks its person. It stays for as long as the question is shown, and
// refuses the call if the sender hears of a stop. It records nothing, as Handle
// gets the same event. Where the client waits for the hook before it asks, it leaves at once.
func (s *Store) Hold(ctx context.Context, in Invocation, input io.Reader, reply io.Writer) {
	client, e, _ := parse(in, input, s.waits.input) // Handle counts bad input
	asking := session{ID: e.Session, Instance: e.Instance}
	shown := func() bool {
		return e.Instance.Runs() && (client.EndsHold() || asking.readStatus(client).Kind == coding.Permission)
	}
	for began := time.Now(); !shown(); {
		if e.Instance.StatusFile == "" || e.Unattended || time.Since(began) > dialogWait || !sleep(ctx, holdEvery) {
			return
		}
	}
	ctx, cancel := context.WithTimeout(ctx, maxFollow)
	defer cancel()
	// A status that is being written reads as none, so one such reading ends nothing.
	for misses := 0; misses < 2 && sleep(ctx, holdEvery); {
		if !shown() {
			misses++
			continue
		}
		misses = 0
		current := load[session](s.sessionPath(e.Session))
		if current.Stop != "" {
			_, _ = reply.Write(client.Reply(e, coding.Verdict{Stop: current.refusal(e.Kind)})) // a client that has gone needs none
			return
		}
	}
}
