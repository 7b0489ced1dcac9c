package channel

import (
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/figure"
)

// digestChars is about how long a group's text may be.
const digestChars = 2400

// digest is the text of a group, in the most detailed form that fits. One
// agent's many alerts shrink to a line, so that they crowd out no other agent's.
func digest(alerts []Alert) string {
	for _, form := range []func([]Alert) []string{lineForEachAlert, lineForEachAgentAndEvent} {
		if text := lines(form(alerts)...); len(text) <= digestChars {
			return text
		}
	}
	return lines(lineForEachEvent(alerts)...)
}

func digestLine(a Alert, lead string) string {
	line := fmt.Sprintf("%s (%s): %s%s", oneLine(a.Title()), a.Label(), lead, cut(oneLine(a.Message), 160))
	if about := a.About(); about != "" {
		line += " [" + cut(about, 250) + "]"
	}
	return line
}

func lineForEachAlert(alerts []Alert) (all []string) {
	for _, a := range alerts {
		all = append(all, digestLine(a, ""))
	}
	return all
}

// lineForEachAgentAndEvent shows the latest alert of each, in their order.
func lineForEachAgentAndEvent(alerts []Alert) (all []string) {
	type subject struct{ agent, label string }
	total, seen := map[subject]int{}, map[subject]int{}
	for _, a := range alerts {
		total[subject{a.Title(), a.Label()}]++
	}
	for _, a := range alerts {
		s := subject{a.Title(), a.Label()}
		seen[s]++
		switch {
		case total[s] == 1:
			all = append(all, digestLine(a, ""))
		case seen[s] == total[s]:
			all = append(all, digestLine(a, figure.Plural(total[s], "alert")+", the latest: "))
		}
	}
	return all
}

// lineForEachEvent names the agents under each event, the ends of incidents last.
func lineForEachEvent(alerts []Alert) (all []string) {
	var firings, ends []string
	names := map[string][]string{}
	for _, a := range alerts {
		label := a.Label()
		switch {
		case names[label] != nil:
		case a.Condition == Recovered:
			ends = append(ends, label)
		default:
			firings = append(firings, label)
		}
		names[label] = append(names[label], oneLine(a.Title()))
	}
	for _, label := range slices.Concat(firings, ends) {
		agents := slices.Compact(slices.Sorted(slices.Values(names[label])))
		all = append(all, fmt.Sprintf("%s, %s: %s", label, figure.Plural(len(agents), subjectNoun(alerts)), cut(strings.Join(agents, ", "), digestChars/len(names))))
	}
	return all
}
