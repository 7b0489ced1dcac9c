package rollup

import (
	"context"
	"slices"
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
	// Ended is empty while the run is live.
	Ended vocab.Outcome `json:"ended,omitempty"`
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
	// daily is the usage that the daily usage lacks too.
	daily map[modelDay]Usage
	// ended has the outcome of each run that has ended.
	ended []vocab.Outcome
}

type modelDay struct {
	model string
	day   time.Time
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

// OpsPerEvent is the most that one event adds to a batch's MaxOps.
const OpsPerEvent = 5

// MaxOps is the most ops that writing the batch can take.
func (b *Batch) MaxOps() int { return 4*len(b.hours) + len(b.daily) + 1 }

// Include adds all of another batch, which it leaves as it is.
func (b *Batch) Include(other *Batch) {
	for hour, sums := range other.hours {
		b.add(hour, *sums)
	}
	for key, used := range other.daily {
		b.UsedDaily(key.day, key.model, used)
	}
	b.ended = append(b.ended, other.ended...)
}

// Erred adds an error.
func (b *Batch) Erred(at time.Time) { b.add(at, Sums{Errors: 1}) }

// Used adds usage to its hour.
func (b *Batch) Used(at time.Time, model string, u Usage) {
	b.add(at, Sums{Usage: u, Models: map[string]Usage{model: u}})
}

// UsedDaily adds usage to the daily usage, with no owner and no repository.
func (b *Batch) UsedDaily(at time.Time, model string, u Usage) {
	if b.daily == nil {
		b.daily = map[modelDay]Usage{}
	}
	key := modelDay{model: model, day: DayOf(at)}
	b.daily[key] = b.daily[key].Plus(u)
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
	if is.Ended != "" && is.Ended != was.Ended {
		b.ended = append(b.ended, is.Ended)
	}
}

// totals is what the batch adds to its workspace's totals.
func (b *Batch) totals() (t Totals) {
	for _, sums := range b.hours {
		t.add(Totals{Calls: sums.Calls.Count, FailedCalls: sums.Calls.Failed, UnknownCalls: sums.Calls.Unknown, Errors: sums.Errors, Models: sums.Models})
	}
	for _, outcome := range b.ended {
		t.add(Totals{Ended: map[vocab.Outcome]int64{outcome: 1}})
	}
	return t
}

// workspaceShards lets several agents be rolled up at once.
const workspaceShards = 4

// ShardOf is the part of its workspace's sums that an agent adds to.
func ShardOf(agentID string) int { return table.Shard(agentID, workspaceShards) }

// AllShards lists those parts.
func AllShards() []int {
	shards := make([]int, workspaceShards)
	for i := range shards {
		shards[i] = i
	}
	return shards
}

// AgentPK is the partition of an agent's rollups.
func AgentPK(workspace, agentID string) string { return workspace + "#ROLL#" + agentID }

func workspacePK(workspace string, shard int) string { return AgentPK(workspace, strconv.Itoa(shard)) }

// period is the sort key of the hour or the day that holds t.
func period(step time.Duration, t time.Time) string { return t.UTC().Format(layoutOf(step)) }

const hourLayout, dayLayout = "H2006010215", "D20060102"

func layoutOf(step time.Duration) string {
	if step == time.Hour {
		return hourLayout
	}
	return dayLayout
}

// Ops reads the periods that the batch touches, and returns the conditional
// writes that add it to them.
func (b *Batch) Ops(ctx context.Context, t table.Table, workspace, agentID string) ([]table.Op, error) {
	var used []SourceUsage
	for key, u := range b.daily {
		used = append(used, SourceUsage{Source: Source{AgentID: agentID, Model: key.model}, Days: []DayUsage{{Day: key.day, Usage: u}}})
	}
	daily, err := AddDaily(ctx, t, workspace, used)
	if err != nil {
		return nil, err
	}
	totals, err := totalsOps(ctx, t, workspace, agentID, b.totals())
	if err != nil {
		return nil, err
	}
	periods, err := b.periodOps(ctx, t, workspace, agentID)
	return slices.Concat(periods, daily, totals), err
}

func (b *Batch) periodOps(ctx context.Context, t table.Table, workspace, agentID string) ([]table.Op, error) {
	var keys []table.Key
	added := map[table.Key]*Sums{}
	add := func(period string, sums Sums) {
		for _, pk := range []string{AgentPK(workspace, agentID), workspacePK(workspace, ShardOf(agentID))} {
			key := table.Key{PK: pk, SK: period}
			if added[key] == nil {
				keys, added[key] = append(keys, key), &Sums{}
			}
			added[key].add(sums)
		}
	}
	for hour, sums := range b.hours {
		named := *sums
		if sums.Usage != (Usage{}) {
			named.Agents = map[string]Usage{agentID: sums.Usage}
		}
		add(period(time.Hour, hour), named)
		// A day's usage is in the daily usage.
		if sums.Runs != (Tally{}) || sums.Calls != (Tally{}) || sums.Errors != 0 {
			add(period(day, hour), Sums{Runs: sums.Runs, Calls: sums.Calls, Errors: sums.Errors, Tools: sums.Tools})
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
