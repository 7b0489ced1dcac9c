package cron

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// timesOf gives a line's first times after a start, in UTC.
func timesOf(t *testing.T, text, zoneName string, start time.Time, count int, layout string) string {
	t.Helper()
	line, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	var times []string
	for at := line.Next(start, zone); len(times) < count && !at.IsZero(); at = line.Next(at, zone) {
		times = append(times, at.Format(layout))
	}
	return strings.Join(times, ", ")
}

var newYear = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC) // a Friday

func TestALineRunsOnTheDaysThatItsSchedulerWould(t *testing.T) {
	for text, want := range map[string]string{
		"0 9 13 * 5":          "Jan 1, Jan 8, Jan 13, Jan 15",
		"0 9 1-31/2 * 1":      "Jan 1, Jan 3, Jan 4, Jan 5",
		"0 9 */2 * 1":         "Jan 11, Jan 25, Feb 1, Feb 15",
		"0 9 1-7 * */7":       "Jan 3, Feb 7, Mar 7, Apr 4",
		"0 9 */100,1-7 * MON": "Jan 4, Feb 1, Mar 1, Apr 5",
		"0 9 ? * 1":           "Jan 4, Jan 11, Jan 18, Jan 25",
		"0 9 * * 2#2":         "Jan 12, Feb 9, Mar 9, Apr 13",
		"0 9 * * 7#1":         "Jan 3, Feb 7, Mar 7, Apr 4",
		"0 9 * * mon#1,fri#5": "Jan 4, Jan 29, Feb 1, Mar 1",
		"0 9 * * 5L":          "Jan 29, Feb 26, Mar 26, Apr 30",
		"0 9 * * L5":          "Jan 29, Feb 26, Mar 26, Apr 30",
		"0 9 * * FRI#L":       "Jan 29, Feb 26, Mar 26, Apr 30",
		"0 9 15,L * *":        "Jan 15, Jan 31, Feb 15, Feb 28",
		"0 9 L-2 * *":         "Jan 29, Feb 26, Mar 29, Apr 28",
		"0 9 LW * *":          "Jan 29, Feb 26, Mar 31, Apr 30",
		"0 9 1W 5-8 *":        "May 3, Jun 1, Jul 1, Aug 2",
		"0 9 31W * *":         "Jan 29, Mar 31, May 31, Jul 30",
		"0 9 * * 7":           "Jan 3, Jan 10, Jan 17, Jan 24",
		"0 9 * * 5-7/2":       "Jan 1, Jan 3, Jan 8, Jan 10",
		"0 9 * * 7-1":         "Jan 3, Jan 4, Jan 10, Jan 11",
		"0 9 * * 0-7":         "Jan 1, Jan 2, Jan 3, Jan 4",
		"0 9 * * sat-sun":     "Jan 2, Jan 3, Jan 9, Jan 10",
		"0\t9  * * Monday,":   "Jan 4, Jan 11, Jan 18, Jan 25",
		"0 9 30-1 * *":        "Jan 1, Jan 30, Jan 31, Feb 1",
		"0 9 1 nov-feb *":     "Jan 1, Feb 1, Nov 1, Dec 1",
		"@Weekly":             "Jan 3, Jan 10, Jan 17, Jan 24",

		"cron(0 9 ? * 2-3 *)":       "Jan 4, Jan 5, Jan 11, Jan 12",
		"0 9 ? * 2-3 *":             "Jan 4, Jan 5, Jan 11, Jan 12",
		"cron(0 9 ? * 6L *)":        "Jan 29, Feb 26, Mar 26, Apr 30",
		"cron(0 9 ? * L *)":         "Jan 2, Jan 9, Jan 16, Jan 23",
		"cron(0 9 1 1/6 ? 2027)":    "Jan 1, Jul 1",
		"0 0 9 ? * MON#1":           "Jan 4, Feb 1, Mar 1, Apr 5",
		"0 0 9 ? * 2#1 *":           "Jan 4, Feb 1, Mar 1, Apr 5",
		"0 0 9 L * ?":               "Jan 31, Feb 28, Mar 31, Apr 30",
		"0 9 31 2 *":                "",
		"cron(0 9 * * ? 2020-2026)": "",
	} {
		if got := timesOf(t, text, "UTC", newYear, 4, "Jan 2"); got != want {
			t.Errorf("%s runs on %s, want %s", text, got, want)
		}
	}
}

