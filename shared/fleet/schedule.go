package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // Lambda and small containers have no zone files

	"github.com/robfig/cron/v3"

	"perch/shared/base/fault"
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

func (s Schedule) zone() (*time.Location, error) {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil || s.Timezone == "Local" {
		return nil, fault.Invalid("timezone", "timezone '%.200s' is not a time zone; use a name such as Europe/Berlin", s.Timezone)
	}
	return zone, nil
}

// sundaySeven finds a 7 that ends an entry of the last field. Crontabs allow
// it for Sunday, and the parser does not.
var sundaySeven = regexp.MustCompile(`([\s,])(?:([0-6])-)?7((?:,\S*)?)$`)

func (s Schedule) parse() (cron.Schedule, error) {
	if err := fault.MaxChars("schedule", s.Cron, MaxName); err != nil {
		return nil, err
	}
	if strings.Contains(s.Cron, "=") || strings.HasPrefix(s.Cron, "@every") {
		return nil, fault.Invalid("schedule", "schedule must be a cron line such as '0 9 * * 1-5'; give its zone as timezone, and an interval as expect_within_seconds")
	}
	line := sundaySeven.ReplaceAllStringFunc(s.Cron, func(entry string) string {
		part := sundaySeven.FindStringSubmatch(entry)
		if from := part[2]; from != "" {
			return part[1] + from + "-6,0" + part[3]
		}
		return part[1] + "0" + part[3]
	})
	spec, err := cron.ParseStandard("TZ=UTC " + line)
	if err != nil {
		return nil, fault.Invalid("schedule", "schedule is not a cron line: %v", err)
	}
	return spec, nil
}

// Next returns the first scheduled instant after t. It follows the zone's
// wall clock: a time that a clock change skips comes as the change ends, and
// one that it repeats comes only the first time.
func (s Schedule) Next(t time.Time) (time.Time, error) {
	spec, err := s.parse()
	if err != nil {
		return time.Time{}, err
	}
	zone, err := s.zone()
	if err != nil {
		return time.Time{}, err
	}
	for wall := wallClock(t, zone); ; {
		if wall = spec.Next(wall); wall.IsZero() {
			return time.Time{}, fault.Invalid("schedule", "schedule '%s' names a day that never comes", s.Cron)
		}
		if at := firstShown(wall, zone); at.After(t) {
			return at, nil
		}
	}
}

// wallClock is what a zone's clocks show at t, as if that were UTC.
func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstShown is when a zone's clocks first show wall, or jump over it.
func firstShown(wall time.Time, zone *time.Location) time.Time {
	dayBefore := wall.AddDate(0, 0, -1).In(zone)
	for _, near := range []time.Time{dayBefore, wall.AddDate(0, 0, 1).In(zone)} {
		_, offset := near.Zone()
		if at := wall.Add(-time.Duration(offset) * time.Second); wallClock(at, zone).Equal(wall) {
			return at
		}
	}
	_, jump := dayBefore.ZoneBounds()
	return jump.UTC()
}

// scheduleWatch is the scheduled run that the sweep is waiting for.
type scheduleWatch struct {
	Next time.Time `json:"next"`
	// Missed is the first scheduled time that passed with no run, until one comes.
	Missed time.Time `json:"missed,omitzero"`
}

func (w scheduleWatch) put(item table.Item, due time.Time) table.Op {
	item.Due, item.B = table.Due{Queue: SweepQueue, At: due}, table.Key{}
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
		if err != nil || !state.watchItem.Exists() || now.Before(state.watchItem.Due.At) {
			return err
		}
		met := metBy(state.lastSeen(), watch.Next)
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
		if watch.Next, err = schedule.Next(later(watch.Next, now.Add(-schedule.Grace()))); err != nil {
			return err
		}
		return s.table.Write(ctx, append(ops, watch.put(state.watchItem, watch.Next.Add(schedule.Grace())))...)
	})
}
