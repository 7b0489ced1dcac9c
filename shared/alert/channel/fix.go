package channel

import (
	"fmt"
	"strings"
)

// knownFixes is what a card says of its alerts' fixes: each once, and in a
// group with the first agent that it is for.
func knownFixes(alerts []Alert) string {
	if len(alerts) == 1 && alerts[0].KnownFix != "" {
		return "Known fix: " + strings.TrimSpace(printable(alerts[0].KnownFix))
	}
	var fixed []Alert
	seen := map[string]bool{"": true}
	for _, a := range alerts {
		if !seen[a.KnownFix] {
			seen[a.KnownFix] = true
			fixed = append(fixed, a)
		}
	}
	const allChars, leastChars = 1000, 120
	var all []string
	for _, a := range fixed {
		all = append(all, fmt.Sprintf("Known fix for %s: %s", cut(oneLine(a.Title()), 60), cut(oneLine(a.KnownFix), max(allChars/len(fixed), leastChars))))
	}
	return lines(all...)
}

// body is the card's text and then its fixes, fitted as fit does. If both are
// long each gets half, so that a long error cannot crowd out its fix.
func (c card) body(limit int, size func(string) int, escape func(string) string) string {
	if c.fixes == "" {
		return fit(c.text, limit, size, escape)
	}
	const gap = "\n\n"
	room := limit - size(gap)
	fixes := fit(c.fixes, max(room/2, room-size(escape(c.text))), size, escape)
	return fit(c.text, room-size(fixes), size, escape) + gap + fixes
}
