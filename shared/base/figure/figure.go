// Package figure writes counts, costs, durations and shares for people to read,
// on pages, in alerts and in commands. Each short form is rounded to the nearest,
// never shows something as nothing, and has an exact form to go with it.
package figure

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Count is the exact form of a count: 1,999.
func Count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Plural gives an exact count with its noun: 1,200 runs.
func Plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Compact rounds a count to one decimal of its unit: 1.3M.
func Compact(n float64) string {
	units := []string{"", "k", "M", "B", "T"}
	unit, size := 0, 1.0
	tenths := math.Round(n * 10)
	for math.Abs(tenths) >= 10_000 && unit < len(units)-1 {
		unit++
		size *= 1000
		tenths = math.Round(n * 10 / size)
	}
	return humanize.Commaf(tenths/10) + units[unit]
}

// Dollars rounds an amount to cents, or to two significant digits if it is
// below ten cents: $1,234.50, $0.015, $0.00003.
func Dollars(amount float64) string {
	if amount < 0 {
		return "-" + Dollars(-amount)
	}
	if amount < 0.1 {
		return dollars(significant(amount, 2))
	}
	// The inner rounding makes half a cent of 1.005, which a float holds as a little less.
	return dollars(math.Round(significant(amount*100, 15)) / 100)
}

// ExactDollars gives every digit of an amount, but for the noise that adding
// floats leaves: 0.1 + 0.2 is $0.30.
func ExactDollars(amount float64) string {
	if amount < 0 {
		return "-" + ExactDollars(-amount)
	}
	if amount >= 1e9 {
		return Dollars(amount)
	}
	return dollars(Denoise(amount))
}

// Denoise drops from a sum of floats the last digits, which depend on the order of adding.
func Denoise(sum float64) float64 { return significant(sum, 12) }

func significant(n float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'e', digits-1, 64), 64) // it parses what it wrote
	return rounded
}

func dollars(amount float64) string {
	whole, decimals, _ := strings.Cut(humanize.Commaf(amount), ".")
	return "$" + whole + "." + decimals + strings.Repeat("0", max(2-len(decimals), 0))
}

const day = 24 * time.Hour

// Duration rounds a length of time to its two largest units: 1.3s, 2h 5m.
func Duration(d time.Duration) string {
	switch size := d.Abs(); {
	case size < 100*time.Microsecond:
		return ExactDuration(d)
	case size < 10*time.Millisecond:
		return ExactDuration(d.Round(100 * time.Microsecond))
	case size < time.Second:
		return ExactDuration(d.Round(time.Millisecond))
	case size < time.Minute:
		return ExactDuration(d.Round(100 * time.Millisecond))
	case size < time.Hour:
		return ExactDuration(d.Round(time.Second))
	case size < day:
		return ExactDuration(d.Round(time.Minute))
	}
	return ExactDuration(d.Round(time.Hour))
}

// ExactDuration gives a length of time in all its units: 2h 5m 1.25s. It is to
// the millisecond, or to the microsecond below one second.
func ExactDuration(d time.Duration) string {
	if d < 0 {
		return "-" + ExactDuration(d.Abs())
	}
	if short := d.Round(time.Microsecond); short < time.Second {
		return decimal(float64(short.Microseconds())/1000) + "ms"
	}
	d = d.Round(time.Millisecond)
	var parts []string
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.length {
			parts = append(parts, fmt.Sprintf("%d%s", d/unit.length, unit.name))
			d %= unit.length
		}
	}
	if d > 0 {
		parts = append(parts, decimal(float64(d.Milliseconds())/1000)+"s")
	}
	return strings.Join(parts, " ")
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// Percent rounds a share of 0 to 1. Only none is 0%, and only all is 100%.
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.01:
		return "<1%"
	case share > 0.99 && share < 1:
		return ">99%"
	}
	return decimal(math.Round(share*100)) + "%"
}

// ExactPercent gives a share of 0 to 1 to six significant digits.
func ExactPercent(share float64) string { return decimal(significant(share*100, 6)) + "%" }
