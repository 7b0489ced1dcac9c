package workspace

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"perch/shared/base/text"
)

const (
	maxDiffBytes = 32 << 10
	// maxComparedLines bounds what the diff library is given, which takes about 100 bytes for each line.
	maxComparedLines = 200_000
)

// commonEnds returns the lengths of the whole lines that two texts start with, and of those that they end with.
func commonEnds(a, b string) (head, tail int) {
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	head = strings.LastIndexByte(a[:head], '\n') + 1
	for tail < min(len(a), len(b))-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	_, whole, _ := strings.Cut(a[len(a)-tail:], "\n")
	return head, len(whole)
}

func firstLines(s string, n int) string {
	end := 0
	for line := range strings.Lines(s) {
		if n == 0 {
			break
		}
		end, n = end+len(line), n-1
	}
	return s[:end]
}

var hunkHeader = regexp.MustCompile(`(?m)^@@ -(\d+)(,\d+)? \+(\d+)(,\d+)? @@$`)

// unified returns a diff, and whether it shows only the start of the change.
func unified(name, before, after string) (diff string, cut bool) {
	head, tail := commonEnds(before, after)
	for range udiff.DefaultContextLines {
		head = strings.LastIndexByte(before[:max(head-1, 0)], '\n') + 1
	}
	tail -= len(firstLines(before[len(before)-tail:], udiff.DefaultContextLines))
	skipped := strings.Count(before[:head], "\n")
	before, after = before[head:len(before)-tail], after[head:len(after)-tail]

	shownBefore, shownAfter := firstLines(before, maxComparedLines), firstLines(after, maxComparedLines)
	diff = udiff.Unified(name, name, shownBefore, shownAfter)
	cut = len(shownBefore) < len(before) || len(shownAfter) < len(after)
	if last := strings.LastIndex(diff, "\n@@ "); cut && last != strings.Index(diff, "\n@@ ") {
		diff = diff[:last+1] // the last hunk may show only where the texts were cut
	}
	if len(diff) > maxDiffBytes {
		diff, cut = text.FirstBytes(diff, maxDiffBytes), true
	}
	return hunkHeader.ReplaceAllStringFunc(diff, func(header string) string {
		parts := hunkHeader.FindStringSubmatch(header)
		from, _ := strconv.Atoi(parts[1]) // they are digits
		to, _ := strconv.Atoi(parts[3])
		return fmt.Sprintf("@@ -%d%s +%d%s @@", skipped+from, parts[2], skipped+to, parts[4])
	}), cut
}
