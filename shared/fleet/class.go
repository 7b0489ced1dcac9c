package fleet

import (
	"strings"
	"time"

	"perch/shared/store/table"
)

// class sorts runs so that none needs reading to count or find those of a
// health, those that need attention or those that are live. It is stored in
// keys: "live.attention.failed", "ended.calm.done".
type class string

const (
	classLive, classEnded     = "live", "ended"
	classAttention, classCalm = "attention", "calm"
)

// class is the run's class, by the health that its outbox was last told.
func (r Run) class(now time.Time) class {
	health := r.Internal.Told
	if health == "" {
		health = r.Health(now)
	}
	life := classEnded
	if r.Live() {
		life = classLive
	}
	return class(life + "." + listName(health, r.attention(health) != ""))
}

// listName names the workspace's list that holds runs of a health, live or not.
func listName(health Health, attention bool) string {
	if attention {
		return classAttention + "." + string(health)
	}
	return classCalm + "." + string(health)
}

func (c class) list() string {
	_, list, _ := strings.Cut(string(c), ".")
	return list
}

func (c class) live() bool      { return strings.HasPrefix(string(c), classLive+".") }
func (c class) attention() bool { return strings.HasPrefix(c.list(), classAttention+".") }
func (c class) health() Health  { return Health(c[strings.LastIndexByte(string(c), '.')+1:]) }

// current reports whether runs of the class bear on their agent's health.
func (c class) current() bool { return c.live() || c.attention() }

// marker puts a current run in its agent's partition, where markers are
// ordered by class and then by when the run entered it. It is written with the
// run, so a read of the agent never misses a change. A run that is no longer
// current keeps a marker until its agent's summary has taken that in.
type marker struct {
	RunID   string `json:"run_id"`
	OwnerID string `json:"owner,omitempty"`
}

func (r Run) markerKey(agent ref) table.Key {
	if r.Internal.Class == "" {
		return agent.key(openPrefix + r.place()) // as format 1 has it
	}
	return agent.key(openPrefix + string(r.Internal.Class) + "#" + table.Stamp(time.UnixMilli(r.Internal.Filed)) + table.Hash(r.ID))
}

// markerClass returns the start that a marker's sort key shares with the others of its class.
func markerClass(sk string) string {
	return sk[:strings.LastIndexByte(sk, '#')+1]
}

// moveMarker files the run under its class if that has changed, or if it is to
// be the newest of its class.
func (e *edit) moveMarker() {
	run, agent := &e.run, e.agent.ref()
	now := run.class(e.now)
	if now == run.Internal.Class && !e.refile {
		return
	}
	if e.was.item.Exists() {
		e.ops = append(e.ops, table.Remove(run.markerKey(agent)))
	}
	if now != run.Internal.Class && run.Internal.Changes == e.was.Internal.Changes {
		e.announceFiling()
	}
	// Each marker of a run has a key of its own, so that removing an old one is safe.
	run.Internal.Class, run.Internal.Filed = now, max(e.now.UnixMilli(), run.Internal.Filed+1)
	e.ops = append(e.ops, table.Overwrite(table.Item{Key: run.markerKey(agent)}.With(marker{RunID: run.ID, OwnerID: run.Owner.ID})))
}

// announceFiling has the run's entry and its agent's summary looked at again.
func (e *edit) announceFiling() {
	e.run.Internal.Changes++
	c := Change{Kind: ChangeFiled, RunID: e.run.ID, Number: e.run.Internal.Changes}
	e.ops = append(e.ops, c.put(e.agent, ordinal(c.Number), e.now))
}
