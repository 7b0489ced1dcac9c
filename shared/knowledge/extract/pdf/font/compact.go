package font

import (
	"slices"
	"strings"
)

// compactFont reads a font in the Compact Font Format. Past its end, it reads zeros.
type compactFont struct {
	data []byte
	at   int
}

func (c *compactFont) number(size int) (n int) {
	for range size {
		n <<= 8
		if c.at >= 0 && c.at < len(c.data) {
			n |= int(c.data[c.at])
		}
		c.at++
	}
	return n
}

// index reads a list of byte strings.
func (c *compactFont) index() (items [][]byte) {
	count := c.number(2)
	if count == 0 {
		return nil
	}
	size := min(c.number(1), 4)
	base := c.at + (count+1)*size - 1
	start := base + c.number(size)
	for range count {
		end := base + c.number(size)
		if start < 0 || end < start || end > len(c.data) {
			return nil
		}
		items, start = append(items, c.data[start:end]), end
	}
	c.at = start
	return items
}

// lastOperands returns the last operand of each operator in a dictionary.
func lastOperands(dict []byte) (operands [22]int) {
	c, last := compactFont{data: dict}, 0
	for c.at < len(dict) {
		switch b := c.number(1); {
		case b == 12: // an operator of two bytes
			c.number(1)
		case b < len(operands):
			operands[b] = last
		case b == 28:
			last = c.number(2)
		case b == 29:
			last = c.number(4)
		case b == 30: // a real number
			for c.at < len(dict) && c.number(1)&0xf != 0xf {
				last = 0
			}
		case b <= 246:
			last = b - 139
		default: // negative from 251 on, which no offset is
			last = (b-247)<<8 + c.number(1) + 108
		}
	}
	return operands
}

// compactEncoding returns the names of the glyphs in a font's encoding, or none if that is a standard one.
func compactEncoding(data []byte) (names [256]string) {
	const charsetOperator, encodingOperator, lastPredefined = 15, 16, 2
	c := compactFont{data: data, at: 2}
	c.at = c.number(1)
	c.index() // the fonts' names
	dicts, ownStrings := c.index(), c.index()
	if len(dicts) == 0 {
		return names
	}
	offsets := lastOperands(dicts[0])
	if offsets[encodingOperator] <= lastPredefined {
		return names
	}
	codes := c.codes(offsets[encodingOperator])
	ids := make([]int, len(codes))
	for i := range ids {
		ids[i] = i + 1
	}
	if offsets[charsetOperator] > lastPredefined {
		ids = c.stringIDs(offsets[charsetOperator], len(codes))
	}
	standard := standardStrings()
	for i, code := range codes {
		const firstOwn = 391
		if id := ids[i]; id < len(standard) {
			names[code] = standard[id]
		} else if id >= firstOwn && id-firstOwn < len(ownStrings) {
			names[code] = string(ownStrings[id-firstOwn][:min(len(ownStrings[id-firstOwn]), 64)])
		}
	}
	return names
}

// codes returns the code of each glyph from the second on.
func (c *compactFont) codes(offset int) (codes []byte) {
	c.at = offset
	hasRanges := c.number(1)&1 == 1
	for range c.number(1) {
		first, more := c.number(1), 0
		if hasRanges {
			more = c.number(1)
		}
		for i := range more + 1 {
			codes = append(codes, byte(first+i))
		}
	}
	return codes
}

// stringIDs returns the numbers of the names of n glyphs from the second on.
func (c *compactFont) stringIDs(offset, n int) (ids []int) {
	c.at = offset
	countSize := min(c.number(1), 2)
	for len(ids) < n {
		first, more := c.number(2), c.number(countSize)
		for i := range min(more+1, n) {
			ids = append(ids, first+i)
		}
	}
	return ids
}

// standardStrings returns the names that every compact font has, by number, up to the ligatures.
func standardStrings() []string {
	encoded := slices.DeleteFunc(slices.Clone(latin().Standard[:]), func(name string) bool { return name == "" })
	names := slices.Concat([]string{""}, encoded, strings.Fields(`onesuperior logicalnot mu trademark Eth onehalf plusminus Thorn
		onequarter divide brokenbar degree thorn threequarters twosuperior registered minus eth multiply threesuperior copyright`))
	accented := strings.Fields(`Aacute Acircumflex Adieresis Agrave Aring Atilde Ccedilla Eacute Ecircumflex Edieresis Egrave
		Iacute Icircumflex Idieresis Igrave Ntilde Oacute Ocircumflex Odieresis Ograve Otilde Scaron
		Uacute Ucircumflex Udieresis Ugrave Yacute Ydieresis Zcaron`)
	names = append(names, accented...)
	for _, name := range accented {
		names = append(names, strings.ToLower(name))
	}
	const firstLigature = 266
	return slices.Concat(names, make([]string, firstLigature-len(names)), []string{"ff", "ffi", "ffl"})
}
