package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Result is a report's receipt, or why it is refused for good.
type Result struct {
	Receipt
	Refusal error
}

// Report stores one report, as ReportAll does.
func (s *Service) Report(ctx context.Context, by access.Principal, r Report) (Receipt, error) {
	results, err := s.ReportAll(ctx, by, []Report{r})
	if err != nil {
		return Receipt{}, err
	}
	return results[0].Receipt, results[0].Refusal
}

// ReportAll is the one way in for what agents say. It reads, decides, and
// stores the reports for one run in one atomic write, or as few as hold them.
// A report with a receipt is durable. It fails as a whole only for what may
// pass, so a sender can always either drop a report or send them all again.
func (s *Service) ReportAll(ctx context.Context, by access.Principal, reports []Report) ([]Result, error) {
	results, arrived := make([]Result, len(reports)), s.now()
	var batches [][]pending
	for i, r := range reports {
		r.onPerchClock(arrived)
		results[i].Refusal = r.prepare()
		if results[i].Refusal == nil {
			batches = addToBatch(batches, pending{Report: &r, result: &results[i]})
		}
	}
	if err := s.estimate(ctx, by.Workspace, batches, arrived); err != nil {
		return nil, err
	}
	for _, batch := range batches {
		if err := s.storeBatch(ctx, by, batch); err != nil {
			return nil, fmt.Errorf("store %s report: %w", batch[0].Kind, err)
		}
	}
	s.addKnownFixes(ctx, by.Workspace, batches)
	return results, nil
}

// pending is a report on its way in, and the place for its result.
type pending struct {
	*Report
	result *Result
}

// addToBatch puts a report with the earlier ones of its target, unless that
// could take it past another report for the same run or with the same key.
func addToBatch(batches [][]pending, p pending) [][]pending {
	for i, batch := range slices.Backward(batches) {
		other := batch[0].Target
		if other == p.Target {
			batches[i] = append(batch, p)
			return batches
		}
		sameKey := p.IdempotencyKey != "" && slices.ContainsFunc(batch, func(q pending) bool { return q.IdempotencyKey == p.IdempotencyKey })
		if sameKey || other.RunID == "" || p.RunID == "" || other.RunID == p.RunID {
			break
		}
	}
	return append(batches, []pending{p})
}

// storeBatch stores reports that have one target.
func (s *Service) storeBatch(ctx context.Context, by access.Principal, batch []pending) error {
	release, err := s.writers.Take(ctx, batch[0].bare())
	if err != nil {
		return err
	}
	defer release()
	for len(batch) > 0 {
		var taken int
		err := table.Retry(ctx, func() (err error) {
			taken, err = s.storeSome(ctx, by, batch[:min(len(batch), table.MaxOps)])
			return err
		})
		if refusal, ok := fault.As(err); ok && refusal.Kind != fault.KindUnavailable && refusal.Kind != fault.KindTooMany {
			*batch[0].result, taken = Result{Refusal: err}, 1
		} else if err != nil {
			return err
		}
		batch = batch[taken:]
	}
	return nil
}

// storeSome stores as many of the first reports as belong to one run and fit in one write.
func (s *Service) storeSome(ctx context.Context, by access.Principal, batch []pending) (taken int, err error) {
	first := batch[0].Report
	var keys []string
	for _, p := range batch {
		if p.IdempotencyKey != "" && !slices.Contains(keys, p.IdempotencyKey) {
			keys = append(keys, p.IdempotencyKey)
		}
	}
	found, admitted := s.locateAdmitted(by.Workspace, first)
	if !admitted || len(keys) > 0 {
		found, err = s.locateOrRegister(ctx, by, first, keys)
		if err != nil {
			return 0, err
		}
	}
	if err := found.admit(by, first); err != nil {
		return 0, err
	}
	if found.agent.mayOutrank(batch) {
		found.agent, err = s.editProfile(ctx, by, found.agent.ref(), func(*Agent) {})
		if err != nil {
			return 0, err
		}
		return 0, table.ErrConflict // what was read of the profile is stale
	}
	if err := s.unstage(ctx, &found, first); err != nil {
		return 0, err
	}

	e, applied := s.edit(found.agent, found.run), false
	e.ops = found.guards
	for ; taken < len(batch) && e.hasRoom(); taken++ {
		p := batch[taken]
		if stored := found.marks[p.IdempotencyKey]; stored.Exists() {
			*p.result, err = s.repeat(ctx, by, p.Report, stored, e)
			if err != nil {
				return 0, err
			}
			continue
		}
		if taken > 0 && !found.named && (!applied || !e.run.takes(p.Report, e.now)) {
			break // its run is to be chosen afresh
		}
		if taken > 0 && len(e.run.deliveredBy(p.Report)) > 0 {
			break // a write has room for the deliveries of its first report only
		}
		messages, err := s.deliverMessages(ctx, e, p.Report)
		if err != nil {
			return 0, err
		}
		if p.Enforced && !e.run.Enforced && p.RunID != "" {
			e.hold(found)
		}
		p.route.tracked = found.tracked
		*p.result, applied = Result{Receipt: e.apply(by, p.Report)}, true
		p.result.Messages = messages
		if p.IdempotencyKey != "" {
			found.marks[p.IdempotencyKey] = e.addMark(found.marks[p.IdempotencyKey].Key, markOf(p.Report, p.result.Receipt))
		}
	}
	if !applied {
		return taken, nil
	}
	return taken, s.commit(ctx, found, e)
}

// locateOrRegister is locate for a report that may be its agent's first.
func (s *Service) locateOrRegister(ctx context.Context, by access.Principal, r *Report, idempotencyKeys []string) (located, error) {
	found, err := s.locate(ctx, by, r, idempotencyKeys)
	if !errors.Is(err, errUnregistered) {
		return found, err
	}
	if _, _, err := s.register(ctx, by, r.AgentName, func(*Agent) {}); err != nil {
		return located{}, err
	}
	return s.locate(ctx, by, r, idempotencyKeys)
}

// admit refuses a report for a run that is not its sender's to speak for.
func (l located) admit(by access.Principal, r *Report) error {
	switch {
	case r.author == "" && !l.run.takesReportsFrom(by):
		return l.run.errOthersRun()
	case r.author != "" && !l.run.item.Exists() && !by.Can(access.Report):
		return errNoRun
	case r.author != "" && !l.run.takesStatusFrom(by):
		return l.run.errNotYours()
	}
	return nil
}

// hasRoom reports whether the write can take the largest report, and then be finished.
func (e *edit) hasRoom() bool {
	const opsToSpare = 20
	for _, op := range e.ops[e.measured:] {
		e.bytes += op.Item.Size()
	}
	e.measured = len(e.ops)
	return len(e.ops)+len(e.spent)/spentPerChange+opsToSpare <= table.MaxOps && e.bytes+3*table.MaxItemBytes <= table.MaxWriteBytes
}
