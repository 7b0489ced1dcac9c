package input

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/text"
)

// How a field's name ends says more of it than its type does.
var (
	// A measurement is rounded to a whole number. A fraction of anything else, such as a line, is refused.
	measurementEndings = []string{"_ms", "_seconds", "_tokens"}
	// An id that is a number is the same id when written as 42.0.
	idEndings = []string{"_id", "_key"}
	// These are times even where they are kept as text, so that an empty one can clear them.
	timeEndings = []string{"_at", "_until"}
)

func endsIn(field string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(field, ending) })
}

// maxSpelling is longer than any number, boolean or time.
const maxSpelling = 100

// respell returns a single value as JSON of the schema's type, or nil and what it must be.
func (s *Schema) respell(field string, v text.JSONValue) (spelled []byte, want string) {
	isString, isNumber := v.First() == '"', v.First() == '-' || '0' <= v.First() && v.First() <= '9'
	var text string
	if v.End-v.Start <= maxSpelling {
		text = strings.TrimSpace(v.String())
	}
	if s.isTime || s.Type == "string" && endsIn(field, timeEndings) {
		if at, ok := Time(text); ok {
			return strconv.AppendQuote(nil, at.Format(time.RFC3339Nano)), ""
		}
	}
	switch {
	case s.isTime:
		return nil, "an RFC 3339 time, such as 2027-01-31T09:00:00Z, or Unix time"
	case s.Type == "string" && isString:
		return s.respellChoice(field, text, v.Bytes()), ""
	case s.Type == "string" && isNumber && endsIn(field, idEndings):
		return strconv.AppendQuote(nil, strings.TrimSuffix(v.String(), ".0")), ""
	case s.Type == "string" && isNumber:
		return strconv.AppendQuote(nil, v.String()), ""
	case s.Type == "boolean" && booleans[strings.ToLower(text)] != "":
		return []byte(booleans[strings.ToLower(text)]), ""
	case s.Type == "number":
		if n, ok := number(text); ok {
			return strconv.AppendFloat(nil, n, 'g', -1, 64), ""
		}
	case s.Type == "integer":
		if n, ok := integer(text, endsIn(field, measurementEndings)); ok {
			return strconv.AppendInt(nil, n, 10), ""
		}
	}
	return nil, typeNames[s.Type]
}

// respellChoice returns the enum's value that a word is in any letter case, or else the
// JSON as it was written. A state is left alone, because MCPolly's API refuses "Running".
func (s *Schema) respellChoice(field, word string, written []byte) []byte {
	for _, value := range s.Enum {
		choice, _ := value.(string)
		if choice != word && strings.EqualFold(choice, word) && field != "state" {
			return strconv.AppendQuote(nil, choice)
		}
	}
	return written
}

var booleans = map[string]string{"true": "true", "1": "true", "false": "false", "0": "false"}

// decimal leaves out what ParseFloat alone would take: Inf, NaN and hexadecimal.
var decimal = text.LazyRegexp(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func number(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && decimal().MatchString(text)
}

func integer(text string, round bool) (int64, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	n, ok := number(text)
	if round {
		n = math.Round(n)
	}
	return int64(n), ok && n == math.Trunc(n) && math.Abs(n) < math.MaxInt64
}

// timeLayouts take a fraction of a second too. None has a zone's abbreviation,
// which can stand for several zones, or a day and a month that could be swapped.
var timeLayouts = func() (layouts []string) {
	for _, clock := range []string{
		"2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", "20060102T150405", "2006/01/02 15:04:05",
		"Mon, 2 Jan 2006 15:04:05", "Mon Jan 2 2006 15:04:05",
	} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", " UTC", " GMT", " GMT-0700", " -0700 MST"} {
			layouts = append(layouts, clock+zone)
		}
	}
	return append(layouts, time.DateOnly, "Mon Jan _2 15:04:05 UTC 2006")
}()

// zoneName is what Java and JavaScript write after an offset.
var zoneName = text.LazyRegexp(`([+-]\d\d:?\d\d|Z) ?[\[(].*[\])]$`)

// Time reads a time, and returns it in UTC. One with no zone is in UTC, as
// Perch writes its own. Unix time may be in seconds, milliseconds, microseconds
// or nanoseconds, which its size tells apart from 2001 to 2286.
func Time(text string) (time.Time, bool) {
	if n, ok := number(text); ok {
		return unixTime(n)
	}
	text, _, _ = strings.Cut(text, " m=") // Go prints its monotonic clock after a time
	text = zoneName().ReplaceAllString(strings.ToUpper(text), "$1")
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			at = at.UTC()
			return at, at.Year() >= 0 && at.Year() <= 9999
		}
	}
	return time.Time{}, false
}

func unixTime(n float64) (time.Time, bool) {
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := n / perSecond; seconds >= 1e9 && seconds < 1e10 {
			return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC(), true
		}
	}
	return time.Time{}, false
}
