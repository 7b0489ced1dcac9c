package numfmt

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// date shows a number of days as a date, a time or a duration.
func (s section) date(days float64, from1904 bool) string {
	const lastDay, dayMillis = 2_958_465, 86_400_000 // the end of 9999
	if days < 0 || days > lastDay {
		return General(days)
	}
	epoch := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	if from1904 {
		epoch = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	} else if days < 61 { // Excel counts a 29 February 1900
		epoch = epoch.AddDate(0, 0, 1)
	}
	step := 1000 / math.Pow10(min(countDigits(s.tokens), 3))
	millis := int64(math.Round(days*dayMillis/step) * step)
	at := time.UnixMilli(epoch.UnixMilli() + millis).UTC()

	var shown strings.Builder
	decimals := fmt.Sprintf("%03d", millis%1000)
	for i, t := range s.tokens {
		switch {
		case t.kind == datePart:
			shown.WriteString(s.datePart(i, at))
		case t.kind == elapsed:
			unit := map[byte]int64{'h': 3_600_000, 'm': 60_000, 's': 1000}[t.text[0]]
			fmt.Fprintf(&shown, "%0*d", len(t.text), millis/unit)
		case t.kind == meridiem:
			shown.WriteString(at.Format("PM")[:len(t.text)])
		case t.kind == digit && decimals != "":
			shown.WriteString(decimals[:1])
			decimals = decimals[1:]
		default:
			shown.WriteString(t.text)
		}
	}
	return strings.TrimSpace(shown.String())
}

func (s section) datePart(i int, at time.Time) string {
	code := s.tokens[i].text
	// layouts are for one letter, two, and so on.
	layout := func(layouts ...string) string { return at.Format(layouts[min(len(code), len(layouts))-1]) }
	switch {
	case code[0] == 'y':
		return layout("06", "06", "2006")
	case code[0] == 'd':
		return layout("2", "02", "Mon", "Monday")
	case code[0] == 's':
		return layout("5", "05")
	case code[0] == 'h' && s.has(meridiem):
		return layout("3", "03")
	case code[0] == 'h':
		return fmt.Sprintf("%0*d", min(len(code), 2), at.Hour())
	case len(code) <= 2 && s.isMinute(i):
		return layout("4", "04")
	case len(code) == 5:
		return at.Format("Jan")[:1]
	}
	return layout("1", "01", "Jan", "January")
}

// isMinute reports whether an m follows the hour or comes before the second.
func (s section) isMinute(i int) bool {
	isPart := func(t token) bool { return t.kind == datePart || t.kind == elapsed }
	for _, t := range slices.Backward(s.tokens[:i]) {
		if isPart(t) {
			if t.text[0] == 'h' {
				return true
			}
			break
		}
	}
	next := slices.IndexFunc(s.tokens[i+1:], isPart)
	return next >= 0 && s.tokens[i+1+next].text[0] == 's'
}
