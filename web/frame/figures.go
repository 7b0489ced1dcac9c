package frame

import (
	"html/template"
	"reflect"
	"time"

	"perch/shared/base/figure"
)

// rounded shows a short form. If that is not the whole figure, the exact one is
// its title, which perch.js also shows on a tap.
func rounded(short, exact string) template.HTML {
	if short == exact {
		return template.HTML(template.HTMLEscapeString(short))
	}
	return template.HTML(`<span class="rounded" title="` + template.HTMLEscapeString(exact) + `">` + template.HTMLEscapeString(short) + `</span>`)
}

func compact(n any) template.HTML {
	return rounded(figure.Compact(float64(whole(n))), figure.Count(whole(n)))
}

func duration(d time.Duration) template.HTML {
	return rounded(figure.Duration(d), figure.ExactDuration(d))
}

func millis(ms float64) template.HTML { return duration(time.Duration(ms * float64(time.Millisecond))) }

func percent(share float64) template.HTML {
	return rounded(figure.Percent(share), figure.ExactPercent(share))
}

// whole lets templates pass any kind of number.
func whole(n any) int64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() }
