package frame

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strings"
	"time"

	"perch/shared/base/figure"
	"perch/shared/base/text"
	"perch/shared/base/urlpath"

	"github.com/dustin/go-humanize"
)

// funcs are what every template can call.
func (d *Dashboard) funcs() template.FuncMap {
	return template.FuncMap{
		"asset":        d.assets.url,
		"icon":         d.icon,
		"now":          d.Now,
		"ago":          d.ago,
		"duration":     duration,
		"millis":       millis,
		"number":       func(n any) string { return figure.Count(whole(n)) },
		"compact":      compact,
		"bytes":        func(n any) string { return humanize.IBytes(uint64(whole(n))) },
		"plural":       func(n any, noun string) string { return figure.Plural(whole(n), noun) },
		"percent":      percent,
		"shortCost":    shortCost,
		"exactDollars": figure.ExactDollars,
		"clip":         func(chars int, s string) string { return text.Chars(s, chars) },
		"json":         IndentJSON,
		"segment":      urlpath.Segment,
		"diff":         diff,
	}
}

func (d *Dashboard) icon(name string) template.HTML {
	href := d.assets.urls["icons.svg"] + "#" + template.HTMLEscapeString(name)
	return template.HTML(`<svg class="icon" aria-hidden="true"><use href="` + href + `"/></svg>`)
}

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

// IndentJSON lays out JSON for reading. Anything else is shown as it is.
func IndentJSON(raw []byte) string {
	indents := 0
	for _, depth := range text.JSONTokens(raw) {
		indents += depth
	}
	if indents > 16*len(raw) { // nested so deeply that its indentation would dwarf it
		return string(raw)
	}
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
