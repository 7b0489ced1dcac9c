package pdf

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/text"
)

// pageNumber finds "12", "- 12 -" or "12/40" apart from other words, and "Page 12 of 40" anywhere.
var pageNumber = text.LazyRegexp(`(?i)(?:^|\t)[-– ]*(\d{1,5})(?: ?(?:/|of) ?\d+)?[-– ]*(?:\t|$)|\bpage (\d{1,5})(?: ?(?:/|of) ?\d+)?(?:\t|$)`)

// withoutRunningText leaves out page numbers, and all but the first of a header or footer that pages repeat.
func withoutRunningText(blocks []block, bodySize float64) []block {
	// Numbers are the pages' own if several are as far from the count of pages.
	offsets := map[int]int{0: 1}
	for _, b := range blocks {
		if number, _, found := cutPageNumber(b); found {
			offsets[number-b.page]++
		}
	}
	type running struct {
		text   string
		height float64
	}
	first := map[running]int{}
	for i := range blocks {
		b := &blocks[i]
		if number, rest, found := cutPageNumber(*b); found && offsets[number-b.page] > 1 {
			b.lines[len(b.lines)-1].text, b.running = rest, true
			b.lines = slices.DeleteFunc(b.lines, func(l line) bool { return l.text == "" })
		}
		if !b.marginal && !b.turned || len(b.lines) == 0 || b.marginal && b.fontSize() > largerType*bodySize {
			continue
		}
		key := running{text: b.plainText(), height: math.Round(b.top / 4)}
		if earlier, seen := first[key]; seen && blocks[earlier].page != b.page {
			blocks[earlier].running, b.lines = true, nil
		} else {
			first[key] = i
		}
	}
	return slices.DeleteFunc(blocks, func(b block) bool { return len(b.lines) == 0 && b.rows == nil })
}

// cutPageNumber returns the number in a marginal block's last line, and the rest of that line.
func cutPageNumber(b block) (number int, rest string, found bool) {
	if !b.marginal {
		return 0, "", false
	}
	words := b.lines[len(b.lines)-1].text
	match := pageNumber().FindStringSubmatch(words)
	if match == nil {
		return 0, "", false
	}
	number, _ = strconv.Atoi(match[1] + match[2]) // the pattern has checked it
	return number, strings.TrimSpace(strings.Replace(words, match[0], "\t", 1)), true
}

func (b block) plainText() string {
	words := make([]string, len(b.lines))
	for i, l := range b.lines {
		words[i] = l.text
	}
	return strings.Join(words, " ")
}
