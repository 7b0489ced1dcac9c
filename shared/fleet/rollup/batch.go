package rollup

import (
	"context"
	"strconv"
	"time"

	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

// Result is how a run has turned out so far.
type Result int

// The results. The zero value is a run that is not yet counted.
const (
	Unfinished Result = iota + 1
	Finished
	Failed
)

// Outcome is how a run counts.
type Outcome struct {
	Result Result `json:"result"`
	Timed  bool   `json:"timed,omitempty"`
	MS     int64  `json:"ms,omitempty"`
}

// tally is the outcome as a run to add or, with sign -1, to take back.
func (o Outcome) tally(sign int64) (t Tally) {
	if o.Result != 0 {
		t.Count = sign
	}
	if o.Result == Failed {
		t.Failed = sign
	}
	if o.Timed {
		t.Timing = Timing{sign, sign * o.MS, sign * o.MS}
	}
	return t
}

// Batch is what one agent has to add. Its zero value is empty.
type Batch struct {
	hours map[time.Time]*Sums
}

func (b *Batch) add(at time.Time, sums Sums) {
	if b.hours == nil {
		b.hours = map[time.Time]*Sums{}
	}
	hour := at.UTC().Truncate(time.Hour)
	if b.hours[hour] == nil {
		b.hours[hour] = &Sums{}
	}
	b.hours[hour].add(sums)
}

// Hours is how many hours the batch touches. Each takes at most four ops.
func (b *Batch) Hours() int { return len(b.hours) }

// Clone returns a copy that can be added to on its own.
func (b *Batch) Clone() *Batch {
	var c Batch
	for hour, sums := range b.hours {
		c.add(hour, *sums)
	}
	return &c
}

// Erred adds an error.
func (b *Batch) Erred(at time.Time) { b.add(at, Sums{Errors: 1}) }

// Used adds usage.
func (b *Batch) Used(at time.Time, model string, u Usage) {
	b.add(at, Sums{Usage: u, Models: map[string]Usage{model: u}})
}

// Called adds a tool call, whose duration may be unknown.
func (b *Batch) Called(at time.Time, tool string, ms *int64, status vocab.CallStatus) {
	call := Tally{Count: 1}
	if status.Failed() {
		call.Failed = 1
	} else if status == vocab.CallUnknown {
		call.Unknown = 1
	}
	if ms != nil {
		call.Timing = Timing{1, *ms, *ms}
	}
	b.add(at, Sums{Calls: call, Tools: map[string]Tally{tool: call}})
}

// Concluded replaces the outcome that a run was counted with.
func (b *Batch) Concluded(started time.Time, was, is Outcome) {
	if change := was.tally(-1).Plus(is.tally(1)); change.Count != 0 || change.Failed != 0 || change.Timed != 0 || change.TotalMS != 0 {
		b.add(started, Sums{Runs: change})
	}
}

// workspaceShards lets several agents be rolled up at once.
const workspaceShards = 4

// AgentPK is the partition of an agent's rollups.
func AgentPK(workspace, agentID string) string { return workspace + "#ROLL#" + agentID }

func workspacePK(workspace string, shard int) string { return AgentPK(workspace, strconv.Itoa(shard)) }

// period is the sort key of the hour or the day that holds t.
func period(step time.Duration, t time.Time) string {
	if step == time.Hour {
		return t.UTC().Format(hourLayout)
	}
	return t.UTC().Format("D20060102")
}

// Ops reads the periods that the batch touches, and returns the conditional
// writes that add it to them.
func (b *Batch) Ops(ctx context.Context, t table.Table, workspace, agentID string) ([]table.Op, error) {
	var keys []table.Key
	added := map[table.Key]*Sums{}
	for hour, sums := range b.hours {
		named := *sums
		if sums.Usage != (Usage{}) {
			named.Agents = map[string]Usage{agentID: sums.Usage}
		}
		for _, pk := range []string{AgentPK(workspace, agentID), workspacePK(workspace, table.Shard(agentID, workspaceShards))} {
			for _, step := range []time.Duration{time.Hour, day} {
				key := table.Key{PK: pk, SK: period(step, hour)}
				if added[key] == nil {
					keys, added[key] = append(keys, key), &Sums{}
				}
				added[key].add(named)
			}
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := t.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	ops := make([]table.Op, len(items))
	for i, item := range items {
		sums, err := table.Decode[Sums](item)
		if err != nil {
			return nil, err
		}
		sums.add(*added[item.Key])
		sums.trim()
		item.Expires = expiry(item.SK)
		ops[i] = table.Put(item.With(sums))
	}
	return ops, nil
}
