//go:build integration

package cron

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

type question struct {
	Reference string `json:"reference"`
	Line      string `json:"line"`
	Zone      string `json:"zone"`
	Start     int64  `json:"start"`
	Count     int    `json:"count"`
}

// lines makes random cron lines.
type lines struct{ *rand.Rand }

func (l lines) oneOf(choices ...string) string { return choices[l.IntN(len(choices))] }

func (l lines) field(first, last int) string {
	a := first + l.IntN(last-first)
	b := a + 1 + l.IntN(last-a)
	step := 2 + l.IntN(4)
	return l.oneOf("*", "*", fmt.Sprint(a), fmt.Sprint(b), fmt.Sprint(a, ",", b), fmt.Sprint(a, "-", b), fmt.Sprint("*/", step), fmt.Sprint(a, "-", b, "/", step))
}

// vixie is for cronsim, which follows Debian's cron, clock changes included.
func (l lines) vixie() question {
	zone := l.oneOf("UTC", "Europe/Berlin", "America/New_York", "Australia/Sydney", "America/Santiago", "Asia/Kolkata")
	location, _ := time.LoadLocation(zone)
	start := newYear.Add(time.Duration(l.IntN(365*24*60)) * time.Minute)
	day := l.oneOf(l.field(1, 28), l.field(1, 28), "L", "LW")
	month := l.oneOf("*", l.field(1, 12), "jan-jun")
	weekday := l.oneOf(l.field(0, 7), l.field(0, 7), "MON-FRI", "sun")
	if l.IntN(5) == 0 {
		day, weekday = "*", l.oneOf(fmt.Sprint(l.IntN(7), "#", 1+l.IntN(4)), fmt.Sprint(l.IntN(7), "L"))
	}
	if _, change := start.In(location).ZoneBounds(); !change.IsZero() && l.IntN(2) == 0 {
		start, day, month, weekday = change.Add(-3*time.Hour), "*", "*", "*"
	}
	fields := []string{l.field(0, 59), l.oneOf(l.field(0, 23), l.field(0, 3)), day, month, weekday}
	return question{Reference: "cronsim", Line: strings.Join(fields, " "), Zone: zone, Start: start.Unix(), Count: 12}
}

// wrapping is for croniter, as Debian's cron has no ranges that go round.
func (l lines) wrapping() question {
	line := fmt.Sprintf("%d-%d %d-%d * %s %s", 58+l.IntN(2), l.IntN(2), 21+l.IntN(3), l.IntN(3), l.oneOf("*", "nov-feb", "12-1"), l.oneOf("*", "fri-mon", "sat-sun", "6-2", "L5"))
	return question{Reference: "croniter", Line: line, Zone: "UTC", Start: newYear.Unix() + l.Int64N(365*24*60)*60, Count: 60}
}

func (l lines) aws() question {
	day := l.oneOf(l.field(1, 28), "L", "L-2", fmt.Sprint(2+l.IntN(25), "W"))
	weekday := "?"
	if l.IntN(2) == 0 {
		day, weekday = "?", l.oneOf(fmt.Sprint(1+l.IntN(7)), "2-6", "1,7", "MON-FRI", fmt.Sprint(1+l.IntN(7), "#", 1+l.IntN(4)), fmt.Sprint(1+l.IntN(7), "L"))
	}
	fields := []string{l.oneOf("0", "15,45", "0/20"), l.oneOf("9", "8-10", "0/6"), day, l.oneOf("*", "1/3", "JAN-JUN"), weekday, l.oneOf("*", "2027", "2028-2030")}
	return question{Reference: "aws-croniter", Line: strings.Join(fields, " "), Zone: "UTC", Start: newYear.Unix() + l.Int64N(365*24*60)*60, Count: 12}
}

func TestIntegrationOtherImplementationsGiveTheSameTimes(t *testing.T) {
	random := lines{rand.New(rand.NewPCG(1, 2))}
	var questions []question
	for range 1500 {
		questions = append(questions, random.vixie())
	}
	for range 250 {
		questions = append(questions, random.wrapping(), random.aws())
	}
	var input bytes.Buffer
	for _, q := range questions {
		if err := json.NewEncoder(&input).Encode(q); err != nil {
			t.Fatal(err)
		}
	}
	python := exec.CommandContext(t.Context(), os.Getenv("PERCH_TEST_CRON_PYTHON"), "testdata/reference.py")
	python.Stdin, python.Stderr = &input, t.Output()
	output, err := python.Output()
	if err != nil {
		t.Fatalf("run the references, which .ci/parts/cron.sh installs: %v", err)
	}

	answers := json.NewDecoder(bytes.NewReader(output))
	for _, q := range questions {
		var seconds []int64
		if err := answers.Decode(&seconds); err != nil {
			t.Fatal(err)
		}
		var want []string
		// cronsim gives the end of a clock change once for each time that it skipped.
		for _, second := range slices.Compact(seconds) {
			want = append(want, time.Unix(second, 0).UTC().Format(time.DateTime))
		}
		count := q.Count - (len(seconds) - len(want))
		if got := timesOf(t, q.Line, q.Zone, time.Unix(q.Start, 0), count, time.DateTime); got != strings.Join(want, ", ") {
			t.Errorf("%+v\ngot  %s\nwant %s", q, got, strings.Join(want, ", "))
		}
	}
}
