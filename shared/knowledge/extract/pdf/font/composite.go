package font

import (
	"cmp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"

	"perch/shared/knowledge/extract/pdf/object"
)

// composite is a font whose codes may have several bytes.
type composite struct {
	file             *object.File
	codes, toUnicode *cmap
	// charset, unless nil, is the encoding of text that the codes are in.
	charset      encoding.Encoding
	collection   collection
	widths       ranges
	defaultWidth float64
	seen         map[string]Glyph
}

var utf16 = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)

func (l *Loader) composite(dict, descendant object.Dict) *composite {
	f := l.file
	c := &composite{file: f, codes: l.cmap(dict["Encoding"]), toUnicode: l.cmap(dict["ToUnicode"]), defaultWidth: 1000, seen: map[string]Glyph{}}
	c.charset = charsetOf(string(f.Name(dict["Encoding"])))
	if descendant["DW"] != nil {
		c.defaultWidth = f.Number(descendant["DW"])
	}
	// The list has "first [width width …]" and "first last width".
	for list := f.Array(descendant["W"]); len(list) >= 2 && f.Spend(rangeBytes); {
		first := uint32(f.Int(list[0]))
		if each := f.Array(list[1]); each != nil || len(list) == 2 {
			f.Spend(len(each) * rangeBytes / 2)
			for i, width := range each {
				c.widths = append(c.widths, codeRange{low: first + uint32(i), high: first + uint32(i), number: f.Number(width)})
			}
			list = list[2:]
		} else {
			c.widths = append(c.widths, codeRange{low: first, high: uint32(f.Int(list[1])), number: f.Number(list[2])})
			list = list[3:]
		}
	}
	c.widths.sort()
	if strings.HasPrefix(string(f.Name(dict["ToUnicode"])), "Identity") {
		c.toUnicode = &cmap{texts: ranges{{high: 0xffff, text: "\x00\x00"}}}
	}
	ordering := f.Bytes(f.Dict(descendant["CIDSystemInfo"])["Ordering"])
	if _, loaded := l.collections[ordering]; !loaded && !strings.Contains(ordering, ".") {
		l.collections[ordering] = table(ordering)
	}
	c.collection = l.collections[ordering]
	return c
}

// charsetOf returns the encoding of one of the character maps that every viewer has, or nil for Identity.
func charsetOf(name string) encoding.Encoding {
	switch {
	case strings.Contains(name, "UCS2") || strings.Contains(name, "UTF16"):
		return utf16
	case strings.Contains(name, "RKSJ"):
		return japanese.ShiftJIS
	case strings.HasPrefix(name, "EUC"):
		return japanese.EUCJP
	case strings.HasPrefix(name, "GB"):
		return simplifiedchinese.GBK
	case strings.Contains(name, "B5"):
		return traditionalchinese.Big5
	case strings.HasPrefix(name, "KSC"):
		return korean.EUCKR
	}
	return nil
}

func (c *composite) codeLength(first byte) int {
	switch {
	case c.charset == nil:
		return cmp.Or(int(c.codes.spaces[first]), 2)
	case c.charset == utf16 && first >= 0xd8 && first <= 0xdb: // a surrogate pair
		return 4
	case c.charset == utf16:
		return 2
	case first < 0x80 || c.charset == japanese.ShiftJIS && first >= 0xa0 && first < 0xe0:
		return 1
	}
	return 2
}

func (c *composite) next(codes string) (Glyph, int) {
	code := codes[:min(c.codeLength(codes[0]), len(codes))]
	g, seen := c.seen[code]
	if !seen {
		g = c.glyph(code)
		c.seen[strings.Clone(code)] = g
		c.file.Spend(rangeBytes)
	}
	return g, len(code)
}

func (c *composite) glyph(bytes string) Glyph {
	code := codeOf(bytes)
	g := Glyph{Text: cleaned(c.toUnicode.text(code)), Width: c.defaultWidth / 1000}
	cid := code
	if found, ok := c.codes.cids.find(code); ok {
		cid = uint32(found.number) + code - found.low
	}
	if c.charset != nil {
		decoded, _ := c.charset.NewDecoder().String(bytes) // it replaces what it cannot read
		g.Text = cmp.Or(g.Text, cleaned(decoded))
		if code < ' ' || code > '~' {
			return g
		}
		cid, g.Width = code-' '+1, 0.5 // each collection starts with ASCII
	}
	if found, ok := c.widths.find(cid); ok {
		g.Width = found.number / 1000
	}
	g.Text = cmp.Or(g.Text, cleaned(c.collection.text(cid)))
	return g
}
