package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/store/table"
)

// Observation is what a run's spans have newly shown of it. Unlike an agent's
// own reports it follows from all that is known of the run, so its statuses hold
// whatever their times, and its usage may take back what was counted before.
type Observation struct {
	AgentID, RunID string
	// First begins the run, unless it exists.
	First Report
	// Start, unless zero, is when the run began. It replaces a later start, and
	// FormerStart, which is the Start that was observed before.
	Start, FormerStart time.Time
	// Reports need no Target, and must fit one write. Up to PackedCalls
	// consecutive tool calls take one item of it.
	Reports []Report
	// Claim is written with the reports. Its condition makes them count once.
	Claim table.Op
	// With is written too.
	With []table.Op
}

// ErrClaimed means that nothing was written, because an observation's Claim did not hold.
var ErrClaimed = errors.New("another write came first")

// Observe stores an observation in one atomic write, or refuses all of it.
func (s *Service) Observe(ctx context.Context, by access.Principal, o Observation) error {
	target := Target{AgentID: o.AgentID, RunID: o.RunID}
	reports := slices.Concat([]Report{o.First}, o.Reports)
	for i := range reports {
		if err := reports[i].prepareObserved(target); err != nil {
			return err
		}
	}
	release, err := s.writers.Take(ctx, target)
	if err != nil {
		return err
	}
	defer release()
	return table.Retry(ctx, func() error {
		err := s.storeObservation(ctx, by, o, reports)
		if !errors.Is(err, table.ErrConflict) {
			return err
		}
		claimed, err := s.table.Get(ctx, o.Claim.Item.Key)
		if err != nil {
			return err
		}
		if !o.Claim.Holds(claimed[0].Version) {
			return ErrClaimed
		}
		return table.ErrConflict
	})
}

// prepareObserved is prepare for a report whose usage is priced, and may be negative.
func (r *Report) prepareObserved(target Target) error {
	usage := r.Usage
	r.Target, r.Usage, r.observed = target, Usage{}, true
	err := r.prepare()
	r.Usage = usage
	return err
}

// storeObservation makes one attempt. reports begin with the observation's First.
func (s *Service) storeObservation(ctx context.Context, by access.Principal, o Observation, reports []Report) error {
	found, err := s.locate(ctx, by, &reports[0], nil)
	if err != nil {
		return err
	}
	if err := found.admit(by, &reports[0]); err != nil {
		return err
	}
	if found.run.item.Exists() {
		reports = reports[1:]
	}
	e := s.edit(found.agent, found.run)
	e.ops, e.observes = slices.Concat(found.guards, o.With, []table.Op{o.Claim}), true
	if found.run.item.Exists() {
		e.run.moveStart(o.Start, o.FormerStart)
	}
	for i := range reports {
		e.apply(by, &reports[i])
	}
	return s.table.Write(ctx, e.finish()...)
}

func (r *Run) moveStart(start, former time.Time) {
	if start.IsZero() || start.Equal(r.StartedAt) || (start.After(r.StartedAt) && !former.Equal(r.StartedAt)) {
		return
	}
	r.Internal.FirstStart, r.StartedAt = r.firstStart(), start.UTC()
}

// Reported tells, for each of some idempotency keys of an agent, whether a report with it was stored.
func (s *Service) Reported(ctx context.Context, workspace, agentID string, idempotencyKeys []string) ([]bool, error) {
	keys := make([]table.Key, len(idempotencyKeys))
	for i, key := range idempotencyKeys {
		keys[i] = ref{workspace, agentID}.markKey(key)
	}
	marks, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read idempotency keys: %w", err)
	}
	reported := make([]bool, len(marks))
	for i, mark := range marks {
		reported[i] = mark.Exists()
	}
	return reported, nil
}
