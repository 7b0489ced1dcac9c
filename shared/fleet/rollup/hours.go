package rollup

import (
	"slices"
	"time"
)

const keptHours = 24

// Hours counts something for each of the latest 24 hours in which it was
// counted. It is small enough to live inside another record.
type Hours struct {
	// Last is the newest hour, in hours since 1970. Counts[i] is i hours before.
	Last   int64 `json:"last"`
	Counts []int `json:"counts"`
}

func hourOf(t time.Time) int64 { return t.Unix() / 3600 }

// One counts one thing that happened at t.
func One(t time.Time) Hours { return Hours{hourOf(t), []int{1}} }

// Plus returns the sum of two counts.
func (h Hours) Plus(g Hours) Hours {
	if len(g.Counts) == 0 {
		return h
	}
	sum := Hours{Last: max(h.Last, g.Last)}
	for back := range int64(keptHours) {
		sum.Counts = append(sum.Counts, max(h.at(sum.Last-back)+g.at(sum.Last-back), 0))
	}
	for len(sum.Counts) > 0 && sum.Counts[len(sum.Counts)-1] == 0 {
		sum.Counts = sum.Counts[:len(sum.Counts)-1]
	}
	return sum
}

// Less takes back one thing that happened at t.
func (h Hours) Less(t time.Time) Hours { return h.Plus(Hours{hourOf(t), []int{-1}}) }

func (h Hours) at(hour int64) int {
	if back := h.Last - hour; back >= 0 && back < int64(len(h.Counts)) {
		return h.Counts[back]
	}
	return 0
}

// Until returns the counts of the 24 hours up to now's, oldest first.
func (h Hours) Until(now time.Time) []int {
	counts := make([]int, keptHours)
	for back := range counts {
		counts[back] = h.at(hourOf(now) - int64(back))
	}
	slices.Reverse(counts)
	return counts
}
