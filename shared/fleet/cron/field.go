package cron

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// field is what one field of a line may hold.
type field struct {
	name        string
	first, last int
	// also is a number past the last that means the first again, or zero.
	also int
	// names are those of the values from the first on. Their first three letters will do.
	names []string
}

var (
	weekdayNames = strings.Fields("SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")
	monthNames   = strings.Fields("JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER")

	seconds        = field{name: "second", first: 0, last: 59}
	minutes        = field{name: "minute", first: 0, last: 59}
	hours          = field{name: "hour", first: 0, last: 23}
	days           = field{name: "day of month", first: 1, last: 31}
	months         = field{name: "month", first: 1, last: 12, names: monthNames}
	unixWeekdays   = field{name: "weekday", first: 0, last: 6, also: 7, names: weekdayNames}
	quartzWeekdays = field{name: "weekday", first: 1, last: 7, names: weekdayNames}
	years          = field{name: "year", first: 1970, last: 2199}
)

// entries splits a list, in upper case.
func (f field) entries(list string) ([]string, error) {
	entries := strings.FieldsFunc(strings.ToUpper(list), func(r rune) bool { return r == ',' })
	if len(entries) == 0 {
		return nil, fmt.Errorf("the %s is empty", f.name)
	}
	return entries, nil
}

// values returns all that a list such as "1,10-20/5" selects, in order.
func (f field) values(list string) (all []int, err error) {
	entries, err := f.entries(list)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		values, err := f.span(entry)
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// span returns what a star, a value or a range selects, with its step if it has
// one. A range that ends before it starts goes round, as FRI-MON and 22-2 do.
func (f field) span(entry string) (values []int, err error) {
	if entry == "H" || strings.HasPrefix(entry, "H/") || strings.HasPrefix(entry, "H(") || strings.Contains(entry, "~") {
		return nil, fmt.Errorf("'%s' leaves the %s to the scheduler; give the %[2]s that it chose, or the earliest with a longer grace", entry, f.name)
	}
	bounds, stepText, stepped := strings.Cut(entry, "/")
	step := 1
	if stepped {
		if step, err = strconv.Atoi(stepText); err != nil || step < 1 {
			return nil, fmt.Errorf("the step in the %s '%s' must be a number from 1 up", f.name, entry)
		}
	}
	from, to, err := f.bounds(bounds, stepped)
	if err != nil {
		return nil, err
	}
	size := f.last - f.first + 1
	if to < from {
		if f.name == years.name || (f.name == days.name && step > 1) {
			return nil, fmt.Errorf("the %s range '%s' ends before it starts; write it as two ranges", f.name, entry)
		}
		to += size
	}
	for n := from; n <= to; n += min(step, 2*size) {
		values = append(values, f.first+(n-f.first)%size)
	}
	return values, nil
}

func (f field) bounds(text string, stepped bool) (from, to int, err error) {
	if text == "*" || text == "?" {
		return f.first, f.last, nil
	}
	start, end, isRange := strings.Cut(text, "-")
	if from, err = f.value(start); err != nil {
		return 0, 0, err
	}
	switch {
	case isRange:
		to, err = f.value(end)
	case stepped:
		to = max(from, f.last)
	default:
		to = from
	}
	return from, to, err
}

func (f field) value(text string) (int, error) {
	if i := slices.IndexFunc(f.names, func(name string) bool { return len(text) >= 3 && strings.HasPrefix(name, text) }); i >= 0 {
		return f.first + i, nil
	}
	highest := max(f.last, f.also)
	n, err := strconv.Atoi(text)
	if err == nil && n >= f.first && n <= highest {
		return n, nil
	}
	orName := ""
	if f.names != nil {
		orName = ", or a name such as " + f.names[1][:3]
	}
	return 0, fmt.Errorf("the %s must be from %d to %d%s, not '%s'", f.name, f.first, highest, orName, text)
}
