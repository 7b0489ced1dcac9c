package cron

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// rules reads each entry of a day field.
func (f field) rules(list string, read func(f field, entry string) (dayRule, error)) ([]dayRule, error) {
	entries, err := f.entries(list)
	if err != nil {
		return nil, err
	}
	rules := make([]dayRule, len(entries))
	for i, entry := range entries {
		if rules[i], err = read(f, entry); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// dayOfMonthRule also reads L (the last day), L-3 (three days before it), LW
// (the last workday) and 15W (the workday nearest the 15th).
func dayOfMonthRule(f field, entry string) (dayRule, error) {
	switch {
	case entry == "L":
		return func(date time.Time) bool { return date.Day() == lastDay(date) }, nil
	case entry == "LW":
		return func(date time.Time) bool { return date.Day() == nearestWorkday(date, lastDay(date)) }, nil
	case strings.HasPrefix(entry, "L-"):
		before, err := strconv.Atoi(strings.TrimPrefix(entry, "L-"))
		if err != nil || before < 0 || before > 30 {
			return nil, fmt.Errorf("'%s' must count from 0 to 30 days back from the last, as in L-3", entry)
		}
		return func(date time.Time) bool { return date.Day() == lastDay(date)-before }, nil
	case strings.HasSuffix(entry, "W"):
		day, err := f.value(strings.TrimSuffix(entry, "W"))
		return func(date time.Time) bool { return day <= lastDay(date) && date.Day() == nearestWorkday(date, day) }, err
	}
	values, err := f.span(entry)
	return func(date time.Time) bool { return slices.Contains(values, date.Day()) }, err
}

// weekdayRule also reads FRI#2 (the month's second Friday), and FRIL, FRI#L and L5 (its last).
func weekdayRule(f field, entry string) (dayRule, error) {
	span, nth, hasNth := strings.Cut(entry, "#")
	inWeek := func(time.Time) bool { return true }
	switch {
	case entry == "L":
		return nil, fmt.Errorf("'L' needs its %s, as in FRIL for a month's last Friday", f.name)
	case nth == "L" || (!hasNth && strings.Trim(span, "L") != span):
		span = strings.Trim(span, "L")
		inWeek = func(date time.Time) bool { return date.Day()+7 > lastDay(date) }
	case hasNth:
		week, err := strconv.Atoi(nth)
		if err != nil || week < 1 || week > 5 {
			return nil, fmt.Errorf("the number after # in '%s' must be from 1 to 5, as in FRI#2 for a month's second Friday", entry)
		}
		inWeek = func(date time.Time) bool { return (date.Day()+6)/7 == week }
	}
	values, err := f.span(span)
	if len(values) > 1 && span != entry {
		return nil, fmt.Errorf("'%s' must name one weekday; list several as in MON#1,FRI#1", entry)
	}
	return func(date time.Time) bool { return slices.Contains(values, f.first+int(date.Weekday())) && inWeek(date) }, err
}

// lastDay is the number of days in a date's month.
func lastDay(date time.Time) int {
	return time.Date(date.Year(), date.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

// nearestWorkday is the Monday to Friday that is nearest to a day, in the month of date.
func nearestWorkday(date time.Time, day int) int {
	switch weekday := date.AddDate(0, 0, day-date.Day()).Weekday(); {
	case weekday == time.Saturday && day == 1:
		return day + 2
	case weekday == time.Saturday:
		return day - 1
	case weekday == time.Sunday && day == lastDay(date):
		return day - 2
	case weekday == time.Sunday:
		return day + 1
	}
	return day
}
