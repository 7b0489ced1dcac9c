package fleet

import (
	"strings"
	"testing"
	"time"

	"perch/shared/base/fault"
)

func TestASchedulesTimesFollowItsZonesClocks(t *testing.T) {
	const layout = "2006-01-02 15:04"
	for _, c := range []struct {
		cron, zone string
		// times are in UTC: where to start, then what comes next, in turn.
		times []string
	}{
		{"0 9 * * *", "Europe/Berlin", []string{"2027-03-27 00:00", "2027-03-27 08:00", "2027-03-28 07:00"}},
		{"30 2 * * *", "Europe/Berlin", []string{"2027-03-27 12:00", "2027-03-28 01:00", "2027-03-29 00:30"}},
		{"30 2 * * *", "Europe/Berlin", []string{"2027-10-30 12:00", "2027-10-31 00:30", "2027-11-01 01:30"}},
		{"*/30 * * * *", "Europe/Berlin", []string{"2027-03-28 00:15", "2027-03-28 00:30", "2027-03-28 01:00", "2027-03-28 01:30"}},
		{"CRON_TZ=Asia/Tokyo 0 9 * * *", "", []string{"2027-01-01 01:00", "2027-01-02 00:00"}},
		{"TZ=Asia/Tokyo @daily", "Asia/Tokyo", []string{"2027-01-01 01:00", "2027-01-01 15:00"}},
		{"@daily", "Asia/Kolkata", []string{"2027-01-01 00:00", "2027-01-01 18:30"}},
		{"0 0 * * 6-7", "", []string{"2027-01-01 00:00", "2027-01-02 00:00", "2027-01-03 00:00", "2027-01-09 00:00"}},
		{"0 0 29 2 *", "", []string{"2027-01-01 00:00", "2028-02-29 00:00"}},
	} {
		at, _ := time.Parse(layout, c.times[0])
		for _, want := range c.times[1:] {
			next, err := Schedule{Cron: c.cron, Timezone: c.zone}.Next(at)
			if err != nil || next.Format(layout) != want {
				t.Errorf("%q in %q after %s: %s, %v; want %s", c.cron, c.zone, at, next, err, want)
			}
			at = next
		}
	}
}

func TestAScheduleWithAWrongZoneOrNoDayIsRefused(t *testing.T) {
	for schedule, want := range map[Schedule]string{
		{Cron: "CRON_TZ=Asia/Tokyo @daily", Timezone: "Europe/Berlin"}: "make them the same",
		{Cron: "CRON_TZ=Mars/Olympus @daily"}:                          "not a time zone",
		{Cron: "0 0 30 2 *"}:                                           "never comes",
	} {
		if _, err := schedule.Next(time.Now()); !fault.Is(err, fault.KindInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", schedule, err, want)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for _, line := range []string{"0 9 * * 1-5", "*/0 * * * *", "@every 1s", "TZ=", "* * *", "0 0 31 4 *", "0 0 * * 7,1", "@", ", , , , ,",
		"cron(0 9 ? * 6L 2030)", "0 0 9 LW * ?", "CRON_TZ=Asia/Tokyo 0 22-2/2 L-3,15W nov-feb FRI#2"} {
		f.Add(line, "America/Santiago", uint32(1_806_000_000))
	}
	f.Add("@hourly", "../UTC", uint32(0))
	f.Fuzz(func(t *testing.T, line, zone string, unix uint32) {
		from := time.Unix(int64(unix), 0)
		next, err := Schedule{Cron: line, Timezone: zone}.Next(from)
		if (err == nil && !next.After(from)) || (err != nil && !fault.Is(err, fault.KindInvalid)) {
			t.Errorf("%q in %q after %s: %s, %v", line, zone, from, next, err)
		}
	})
}
