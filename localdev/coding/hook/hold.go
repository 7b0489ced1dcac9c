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
	// answerWait is how long a client has to take an answer.
	answerWait = 5 * time.Second
)

// Hold takes a request for permission, or a question, and stays for as long as
// the client shows it. It refuses the call if the sender hears of a stop. If the
// user has chosen that, it also relays the dialog to Perch, and the answer back.
// It records nothing, as Handle gets the same event. Where the client waits for
// the hook before it asks, it leaves at once.
func (s *Store) Hold(ctx context.Context, in Invocation, input io.Reader, reply io.Writer) {
	given, _ := parse(in, input, s.waits.input) // Handle counts bad input
	client, e := given.client, given.event
	ctx, cancel := context.WithTimeout(ctx, maxFollow)
	defer cancel()
	if client.Attaches() {
		s.holdAttached(ctx, in, client, e)
		return
	}

	asking := session{ID: e.Session, Instance: e.Instance}
	shown := func() bool {
		return e.Instance.Runs() && (client.EndsHold() || asking.readStatus(client).Kind == coding.Permission)
	}
	for began := time.Now(); !shown(); {
		if e.Instance.StatusFile == "" || e.Unattended || time.Since(began) > dialogWait || !sleep(ctx, holdEvery) {
			return
		}
	}
	relay := s.newRelay(in, client, e)
	defer relay.end()
	answers := relay.start(ctx, e.Dialog)

	// A status that is being written reads as none, so one such reading ends nothing.
	for misses := 0; misses < 2 && sleep(ctx, holdEvery); {
		if !shown() {
			misses++
			continue
		}
		misses = 0
		current := load[session](s.sessionPath(e.Session))
		var verdict coding.Verdict
		switch {
		case relay.callEnded(current): // and the client shows the dialog of another
			return
		case current.Stop != "":
			verdict.Stop = current.refusal(e.Kind)
		case len(answers) > 0:
			verdict.Answer = new(<-answers)
		default:
			continue
		}
		_, _ = reply.Write(client.Reply(e, verdict)) // a client that has gone needs none
		return
	}
}

// holdAttached is Hold for a client that is answered through a connection. It runs
// in a process that Handle has started, and leaves a stop to the sender's interruption.
func (s *Store) holdAttached(ctx context.Context, in Invocation, client coding.Client, e coding.Event) {
	relay := s.newRelay(in, client, e)
	defer relay.end()
	if relay == nil {
		return
	}
	e.Instance, e.Call.ID, e.Call.ParentID = relay.session.Instance, relay.call.ID, relay.call.ParentID
	attached, err := client.Attach(ctx, e)
	if err != nil {
		return // there is no dialog, or only the terminal can answer it
	}
	select {
	case answer := <-relay.start(ctx, &attached.Dialog):
		ctx, cancel := context.WithTimeout(ctx, answerWait)
		defer cancel()
		if attached.Answer(ctx, answer) == nil {
			select { // so that the connection outlasts the answer
			case <-attached.Closed:
			case <-ctx.Done():
			}
		}
	case <-attached.Closed:
	}
}
