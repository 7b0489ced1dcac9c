package fleet

import (
	"context"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/table"
)

// An agent's outboxes are drained one at a time, as each rewrites its summary. So
// that many short runs cause no backlog, a success takes others along in its write.

// maxAlongChanges is the longest outbox that is taken along.
const maxAlongChanges = 8

// along is the whole outboxes of some runs, which end in success and have no effects.
type along struct {
	changes []Change
	deletes []table.Op
}

// opsOf is the most that the fleet writes for a run's changes, apart from its agent's summary.
func opsOf(changes []Change) int {
	const filing = 4
	ops := filing + len(changes)
	for _, c := range changes {
		ops += len(c.Spent)
		if c.Fingerprint != "" {
			ops += errorgroup.OpsPerError
		}
	}
	return ops
}

// takeAlong returns what fits one write beside a run's own changes.
func (b *outbox) takeAlong(ctx context.Context, state *agentState, own []Change) (taken along) {
	room := maxBatch - opsOf(own)
	for _, runID := range state.finished {
		if runID == own[0].RunID {
			continue
		}
		var next along
		// What fails here is reported by the run's own visit.
		err := fault.Catch(func() (err error) {
			next, err = b.readSuccess(ctx, state.agent.ref().runPK(runID))
			return err
		})
		room -= opsOf(next.changes)
		if err != nil || room < 0 || len(next.changes) == 0 {
			break
		}
		taken.changes, taken.deletes = append(taken.changes, next.changes...), append(taken.deletes, next.deletes...)
	}
	return taken
}

// readSuccess returns an outbox, or nothing if it cannot be taken along.
func (b *outbox) readSuccess(ctx context.Context, pk string) (found along, err error) {
	const limit = maxAlongChanges + 1
	items, err := table.Collect(table.All(ctx, b.table, table.Query{PK: pk, Prefix: outboxPrefix, Limit: limit}), limit)
	if err != nil || len(items) == 0 || len(items) == limit {
		return along{}, err
	}
	for _, item := range items {
		c, err := b.readChange(ctx, item)
		if err != nil {
			return along{}, err
		}
		found.changes, found.deletes = append(found.changes, c), append(found.deletes, table.Delete(item))
	}
	if !found.changes[len(items)-1].succeeded() {
		return along{}, nil
	}
	effects, err := b.effectsOf(ctx, found.changes)
	if err != nil || len(effects) > 0 {
		return along{}, err
	}
	return found, nil
}

// effectsOf asks the observer about some changes of one run.
func (b *outbox) effectsOf(ctx context.Context, changes []Change) ([]table.Op, error) {
	news := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Kind == ChangeFiled })
	if len(news) == 0 {
		return nil, nil
	}
	return b.observer.Effects(ctx, news)
}
