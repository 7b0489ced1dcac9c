// Package cron reads cron lines and finds their times. Five fields mean what
// they do to Vixie cron, with the usual additions for a month's nth and last
// days; the forms of AWS and Quartz mean what they do there. Go's cron libraries
// read "*/2" in a day field otherwise than Vixie cron, and know no AWS form.
// Watching for the runs is left to fleet.
package cron

import (
	"slices"
	"time"
)

// Line is a parsed cron line.
type Line struct {
	// Zone is the name in a CRON_TZ= prefix, or empty.
	Zone string

	second                 int
	minutes, hours, months []int
	// years is nil for every year.
	years          []int
	days, weekdays []dayRule
	// eitherDay is Vixie's rule: unless one of the day fields starts with a star,
	// a day that matches either will do.
	eitherDay bool
	// When clocks change, a time that they skip may come as the change ends, and
	// one that they repeat may come again.
	makesUpSkipped, repeats bool
}

// dayRule reports whether a date matches one entry of a day field.
type dayRule func(date time.Time) bool

// searchedYears is more than the longest wait for a date on a given weekday, which is 40 years.
const searchedYears = 50

// Next returns the first of the line's times after t, by the clocks of a zone.
// It is zero if there is none.
func (l Line) Next(t time.Time, zone *time.Location) time.Time {
	// Each pass looks at one stretch of time in which the zone's offset is the same.
	for from := t.UTC().Truncate(time.Second).Add(time.Second); ; {
		offset := offsetAt(from, zone)
		wall := l.firstWallTime(from.Add(offset))
		if wall.IsZero() {
			return wall
		}
		at := wall.Add(-offset)
		start, end := from.In(zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(24 * time.Hour) // Go ends the last stretch of a leap year a day early
		}
		switch {
		case !end.IsZero() && !at.Before(end):
			if skipped := wall.Before(end.Add(offsetAt(end, zone))); skipped && l.makesUpSkipped {
				return end.UTC()
			}
			from = end.UTC()
		case !l.repeats && !start.IsZero() && wall.Before(start.Add(offsetAt(start.Add(-time.Second), zone))):
			from = at.Add(time.Second) // the clocks have shown this time before
		default:
			return at
		}
	}
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// firstWallTime is the first match at or after a wall time, which is held as UTC. It is zero if there is none.
func (l Line) firstWallTime(from time.Time) time.Time {
	lastYear := from.Year() + searchedYears
	if l.years != nil {
		lastYear = slices.Max(l.years)
	}
	for date := from.Truncate(24 * time.Hour); date.Year() <= lastYear; date = date.AddDate(0, 0, 1) {
		if !l.runsOn(date) {
			continue
		}
		for _, hour := range l.hours {
			for _, minute := range l.minutes {
				at := date.Add(time.Duration(hour*3600+minute*60+l.second) * time.Second)
				if !at.Before(from) {
					return at
				}
			}
		}
	}
	return time.Time{}
}

func (l Line) runsOn(date time.Time) bool {
	if !slices.Contains(l.months, int(date.Month())) || (l.years != nil && !slices.Contains(l.years, date.Year())) {
		return false
	}
	matches := func(rule dayRule) bool { return rule(date) }
	day, weekday := slices.ContainsFunc(l.days, matches), slices.ContainsFunc(l.weekdays, matches)
	if l.eitherDay {
		return day || weekday
	}
	return day && weekday
}
