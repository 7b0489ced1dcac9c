package extract

import (
	"cmp"
	"strconv"
	"strings"
)

// wordNumbering counts the paragraphs of lists and numbered headings. A file
// does not store "4.2", though people cite it.
type wordNumbering map[string]*wordList

const wordLevels = 9

type wordList struct {
	*wordListFormat
	// restarts holds the numbers at which this list starts levels again, until it is first used.
	restarts map[int]int
}

// wordListFormat is shared by the lists that go on counting from each other.
type wordListFormat struct {
	levels [wordLevels]wordLevel
	// counts are of the paragraphs since each level last started.
	counts [wordLevels]int
}

type wordLevel struct {
	start int
	// kind is "decimal", "lowerLetter", "bullet" or the like. In pattern, %1 is the outermost level's number.
	kind, pattern string
}

func readWordNumbering(o *office, part string) wordNumbering {
	lists, shared := wordNumbering{}, map[string]*wordListFormat{}
	for n := range o.each(part, "abstractNum", "num") {
		if len(lists)+len(shared) > maxNodes/wordLevels {
			o.fail(Refuse(TooLarge, "the file has more than %d lists, which is the limit", maxNodes/wordLevels))
		}
		if n.name == "abstractNum" {
			format := &wordListFormat{}
			for _, level := range n.find("lvl") {
				format.levels[wordLevelIndex(number(level.attr("ilvl")))] = wordLevel{
					start:   number(cmp.Or(level.child("start").attr("val"), "1")),
					kind:    level.child("numFmt").attr("val"),
					pattern: level.child("lvlText").attr("val"),
				}
			}
			shared[n.attr("abstractNumId")] = format
		} else if format := shared[n.child("abstractNumId").attr("val")]; format != nil {
			list := &wordList{wordListFormat: format, restarts: map[int]int{}}
			for _, override := range n.find("lvlOverride") {
				if start := override.child("startOverride"); start != nil {
					list.restarts[wordLevelIndex(number(override.attr("ilvl")))] = number(start.attr("val"))
				}
			}
			lists[n.attr("numId")] = list
		}
	}
	return lists
}

func wordLevelIndex(level int) int { return min(max(level, 0), wordLevels-1) }

// next counts a paragraph, and returns its label, which is "" for a bullet.
func (n wordNumbering) next(id string, level int) (label string, isItem bool) {
	list, level := n[id], wordLevelIndex(level)
	if list == nil {
		return "", false
	}
	if start, restarts := list.restarts[level]; restarts {
		list.counts[level] = start - list.levels[level].start
		delete(list.restarts, level)
	}
	list.counts[level]++
	clear(list.counts[level+1:])
	const longestPattern = 100
	own := list.levels[level]
	if own.kind == "bullet" || own.kind == "none" || len(own.pattern) > longestPattern {
		return "", own.kind != "none"
	}
	label = own.pattern
	for i, outer := range list.levels[:level+1] {
		label = strings.ReplaceAll(label, "%"+strconv.Itoa(i+1), spellNumber(outer.start+max(list.counts[i], 1)-1, outer.kind))
	}
	return label, true
}

func spellNumber(n int, kind string) string {
	spelled := strconv.Itoa(n)
	switch {
	case n < 1 || n >= 400:
	case strings.HasSuffix(kind, "Letter"):
		spelled = strings.Repeat(string(rune('a'+(n-1)%26)), (n-1)/26+1)
	case strings.HasSuffix(kind, "Roman"):
		tens := []string{"", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"}
		ones := []string{"", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"}
		spelled = strings.Repeat("c", n/100) + tens[n/10%10] + ones[n%10]
	}
	if strings.HasPrefix(kind, "upper") {
		return strings.ToUpper(spelled)
	}
	return spelled
}
