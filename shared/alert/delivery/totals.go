package delivery

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	"perch/shared/store/table"
)

// Totals counts a workspace's deliveries, by the name of their channel.
type Totals map[string]Count

// Count is what has become of one channel's deliveries.
type Count struct {
	Sent   int64 `json:"sent,omitempty"`
	Failed int64 `json:"failed,omitempty"`
	// FailedAttempts includes those that are tried again.
	FailedAttempts int64 `json:"failed_attempts,omitempty"`
}

func (t Totals) add(more Totals) {
	for channel, n := range more {
		had := t[channel]
		t[channel] = Count{Sent: had.Sent + n.Sent, Failed: had.Failed + n.Failed, FailedAttempts: had.FailedAttempts + n.FailedAttempts}
	}
}

// totalsShards lets several runs of the job store their counts at once.
const totalsShards = 4

func totalsPK(workspace string) string { return workspace + "#ALERT-TOTALS" }

// tally holds counts until a worker ends. In the write of each delivery, they
// would make a workspace's deliveries conflict. A crash therefore loses some.
type tally struct {
	mu          sync.Mutex
	byWorkspace map[string]Totals
}

func (t *tally) add(workspace string, more Totals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byWorkspace == nil {
		t.byWorkspace = map[string]Totals{}
	}
	if t.byWorkspace[workspace] == nil {
		t.byWorkspace[workspace] = Totals{}
	}
	t.byWorkspace[workspace].add(more)
}

func (t *tally) take() map[string]Totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.byWorkspace
	t.byWorkspace = nil
	return taken
}

// countOutcome counts deliveries that have left their queue.
func (s *Service) countOutcome(workspace string, r Rule, outcome State, deliveries int) {
	count := Count{Sent: int64(deliveries)}
	if outcome == Failed {
		count = Count{Failed: int64(deliveries)}
	}
	s.tally.add(workspace, Totals{r.Kind.Name: count})
}

// storeTally only logs a failure, as no alert depends on the counts.
func (s *Service) storeTally(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordWait)
	defer cancel()
	for workspace, more := range s.tally.take() {
		err := table.Retry(ctx, func() error {
			key := table.Key{PK: totalsPK(workspace), SK: strconv.Itoa(rand.N(totalsShards))}
			stored, item, err := table.Load[Totals](ctx, s.table, key)
			if err != nil {
				return err
			}
			sum := Totals{}
			sum.add(stored)
			sum.add(more)
			return s.table.Write(ctx, table.Put(item.With(sum)))
		})
		if err != nil {
			s.log.WarnContext(ctx, "deliveries not counted", "workspace", workspace, "err", err)
		}
	}
}

// Totals returns a workspace's totals, with one query.
func (s *Service) Totals(ctx context.Context, workspace string) (Totals, error) {
	shards, err := table.Records[Totals](ctx, s.table, table.Query{PK: totalsPK(workspace)})
	if err != nil {
		return nil, fmt.Errorf("read the totals of deliveries: %w", err)
	}
	all := Totals{}
	for _, shard := range shards {
		all.add(shard)
	}
	return all, nil
}