func TestALineRunsAtTheTimesThatItsSchedulerWould(t *testing.T) {
	spring, autumn := time.Date(2027, time.March, 27, 23, 0, 0, 0, time.UTC), time.Date(2027, time.October, 30, 23, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		text  string
		start time.Time
		want  string
	}{
		{"0 22-2/2 * * *", newYear, "01 01:00:00, 01 21:00:00, 01 23:00:00"},
		{"5/20 * * * *", newYear, "01 00:05:00, 01 00:25:00, 01 00:45:00"},
		{"30 15 9 * * ?", newYear, "01 08:15:30, 02 08:15:30, 03 08:15:30"},
		// At 01:00 UTC, Berlin's clocks jump from 02:00 to 03:00 in spring, and back in autumn.
		{"30 2 * * *", spring, "28 01:00:00, 29 00:30:00, 30 00:30:00"},
		{"15 * * * *", spring, "27 23:15:00, 28 00:15:00, 28 01:15:00"},
		{"0 */2 * * *", spring, "28 02:00:00, 28 04:00:00, 28 06:00:00"},
		{"cron(30 2 * * ? *)", spring, "29 00:30:00, 30 00:30:00, 31 00:30:00"},
		{"30 2 * * *", autumn, "31 00:30:00, 01 01:30:00, 02 01:30:00"},
		{"@hourly", autumn, "31 00:00:00, 31 01:00:00, 31 02:00:00"},
		{"cron(30 2 * * ? *)", autumn, "31 00:30:00, 01 01:30:00, 02 01:30:00"},
		{"0 12 * * *", time.Date(2040, time.December, 30, 12, 0, 0, 0, time.UTC), "31 11:00:00, 01 11:00:00, 02 11:00:00"},
	} {
		if got := timesOf(t, c.text, "Europe/Berlin", c.start, 3, "02 15:04:05"); got != c.want {
			t.Errorf("%s runs at %s, want %s", c.text, got, c.want)
		}
	}
}

var refusals = map[string]string{
	"":                       "needs 5 fields",
	"every day":              "needs 5 fields",
	"0 30 9 * * 1-5":         "if the first is seconds write '30 9 * * 1-5'",
	"0 9 * * * /bin/backup":  "a command write '0 9 * * *'",
	"0 0 9 ? * 2":            "write weekdays by name",
	"*/10 * * * * ?":         "more than once a minute",
	"cron(0 9 * * *)":        "needs 6 fields",
	"cron(0 9 1 * MON *)":    "must be '?'",
	"cron(0 9 ? * 0 *)":      "the weekday must be from 1 to 7",
	"rate(5 minutes)":        "expect_within_seconds",
	"@every 5m":              "expect_within_seconds",
	"@reboot":                "names no time",
	"H/15 * * * *":           "leaves the minute to the scheduler",
	"0 1~5 * * *":            "leaves the hour to the scheduler",
	"60 * * * *":             "the minute must be from 0 to 59, not '60'",
	"0 9 * * 8":              "the weekday must be from 0 to 7, or a name such as MON, not '8'",
	"0 9 * * MO":             "not 'MO'",
	"*/0 * * * *":            "the step in the minute",
	"0 9 25-5/2 * *":         "write it as two ranges",
	"0 9 * * 1#6":            "from 1 to 5",
	"0 9 * * 1-5#1":          "must name one weekday",
	"0 9 * * L":              "FRIL",
	"0 9 L-31 * *":           "from 0 to 30",
	"0 9 , * *":              "the day of month is empty",
	"CRON_TZ=Europe/Berlin ": "needs 5 fields",
}

func TestALineThatCannotBeFollowedIsRefusedWithWhy(t *testing.T) {
	for text, want := range refusals {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
