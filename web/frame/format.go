package frame

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"reflect"
	"strings"
	"time"

	"perch/shared/base/text"

	"github.com/dustin/go-humanize"
)

// funcs are what every template can call.
func (d *Dashboard) funcs() template.FuncMap {
	return template.FuncMap{
		"asset":    d.assets.url,
		"icon":     d.icon,
		"now":      d.Now,
		"ago":      d.ago,
		"duration": Duration,
		"number":   func(n any) string { return humanize.Comma(whole(n)) },
		"compact":  func(n any) string { return Compact(float64(whole(n))) },
		"bytes":    func(n any) string { return humanize.IBytes(uint64(whole(n))) },
		"plural":   func(n any, noun string) string { return Plural(whole(n), noun) },
		"percent":  Percent,
		"dollars":  Dollars,
		"clip":     func(chars int, s string) string { return text.Chars(s, chars) },
		"json":     IndentJSON,
		"segment":  url.PathEscape,
		"diff":     diff,
	}
}

func (d *Dashboard) icon(name string) template.HTML {
	href := d.assets.urls["icons.svg"] + "#" + template.HTMLEscapeString(name)
	return template.HTML(`<svg class="icon" aria-hidden="true"><use href="` + href + `"/></svg>`)
}

// whole lets templates pass any kind of number.
func whole(n any) int64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() }

// ago shows a time as relative. perch.js keeps it current, and turns the
// title into local time.
func (d *Dashboard) ago(t time.Time) template.HTML {
	if t.IsZero() {
		return `<span class="muted">never</span>`
	}
	t = t.UTC()
	return template.HTML(`<time datetime="` + t.Format(time.RFC3339) + `" title="` + t.Format(time.DateTime) + ` UTC">` +
		relative(d.Now().Sub(t)) + `</time>`)
}

func relative(since time.Duration) string {
	var amount string
	switch size := since.Abs(); {
	case size < 10*time.Second:
		return "just now"
	case size < time.Minute:
		amount = fmt.Sprintf("%ds", size/time.Second)
	case size < time.Hour:
		amount = fmt.Sprintf("%dm", size/time.Minute)
	case size < day:
		amount = fmt.Sprintf("%dh", size/time.Hour)
	default:
		amount = fmt.Sprintf("%dd", size/day)
	}
	if since < 0 {
		return "in " + amount
	}
	return amount + " ago"
}

const day = 24 * time.Hour

// Duration gives a length of time in its two largest units.
func Duration(d time.Duration) string {
	pair := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s %d%s", d/large, largeName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/large, largeName)
	}
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return d.Truncate(100 * time.Millisecond).String()
	case d < time.Hour:
		return pair(time.Minute, "m", time.Second, "s")
	case d < day:
		return pair(time.Hour, "h", time.Minute, "m")
	}
	return pair(day, "d", time.Hour, "h")
}

// Compact shortens a large count: 1.2M.
func Compact(n float64) string {
	value, unit := n, ""
	switch {
	case n >= 1e9:
		value, unit = n/1e9, "B"
	case n >= 1e6:
		value, unit = n/1e6, "M"
	case n >= 1e3:
		value, unit = n/1e3, "k"
	}
	return humanize.FtoaWithDigits(value, 1) + unit
}

// Plural gives a count with its noun: 1,200 runs.
func Plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Percent shows a share of 0 to 1, and never rounds a small one to nothing.
func Percent(share float64) string {
	if share > 0 && share < 0.01 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", share*100)
}

// Dollars shows cents, or four decimals of an amount below one cent.
func Dollars(amount float64) string {
	if amount > 0 && amount < 0.01 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return "$" + humanize.FormatFloat("#,###.##", amount)
}

// IndentJSON lays out JSON for reading. Anything else is shown as it is.
func IndentJSON(raw []byte) string {
	var out bytes.Buffer
	if json.Indent(&out, raw, "", "  ") != nil {
		return string(raw)
	}
	return out.String()
}

// diff shows a unified diff with its added and removed lines marked.
func diff(unified string) template.HTML {
	var out strings.Builder
	out.WriteString(`<pre class="diff">`)
	for line := range strings.Lines(unified) {
		text := template.HTMLEscapeString(line)
		switch line[0] {
		case '+':
			out.WriteString("<ins>" + text + "</ins>")
		case '-':
			out.WriteString("<del>" + text + "</del>")
		default:
			out.WriteString(text)
		}
	}
	return template.HTML(out.String() + "</pre>")
}
