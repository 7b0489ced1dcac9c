package delivery

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/base/deadline"
	"perch/shared/store/table"
)

const (
	// sendWait is how long a receiver has to answer. A lease outlasts it, so
	// nobody else sends while its holder still might.
	sendWait, leaseFor = 10 * time.Second, 20 * time.Second
	// recordWait is how long there is to store the outcome of an attempt.
	recordWait = 5 * time.Second
	// groupGap is the least time between two messages that people read.
	groupGap = 10 * time.Second
	maxGroup = 1000
	// The last groupReserve places of a group are for agents with fewer than
	// fewEach alerts in it, as far as lookAhead deliveries down the queue.
	groupReserve, fewEach, lookAhead = 100, 10, 20_000
	// heldRecheck is how often a queue that its rule holds back is looked at,
	// in case the edit that released it failed to wake it.
	heldRecheck = time.Hour

	firstBackoff, longestBackoff = 2 * time.Second, 10 * time.Minute
	// A delivery fails after failAfter, but gets leastAttempts even if
	// Perch itself was off for all that time.
	failAfter, leastAttempts = 24 * time.Hour, 8
	maxAttemptsKept          = 300

	// finishChunk is how many deliveries one write can move.
	finishChunk = 45

	unanswered = "no answer yet, or Perch stopped before it could record one"
)

// queueState is stored while a queue is sending or waiting. It then carries the
// queue's due time, and without it each pending delivery carries its own.
type queueState struct {
	// Next is when a worker may next act, which is the end of any lease.
	Next  time.Time `json:"next"`
	Lease string    `json:"lease,omitempty"`
	// Held means that the rule was holding back all that is queued. A worker may
	// then act before Next.
	Held bool `json:"held,omitempty"`
	// Members are the ids in the message being tried, and Attempts the tries.
	Members  []string  `json:"members,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`
	// The first Finishing of the members have reached Outcome, and have yet to be
	// moved out of the queue: a large group takes several writes.
	Finishing int   `json:"settling,omitempty"`
	Outcome   State `json:"outcome,omitempty"`
}

// attemptsFor leaves out the attempts made before d joined a group.
func (st queueState) attemptsFor(d Delivery) []Attempt {
	attempts := st.Attempts
	for len(attempts) > 1 && attempts[0].At.Before(d.QueuedAt) {
		attempts = attempts[1:]
	}
	return attempts
}

func (st queueState) put(it table.Item) table.Op {
	it.Due = table.Due{Queue: Queue, At: st.Next}
	return table.Put(it.With(st))
}

// advance takes a queue one step on. It returns when this worker should take
// the next, which is zero if nothing is left or another worker has the queue.
// due are the items that made the job visit the queue.
func (s *Service) advance(ctx context.Context, sq sendQueue, due []table.Key) (next time.Time, err error) {
	findRule, items, err := s.readRules(ctx, sq.workspace, sq.key(), gateKey(sq.workspace, sq.ruleID))
	if err != nil {
		return next, err
	}
	r, exists := findRule(sq.ruleID)
	if !exists {
		return s.purge(ctx, sq)
	}
	item, now := items[0], s.now().UTC()
	st, stErr := table.Decode[queueState](item)
	gate, gateErr := table.Decode[time.Time](items[1])
	switch {
	case stErr != nil || gateErr != nil:
		return next, errors.Join(stErr, gateErr)
	case st.Finishing > 0:
		return now, s.finish(ctx, sq, r, item, st)
	case st.Held: // a recovery may have been queued since, or the rule released
	case st.Lease == "" && st.Next.Sub(now) > nearby:
		return next, s.park(ctx, item, due)
	case st.Next.After(now):
		return next, nil
	}

	size := 1
	if r.Kind.ForPeople && !gate.After(now) {
		size = maxGroup
	}
	batch, held, err := s.front(ctx, sq, size, r.holdsBack(now))
	if err != nil {
		return next, err
	}
	if len(batch) == 0 && held {
		return s.hold(ctx, r, item, st, due)
	}
	st.Held = false
	switch {
	case len(batch) == 0 && !item.Exists():
		return next, nil
	case len(batch) == 0:
		return next, s.table.Write(ctx, table.Delete(item))
	case gate.After(now):
		st.Next, st.Lease = gate, ""
		return gate, s.table.Write(ctx, st.put(item))
	}
	if withheld, err := s.withholdOrphans(ctx, sq, r, item, st, batch); withheld || err != nil {
		return now, err
	}
	if deadline.Within(ctx, sendWait+time.Second) {
		return next, nil // the next run of the job has time for it
	}
	return s.attempt(ctx, sq, r, item, st, batch)
}

