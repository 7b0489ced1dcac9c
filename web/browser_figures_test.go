//go:build integration

package web_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"perch/shared/fleet"
)

func TestIntegrationATapShowsTheExactFigureOnAPhone(t *testing.T) {
	s := newSite(t)
	s.report("coder", "1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 1999, CostUSD: 1.23456}})
	s.Advance(5 * time.Minute)
	b := openTab(t, s.URL)
	b.signIn(s.Admin)
	run(b, chromedp.EmulateViewport(360, 740))
	b.open("/usage")

	for selector, exact := range map[string]string{
		"#summary .stat:nth-child(2) .rounded": "1,999",
		"#breakdowns td:last-child .rounded":   "$1.23456",
		".chart g:last-of-type":                ": $1.23456",
	} {
		b.click(selector)
		b.sees("#exact", exact)
		b.until(`(box => box.left >= 0 && box.right <= innerWidth && box.top >= 0)(document.querySelector("#exact").getBoundingClientRect())`)
		b.click("h1")
		b.until(`!document.querySelector("#exact").checkVisibility()`)
	}
}
