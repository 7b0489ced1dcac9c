package cron

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/text"
)

var macros = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

var (
	zonePrefix = text.LazyRegexp(`^(?:CRON_)?TZ=["']?([^\s"']+)["']?\s+`)
	awsWrapper = text.LazyRegexp(`(?is)^cron\((.*)\)$`)
)

// Parse reads a cron line. Its errors are written for the person who typed it.
func Parse(text string) (Line, error) {
	text, zone := strings.TrimSpace(text), ""
	if prefix := zonePrefix().FindStringSubmatch(text); prefix != nil {
		text, zone = text[len(prefix[0]):], prefix[1]
	}
	line, err := parseForm(text)
	line.Zone = zone
	return line, err
}

// parseForm works out whose form a line has. Only AWS and Quartz need a "?" in
// a day field, and they have those fields in different places.
func parseForm(text string) (Line, error) {
	if wrapped := awsWrapper().FindStringSubmatch(text); wrapped != nil {
		return parseAWS(strings.Fields(wrapped[1]))
	}
	lower, fields := strings.ToLower(text), strings.Fields(text)
	switch count := len(fields); {
	case macros[lower] != "":
		return parseVixie(strings.Fields(macros[lower]))
	case strings.HasPrefix(lower, "@every") || strings.HasPrefix(lower, "rate("):
		return Line{}, errors.New("an interval names no times of day; give it as expect_within_seconds, or write a line such as '*/5 * * * *'")
	case strings.HasPrefix(lower, "@"):
		return Line{}, fmt.Errorf("'%s' names no time; use @hourly, @daily, @weekly, @monthly or @yearly", text)
	case count == 5:
		return parseVixie(fields)
	case count == 6 && (fields[2] == "?" || fields[4] == "?"):
		return parseAWS(fields)
	case (count == 6 || count == 7) && (fields[3] == "?" || fields[5] == "?"):
		return parseQuartz(fields)
	case count == 6:
		return Line{}, fmt.Errorf("schedulers read six fields in different ways; if the first is seconds write '%s', and if the last is seconds, a year or a command write '%s'",
			strings.Join(fields[1:], " "), strings.Join(fields[:5], " "))
	}
	return Line{}, fmt.Errorf("it needs 5 fields (minute, hour, day of month, month and weekday, as in '0 9 * * 1-5') and has %d", len(fields))
}

func parseVixie(fields []string) (Line, error) {
	line, err := parseFields(fields, unixWeekdays)
	line.eitherDay = !startsWithStar(fields[2]) && !startsWithStar(fields[4])
	// Vixie cron leaves a job with a star in its time to the clock, and runs any other once a day.
	line.repeats = startsWithStar(fields[0]) || startsWithStar(fields[1])
	line.makesUpSkipped = !line.repeats
	return line, err
}

func startsWithStar(field string) bool { return field[0] == '*' || field[0] == '?' }

func parseAWS(fields []string) (Line, error) {
	if len(fields) != 6 {
		return Line{}, fmt.Errorf("AWS's form needs 6 fields (minute, hour, day of month, month, weekday and year) and has %d", len(fields))
	}
	return parseWithYear(fields)
}

// parseQuartz reads a line that starts with seconds, as Quartz and Spring have it.
func parseQuartz(fields []string) (Line, error) {
	second, err := seconds.values(fields[0])
	if err != nil {
		return Line{}, err
	}
	if len(second) > 1 {
		return Line{}, errors.New("it runs more than once a minute; give its interval as expect_within_seconds")
	}
	// Spring has no year, so a seventh field settles it.
	if len(fields) == 6 && numberedWeekday().MatchString(fields[5]) {
		return Line{}, errors.New("weekday 1 is Sunday to Quartz and Monday to Spring; write weekdays by name, as in MON-FRI")
	}
	line, err := parseWithYear(append(slices.Clone(fields[1:]), "*")[:6])
	line.second = second[0]
	return line, err
}

var numberedWeekday = text.LazyRegexp(`(^|[,-])\d`)

// parseWithYear reads the six fields that AWS and Quartz share.
func parseWithYear(fields []string) (Line, error) {
	isAny := func(field string) bool { return field == "?" || field == "*" }
	if !isAny(fields[2]) && !isAny(fields[4]) {
		return Line{}, errors.New("in this form either the day of month or the weekday must be '?'")
	}
	if strings.EqualFold(fields[4], "L") {
		fields[4] = "SAT" // the week's last day
	}
	line, err := parseFields(fields, quartzWeekdays)
	if err == nil && fields[5] != "*" {
		line.years, err = years.values(fields[5])
	}
	return line, err
}

// parseFields reads the five fields that every form has.
func parseFields(fields []string, weekdays field) (line Line, err error) {
	if line.minutes, err = minutes.values(fields[0]); err != nil {
		return Line{}, err
	}
	if line.hours, err = hours.values(fields[1]); err != nil {
		return Line{}, err
	}
	if line.days, err = days.rules(fields[2], dayOfMonthRule); err != nil {
		return Line{}, err
	}
	if line.months, err = months.values(fields[3]); err != nil {
		return Line{}, err
	}
	if line.weekdays, err = weekdays.rules(fields[4], weekdayRule); err != nil {
		return Line{}, err
	}
	return line, nil
}
