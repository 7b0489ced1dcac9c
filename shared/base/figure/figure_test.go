package figure

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestFiguresAreRoundedToTheNearest(t *testing.T) {
	tenth := 0.1
	for _, c := range []struct{ got, want string }{
		{Compact(0), "0"},
		{Compact(999), "999"},
		{Compact(1949), "1.9k"},
		{Compact(1999), "2k"},
		{Compact(999_949), "999.9k"},
		{Compact(999_950), "1M"},
		{Compact(1_250_000), "1.3M"},
		{Compact(2e15), "2,000T"},
		{Count(1999), "1,999"},
		{Plural(1, "run"), "1 run"},
		{Plural(1200, "run"), "1,200 runs"},

		{Dollars(0), "$0.00"},
		{Dollars(0.00003), "$0.00003"},
		{Dollars(0.004249), "$0.0042"},
		{Dollars(0.015), "$0.015"},
		{Dollars(0.0999), "$0.10"},
		{Dollars(1.005), "$1.01"},
		{Dollars(999.999), "$1,000.00"},
		{Dollars(1234.5), "$1,234.50"},
		{ExactDollars(tenth + 0.2), "$0.30"},
		{ExactDollars(1234.56789), "$1,234.56789"},
		{ExactDollars(0.000000125), "$0.000000125"},
		{ExactDollars(999_999_999_999.25), "$999,999,999,999.25"},

		{Duration(0), "0ms"},
		{Duration(40 * time.Microsecond), "0.04ms"},
		{Duration(2460 * time.Microsecond), "2.5ms"},
		{Duration(time.Second - 1), "1s"},
		{Duration(1999 * time.Millisecond), "2s"},
		{Duration(1250 * time.Millisecond), "1.3s"},
		{Duration(time.Minute - 1), "1m"},
		{Duration(61 * time.Second), "1m 1s"},
		{Duration(2*time.Hour - 20*time.Second), "2h"},
		{Duration(47*time.Hour + 40*time.Minute), "2d"},
		{Duration(-90 * time.Second), "-1m 30s"},
		{ExactDuration(26*time.Hour + 1250*time.Millisecond), "1d 2h 1.25s"},

		{Percent(0), "0%"},
		{Percent(0.001), "<1%"},
		{Percent(0.125), "13%"},
		{Percent(0.999), ">99%"},
		{Percent(1), "100%"},
		{ExactPercent(1.0 / 3), "33.3333%"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestAShortFormIsWithinFivePercentAtEverySize(t *testing.T) {
	plain := strings.NewReplacer("$", "", ",", "", "k", "e3", "M", "e6", "B", "e9", "T", "e12")
	dice := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		cost, count := math.Pow(10, dice.Float64()*21-9), math.Round(math.Pow(10, dice.Float64()*15))
		for shown, exact := range map[string]float64{Dollars(cost): cost, Compact(count): count} {
			if read, err := strconv.ParseFloat(plain.Replace(shown), 64); err != nil || math.Abs(read-exact) > 0.05*exact {
				t.Fatalf("%v is shown as %s", exact, shown)
			}
		}
	}
}
