package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // Lambda and small containers have no zone files

	"perch/shared/base/fault"
	"perch/shared/fleet/cron"
	"perch/shared/store/table"
)

// DefaultGrace is how late a scheduled run may be if its agent does not say.
const DefaultGrace = 5 * time.Minute

// earlyBy lets a run count for a scheduled time although its clock is a little fast.
const earlyBy = 30 * time.Second

// Schedule says when an agent's runs are to come. An empty Cron means never.
type Schedule struct {
	Cron         string `json:"cron,omitempty"`
	Timezone     string `json:"timezone,omitempty"` // empty means UTC
	GraceSeconds int    `json:"grace_seconds,omitempty"`
}

// Grace is how late a run may be.
func (s Schedule) Grace() time.Duration {
	return cmp.Or(time.Duration(s.GraceSeconds)*time.Second, DefaultGrace)
}

// ZoneName is the time zone that the schedule follows.
func (s Schedule) ZoneName() string {
	line, _ := cron.Parse(s.Cron) // it has the zone even if the rest is wrong
	return cmp.Or(line.Zone, s.Timezone, "UTC")
}

func (s Schedule) zone() (*time.Location, error) {
	name := s.ZoneName()
	if s.Timezone != "" && s.Timezone != name {
		return nil, fault.Invalid("timezone", "timezone is '%.200s' but the schedule names '%.200s'; make them the same, or set timezone to ''", s.Timezone, name)
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fault.Invalid("timezone", "timezone '%.200s' is not a time zone; use a name such as Europe/Berlin", name)
	}
	return zone, nil
}

// Next returns the first scheduled instant after t, by the zone's clocks.
func (s Schedule) Next(t time.Time) (time.Time, error) {
	if err := fault.MaxChars("schedule", s.Cron, MaxName); err != nil {
		return time.Time{}, err
	}
	line, err := cron.Parse(s.Cron)
	if err != nil {
		return time.Time{}, fault.Invalid("schedule", "schedule is not a cron line that Perch can follow: %v", err)
	}
	zone, err := s.zone()
	if err != nil {
		return time.Time{}, err
	}
	next := line.Next(t, zone)
	if next.IsZero() {
		return next, fault.Invalid("schedule", "schedule '%s' names a day that never comes", s.Cron)
	}
	return next, nil
}

// includes reports whether an instant is scheduled. One that an earlier release
// stored may not be, as that read some lines otherwise.
func (s Schedule) includes(at time.Time) bool {
	next, err := s.Next(at.Add(-time.Second))
	return err == nil && next.Equal(at)
}

// scheduleWatch is the scheduled run that the sweep is waiting for.
type scheduleWatch struct {
	// Next is zero once the schedule has run out.
	Next time.Time `json:"next,omitzero"`
	// Missed is the first scheduled time that passed with no run, until one comes.
	Missed time.Time `json:"missed,omitzero"`
}

func (w scheduleWatch) put(item table.Item, due time.Time) table.Op {
	item.Due, item.B = table.Due{}, table.Key{}
	if !due.IsZero() {
		item.Due = table.Due{Queue: SweepQueue, At: due}
	}
	if agent := refOf(item.Key); !w.Missed.IsZero() {
		item.B = table.Key{PK: missedPK(agent.workspace), SK: table.Stamp(w.Missed) + agent.id}
	}
	return table.Put(item.With(w))
}

// metBy reports whether a report at lastSeen stands for the run scheduled at at.
func metBy(lastSeen, at time.Time) bool { return !lastSeen.Before(at.Add(-earlyBy)) }

// reschedule checks the agent's schedule, and starts or ends the watch on it.
func (a Agent) reschedule(now time.Time) (table.Op, error) {
	key := a.ref().key(scheduleSK)
	if grace := a.Schedule.GraceSeconds; grace < 0 || grace > MaxExpectSeconds {
		return table.Op{}, fault.Invalid("grace_seconds", "grace_seconds must be from 1 to %d", MaxExpectSeconds)
	}
	if _, err := a.Schedule.zone(); err != nil || a.Schedule.Cron == "" {
		return table.Remove(key), err
	}
	next, err := a.Schedule.Next(now)
	item := table.Item{Key: key, Due: table.Due{Queue: SweepQueue, At: next.Add(a.Schedule.Grace())}}
	return table.Overwrite(item.With(scheduleWatch{Next: next})), err
}

// checkSchedule looks whether the run that was due has come.
func (s *Service) checkSchedule(ctx context.Context, at ref, down outage) error {
	return table.Retry(ctx, func() error {
		state, err := s.readAgent(ctx, at)
		if errors.Is(err, errNoAgent) {
			return nil
		}
		now, watch, schedule := s.now(), state.watch, state.agent.Schedule
		if err != nil || watch.Next.IsZero() || now.Before(state.watchItem.Due.At) {
			return err
		}
		met := metBy(state.lastSeen(), watch.Next) || !schedule.includes(watch.Next)
		if again := down.End.Add(schedule.Grace()); !met && watch.Next.Before(down.End) && now.Before(again) {
			return s.table.Write(ctx, watch.put(state.watchItem, again))
		}
		var ops []table.Op
		if !met && watch.Missed.IsZero() {
			zone, _ := schedule.zone() // checked when it was saved
			text := fmt.Sprintf("The run scheduled for %s (%s) has not started", watch.Next.In(zone).Format("2006-01-02 15:04"), zone)
			ops = append(ops, state.agent.announce(Change{Kind: ChangeMissed, Health: Silent, LastSeen: state.lastSeen(), Preview: Preview{Text: text}}, now))
			watch.Missed = watch.Next
		}
		var due time.Time
		if watch.Next, err = schedule.Next(later(watch.Next, now.Add(-schedule.Grace()))); err != nil {
			s.log.Info("a schedule has no further runs", "agent_id", at.id, "err", err)
		} else {
			due = watch.Next.Add(schedule.Grace())
		}
		return s.table.Write(ctx, append(ops, watch.put(state.watchItem, due))...)
	})
}
