package font

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract/pdf/object"
)

// simple returns the glyphs of a font that has one byte for each, and its Scale.
func (l *Loader) simple(dict object.Dict, name string) (glyphs *[256]Glyph, scale float64) {
	f := l.file
	glyphs = new([256]Glyph)
	descriptor := f.Dict(dict["FontDescriptor"])
	toUnicode := l.cmap(dict["ToUnicode"])
	encoded := l.encoding(dict, descriptor, name)

	unit := 0.001
	matrix := f.Numbers(dict["FontMatrix"], 6)
	if matrix != nil {
		unit = matrix[0]
	}
	widths, first := f.Array(dict["Widths"]), f.Int(dict["FirstChar"])
	standard := standardWidths(name)
	total, count := 0.0, 0.0
	for code := range glyphs {
		g := Glyph{Text: cmp.Or(cleaned(toUnicode.text(uint32(code))), cleaned(encoded[code]))}
		switch {
		case code >= first && code-first < len(widths):
			g.Width = f.Number(widths[code-first]) * unit
		case widths != nil:
			g.Width = f.Number(descriptor["MissingWidth"]) * unit
		case monospaceName().MatchString(name):
			g.Width = 0.6
		default:
			g.Width = cmp.Or(standard[encoded[code]], standard["n"], 500) * unit
		}
		if g.Width != 0 {
			total, count = total+math.Abs(g.Width), count+1
		}
		glyphs[code] = g
	}
	// A font of drawings may have any unit. Letters are about half as wide as their size.
	if average := total / count; matrix != nil && (average < 0.2 || average > 1.5) {
		return glyphs, 2 * average
	}
	return glyphs, 1
}

func standardWidths(name string) map[string]float64 {
	family := "Helvetica"
	switch {
	case strings.HasPrefix(name, "Symbol"):
		return latin().Widths["Symbol"]
	case strings.HasPrefix(name, "Times"):
		family = "Times"
	}
	if strings.Contains(name, "Bold") {
		family += "-Bold"
	}
	if strings.HasPrefix(name, "Times") && strings.Contains(name, "Italic") {
		family += "-Italic"
	}
	return latin().Widths[family]
}

// encoding returns the text of each code, by the font's encoding.
func (l *Loader) encoding(dict, descriptor object.Dict, name string) (texts [256]string) {
	f := l.file
	changes := f.Dict(dict["Encoding"])
	base := cmp.Or(f.Name(dict["Encoding"]), f.Name(changes["BaseEncoding"]))
	switch {
	case base == "MacRomanEncoding":
		texts = textsOfCharmap(charmap.Macintosh)
	case base == "WinAnsiEncoding" || f.Name(dict["Subtype"]) == "TrueType" && !strings.HasPrefix(name, "Symbol"):
		texts = textsOfCharmap(charmap.Windows1252)
	case strings.Contains(name, "Dingbats"):
		for code := range texts {
			texts[code] = "•"
		}
	default:
		for code, glyph := range l.ownEncoding(descriptor, name) {
			texts[code] = textOfName(glyph)
		}
	}
	code := 0
	for _, change := range f.Array(changes["Differences"]) {
		glyph, isName := f.Resolve(change).(object.Name)
		if !isName {
			code = f.Int(change)
			continue
		}
		if code >= 0 && code < len(texts) {
			texts[code] = cmp.Or(textOfName(string(glyph)), textOfNumberedName(string(glyph), code))
		}
		code++
	}
	return texts
}

func textsOfCharmap(characters *charmap.Charmap) (texts [256]string) {
	for code := ' '; int(code) < len(texts); code++ {
		texts[code] = string(characters.DecodeByte(byte(code)))
	}
	return texts
}

// textOfNumberedName reads a name that only repeats its code, such as the "a65" of TeX's bitmap fonts.
func textOfNumberedName(name string, code int) string {
	decimal, hex := strconv.Itoa(code), strconv.FormatInt(int64(code), 16)
	if len(name) > 5 || !strings.HasSuffix(name, decimal) && !strings.HasSuffix(strings.ToLower(name), hex) && name != string(rune(code)) {
		return ""
	}
	// TeX keeps ligatures and quotation marks below the space.
	tex := [' ']string{11: "ff", 12: "fi", 13: "fl", 14: "ffi", 15: "ffl", 16: "“", 17: "”", 21: "–", 22: "—", 27: "ff", 28: "fi", 29: "fl", 30: "ffi", 31: "ffl"}
	if code < len(tex) {
		return tex[code]
	}
	return string(rune(code))
}

var type1Entry = text.LazyRegexp(`dup +(\d{1,3}) */(\S+) +put`)

// ownEncoding returns the names of the glyphs in the encoding that a font's own file gives.
func (l *Loader) ownEncoding(descriptor object.Dict, name string) (names [256]string) {
	f := l.file
	if program := f.Stream(descriptor["FontFile"]); program != nil {
		data, _ := f.Data(program) // a damaged font may still have its encoding
		header, _, _ := strings.Cut(string(data[:min(len(data), 32<<10)]), "eexec")
		for _, entry := range type1Entry().FindAllStringSubmatch(header, len(names)) {
			if code, _ := strconv.Atoi(entry[1]); code < len(names) {
				names[code] = strings.Clone(entry[2])
			}
		}
	} else if program := f.Stream(descriptor["FontFile3"]); program != nil {
		data, _ := f.Data(program)
		names = compactEncoding(data)
	}
	switch {
	case names != [256]string{}:
		return names
	case strings.HasPrefix(name, "Symbol"):
		return latin().Symbol
	}
	return latin().Standard
}
