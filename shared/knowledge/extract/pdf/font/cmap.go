package font

import (
	"cmp"
	"slices"
	"sort"

	"perch/shared/knowledge/extract/pdf/object"
)

// cmap maps a font's codes to text or to the numbers of its glyphs.
type cmap struct {
	// spaces say how long the codes are that start with each byte.
	spaces      [256]uint8
	texts, cids ranges
}

// codeRange gives the codes from low to high values that count up from text or number.
type codeRange struct {
	low, high uint32
	// text is UTF-16.
	text   string
	number float64
}

type ranges []codeRange

func (r ranges) sort() {
	slices.SortStableFunc(r, func(a, b codeRange) int { return cmp.Compare(a.low, b.low) })
}

func (r ranges) find(code uint32) (codeRange, bool) {
	const mostOverlaps = 8
	after := sort.Search(len(r), func(i int) bool { return r[i].low > code })
	for _, found := range slices.Backward(r[max(after-mostOverlaps, 0):after]) {
		if code <= found.high {
			return found, true
		}
	}
	return codeRange{}, false
}

// text returns "" for a code that it lacks.
func (m *cmap) text(code uint32) string {
	found, _ := m.texts.find(code)
	units := []byte(found.text)
	if len(units) == 1 {
		units = []byte{0, units[0]}
	}
	if len(units) < 2 {
		return ""
	}
	last := codeOf(string(units[len(units)-2:])) + code - found.low
	units[len(units)-2], units[len(units)-1] = byte(last>>8), byte(last)
	return object.UTF16(string(units))
}

func codeOf(bytes string) (code uint32) {
	for i := range len(bytes) {
		code = code<<8 | uint32(bytes[i])
	}
	return code
}

// rangeBytes is roughly what a codeRange takes, as counted towards the file's limit.
const rangeBytes = 100

// cmap returns an empty map for what is no stream.
func (l *Loader) cmap(o object.Object) *cmap {
	stream := l.file.Stream(o)
	if l.cmaps[stream] != nil {
		return l.cmaps[stream]
	}
	m := &cmap{}
	l.cmaps[stream] = m
	data, _ := l.file.Data(stream) // the codes past any damage have no text
	var operands object.Array
	for s := object.NewScanner(data); ; {
		o, more := s.Next()
		if !more || !l.file.Spend(rangeBytes/2) {
			break
		}
		if keyword, isKeyword := o.(object.Keyword); isKeyword {
			l.addEntries(m, keyword, operands)
			operands = operands[:0]
			continue
		}
		list, _ := o.(object.Array)
		l.file.Spend(len(list) * rangeBytes)
		operands = append(operands, o)
	}
	m.texts.sort()
	m.cids.sort()
	return m
}

func (l *Loader) addEntries(m *cmap, keyword object.Keyword, operands object.Array) {
	const longestText = 128
	f := l.file
	target := func(low, high uint32, value object.Object) codeRange {
		text := f.Bytes(value)
		return codeRange{low: low, high: high, text: text[:min(len(text), longestText)], number: f.Number(value)}
	}
	size := 2
	if keyword == "endbfrange" || keyword == "endcidrange" {
		size = 3
	}
	for ; len(operands) >= size; operands = operands[size:] {
		low, high := codeOf(f.Bytes(operands[0])), codeOf(f.Bytes(operands[size-2]))
		switch value := operands[size-1]; keyword {
		case "endcodespacerange":
			if first, last := f.Bytes(operands[0]), f.Bytes(value); first != "" && last != "" {
				for b := int(first[0]); b <= int(last[0]); b++ {
					m.spaces[b] = uint8(min(len(first), 4))
				}
			}
		case "endcidchar", "endcidrange":
			m.cids = append(m.cids, target(low, high, value))
		case "endbfchar", "endbfrange":
			list, isList := value.(object.Array)
			if !isList {
				m.texts = append(m.texts, target(low, high, value))
			}
			for i, each := range list {
				m.texts = append(m.texts, target(low+uint32(i), low+uint32(i), each))
			}
		}
	}
}
