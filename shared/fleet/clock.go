package fleet

import "time"

// sameClockWithin is how far two requests' delays may differ for them to be
// taken as timed by one clock.
const sameClockWithin = 3 * time.Second

// longestTransit is the longest that a request can take to arrive.
const longestTransit = 30 * time.Second

// onPerchClock moves a report's times from its sender's clock to Perch's, by
// the difference between the two when the request arrived.
func (r *Report) onPerchClock(arrived time.Time) {
	r.arrived = arrived
	if r.SentAt.IsZero() {
		return
	}
	if !r.At.IsZero() {
		r.sendersAt = r.At.UTC().Truncate(time.Microsecond)
		r.At = arrived.Add(r.At.Sub(r.SentAt))
	}
	if !r.FinishBy.IsZero() {
		r.FinishBy = arrived.Add(r.FinishBy.Sub(r.SentAt))
	}
}

// arrival is the present for this run: never before one of its events, even if
// this instance's clock is behind the last writer's.
func (e *edit) arrival() time.Time {
	run := e.run
	if newest := later(later(run.Internal.Latest, run.LastSeen), run.Internal.Newest); e.now.Before(newest) {
		return newest.Add(time.Microsecond)
	}
	return e.now
}

// clockReading is one instant by Perch's clock and by that of a run's sender.
type clockReading struct {
	At   time.Time `json:"at"`
	Sent time.Time `json:"sent"`
}

// earliest is the earliest that a report, which timeOf puts at a time, can have
// happened. That time is late by the request's transit, by any wait for its
// turn to write and, if the request is a replay, by the time since it was sent.
// An earlier reading of its sender's clock, if there is one, shows by how much.
func (r *Report) earliest(at time.Time, known clockReading) time.Time {
	at = earlier(at, r.arrived)
	if r.sendersAt.IsZero() || known.Sent.IsZero() {
		return at
	}
	byReading := known.At.Add(r.sendersAt.Sub(known.Sent))
	if r.sendersAt.After(known.Sent) && at.Sub(byReading) > longestTransit {
		return at // the sender's clock has stood still, as in a suspended machine
	}
	return earlier(at, byReading)
}

// timeOf is when a report happened.
func (e *edit) timeOf(r *Report) time.Time {
	present := e.arrival()
	if r.At.IsZero() {
		return present
	}
	at := r.At.UTC().Truncate(time.Microsecond)
	if r.sendersAt.IsZero() {
		return earlier(at, present)
	}
	at = earlier(at.Add(present.Sub(e.now)), present)

	// A shift includes the request's time on its way, which varies. So two
	// events from one clock keep the order that they have by that clock.
	latest, latestSent := e.run.Internal.Latest, e.run.Internal.LatestSent
	shift, latestShift := at.Sub(r.sendersAt), latest.Sub(latestSent)
	switch {
	case latestSent.IsZero() || (shift-latestShift).Abs() >= sameClockWithin:
		return at
	case r.sendersAt.Before(latestSent):
		return earlier(at, latest.Add(-time.Microsecond))
	case at.Before(latest):
		return latest.Add(time.Microsecond)
	}
	return at
}