// front returns up to n deliveries that may go next, in order. With holdBack,
// those are only the recoveries that are behind nothing of their own thread,
// and held says whether any other was passed over.
func (s *Service) front(ctx context.Context, sq sendQueue, n int, holdBack bool) (batch []Delivery, held bool, err error) {
	q := sq.pending(n)
	if holdBack {
		q.Limit = maxGroup
	}
	heldThreads, byAgent, looked := map[string]bool{}, map[string]int{}, 0
	for it, err := range table.All(ctx, s.table, q) {
		if err != nil {
			return nil, false, err
		}
		d, err := table.Decode[Delivery](it)
		if err != nil {
			return nil, false, err
		}
		switch {
		case holdBack && (len(d.Firings) == 0 || heldThreads[d.Thread]):
			heldThreads[d.Thread] = true
		case len(batch) < maxGroup-groupReserve || byAgent[d.Alert.AgentID] < fewEach:
			batch = append(batch, d)
			byAgent[d.Alert.AgentID]++
		}
		looked++
		if len(batch) == n || looked == lookAhead {
			break
		}
	}
	return batch, len(heldThreads) > 0, nil
}

// hold puts a queue aside until its rule's mute ends, or an edit releases it.
func (s *Service) hold(ctx context.Context, r Rule, item table.Item, st queueState, due []table.Key) (next time.Time, err error) {
	now := s.now().UTC()
	until := now.Add(heldRecheck)
	if !r.Disabled && r.MutedUntil.Before(until) {
		until = r.MutedUntil
	}
	if st.Held && st.Next.After(now) && !st.Next.After(until) {
		return next, s.park(ctx, item, due)
	}
	st.Held, st.Next, st.Lease = true, until, ""
	return now, s.table.Write(ctx, st.put(item))
}

// withholdOrphans fails a recovery whose firings have all failed, since it
// would arrive before them. Sending one of those again brings it along.
func (s *Service) withholdOrphans(ctx context.Context, sq sendQueue, r Rule, item table.Item, st queueState, batch []Delivery) (bool, error) {
	var keys []table.Key
	for _, d := range batch {
		for _, id := range d.Firings {
			keys = append(keys, finishedKey(sq.workspace, sq.ruleID, id))
		}
	}
	if len(keys) == 0 {
		return false, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return false, err
	}
	firings, err := table.DecodeAll[Delivery](items)
	if err != nil {
		return false, err
	}
	var ops []table.Op
	orphans := 0
	for _, d := range batch {
		own := firings[:len(d.Firings)]
		firings = firings[len(own):]
		if len(own) > 0 && orphans < finishChunk && !slices.ContainsFunc(own, func(f Delivery) bool { return f.State != Failed }) {
			orphans++
			ops = append(ops, s.conclude(sq, d, Failed, []Attempt{{At: s.now().UTC(), Error: "not sent, because the alert that it ends failed"}})...)
		}
	}
	if len(ops) == 0 {
		return false, nil
	}
	if err := s.table.Write(ctx, append(ops, st.put(item))...); err != nil {
		return true, err
	}
	s.countOutcome(sq.workspace, r, Failed, orphans)
	return true, nil
}

// attempt leases the queue, sends the batch as one message and records what came of it.
func (s *Service) attempt(ctx context.Context, sq sendQueue, r Rule, item table.Item, st queueState, batch []Delivery) (next time.Time, err error) {
	sending, cancel := context.WithTimeout(ctx, sendWait)
	defer cancel()
	now, lease := s.now().UTC(), rand.Text()
	st.Next, st.Lease, st.Members = now.Add(leaseFor), lease, nil
	st.Attempts = append(st.Attempts[max(0, len(st.Attempts)-maxAttemptsKept):], Attempt{now, unanswered})
	alerts := make([]channel.Alert, len(batch))
	for i, d := range batch {
		alerts[i], st.Members = d.Alert, append(st.Members, d.Alert.ID)
	}
	ops := []table.Op{st.put(item)}
	if !item.Exists() {
		// A queue is also absent once another worker has sent this batch and left.
		for _, id := range st.Members[:min(len(batch), table.MaxOps-1)] {
			ops = append(ops, table.Present(sq.pendingKey(id)))
		}
	}
	if err := s.table.Write(ctx, ops...); err != nil {
		return next, err
	}

	failure := s.send(sending, r, alerts...)
	if failure != nil {
		s.tally.add(sq.workspace, Totals{r.Kind.Name: {FailedAttempts: 1}})
	}

	// An outcome that is not stored means a duplicate, so neither the job's end
	// nor a passing fault of the table stops this.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), recordWait)
	defer cancel()
	record := func() error {
		st, item, err := table.Load[queueState](ctx, s.table, sq.key())
		if err != nil || st.Lease != lease {
			return err
		}
		var more []table.Op
		if gate := st.judge(r, batch, failure, s.now().UTC()); !gate.IsZero() {
			more = append(more, table.Overwrite(table.Item{Key: gateKey(sq.workspace, r.ID)}.With(gate)))
		}
		next = st.Next
		if st.Finishing == 0 {
			return s.table.Write(ctx, append(more, st.put(item))...)
		}
		return s.finish(ctx, sq, r, item, st, more...)
	}
	for range 3 {
		if err = table.Retry(ctx, record); err == nil {
			break
		}
	}
	return next, err
}

// judge ends the lease with the outcome of its attempt. It returns a time if
// the rule must send nothing at all until then.
func (st *queueState) judge(r Rule, batch []Delivery, failure *channel.Failure, now time.Time) (gate time.Time) {
	st.Lease, st.Next = "", now
	last := &st.Attempts[len(st.Attempts)-1]
	if failure == nil {
		last.Error, st.Outcome, st.Finishing = "", Sent, len(batch)
		if r.Kind.ForPeople {
			gate = now.Add(groupGap)
		}
		return gate
	}
	last.Error, st.Outcome = failure.Reason, Failed
	for _, d := range batch {
		if !failure.Permanent && (now.Sub(d.QueuedAt) < failAfter || len(st.attemptsFor(d)) < leastAttempts) {
			break
		}
		st.Finishing++
	}
	if st.Finishing < len(batch) {
		st.Next = now.Add(backoff(len(st.Attempts), failure.RetryAfter))
	}
	if failure.RetryAfter > 0 {
		gate = now.Add(failure.RetryAfter)
	}
	return gate
}

// backoff is the pause after a number of failed attempts. A pause that the
// receiver asks for is taken as it is, until it has plainly not helped.
func backoff(attempts int, asked time.Duration) time.Duration {
	if asked > 0 && attempts < leastAttempts {
		return asked
	}
	most := min(firstBackoff<<min(attempts-1, 16), longestBackoff)
	return max(asked, most-mathrand.N(most/2))
}

// finish moves members that have reached their outcome out of the queue.
func (s *Service) finish(ctx context.Context, sq sendQueue, r Rule, item table.Item, st queueState, ops ...table.Op) error {
	n := min(st.Finishing, finishChunk)
	keys := make([]table.Key, n)
	for i := range keys {
		keys[i] = sq.pendingKey(st.Members[i])
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return err
	}
	members, err := table.DecodeAll[Delivery](slices.DeleteFunc(items, func(it table.Item) bool { return !it.Exists() }))
	if err != nil {
		return err
	}
	for _, d := range members {
		ops = append(ops, s.conclude(sq, d, st.Outcome, st.attemptsFor(d))...)
	}
	rest := st
	rest.Members, rest.Finishing = st.Members[n:], st.Finishing-n
	if len(rest.Members) == 0 {
		rest = queueState{Next: st.Next}
	}
	// What is behind may have been parked, and then only the queue's due time finds it.
	queued, err := table.Collect(table.All(ctx, s.table, sq.pending(n+1)), n+1)
	if err != nil {
		return err
	}
	if len(queued) > len(members) {
		ops = append(ops, rest.put(item))
	} else {
		ops = append(ops, table.Delete(item))
	}
	if err := s.table.Write(ctx, ops...); err != nil {
		return err
	}
	s.countOutcome(sq.workspace, r, st.Outcome, len(members))
	for _, d := range members {
		if st.Outcome == Failed {
			// template.yaml has an alarm that counts this message.
			s.log.ErrorContext(ctx, "alert delivery given up", "workspace", sq.workspace, "rule_id", sq.ruleID, "delivery_id", d.Alert.ID, "err", st.Attempts[len(st.Attempts)-1].Error)
		}
	}
	return nil
}

// park takes deliveries out of the due index while their queue has long to wait,
// so that a receiver which is down does not make every run of the job read its backlog.
func (s *Service) park(ctx context.Context, queueItem table.Item, due []table.Key) error {
	due = slices.DeleteFunc(slices.Clone(due), func(key table.Key) bool { return !strings.HasPrefix(key.SK, pendingPrefix) })
	for keys := range slices.Chunk(due, finishChunk) {
		items, err := s.table.Get(ctx, keys...)
		if err != nil {
			return err
		}
		ops := []table.Op{table.Unchanged(queueItem)}
		for _, it := range items {
			if it.Due.Queue != "" {
				it.Due = table.Due{}
				ops = append(ops, table.Put(it))
			}
		}
		if len(ops) > 1 {
			if err := s.table.Write(ctx, ops...); err != nil {
				return err
			}
		}
	}
	return nil
}
