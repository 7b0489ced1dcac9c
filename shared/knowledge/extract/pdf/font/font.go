// Package font turns the codes in a PDF's strings into characters and widths.
package font

import (
	"strings"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf/object"
)

// Glyph is what one code shows.
type Glyph struct {
	// Text is "" if the font does not say what the glyph means.
	Text string
	// Width is a fraction of the font's size.
	Width float64
}

// Font is a font as a page uses it.
type Font struct {
	Bold, Monospace bool
	// Vertical text runs down the page.
	Vertical bool
	// Scale is how many times its stated size the font looks.
	Scale float64

	// A font has one byte for each glyph, or is composite.
	simple    *[256]Glyph
	composite *composite
}

// Next returns the first glyph of a string that is not empty, and the length of its code.
func (f *Font) Next(codes string) (Glyph, int) {
	if f.composite != nil {
		return f.composite.next(codes)
	}
	return f.simple[codes[0]], 1
}

// Loader loads the fonts of one file.
type Loader struct {
	file        *object.File
	cmaps       map[*object.Stream]*cmap
	collections map[string]collection
}

// NewLoader returns a loader.
func NewLoader(file *object.File) *Loader {
	return &Loader{file: file, cmaps: map[*object.Stream]*cmap{}, collections: map[string]collection{}}
}

var (
	boldName      = text.LazyRegexp(`(?i)bold|black|heavy|demi|-medi(ital)?$|^(cm|sf|ec)(bx|b\d|ssbx|sx)|^lin(libertine|biolinum)[ot]?[bz]`)
	monospaceName = text.LazyRegexp(`(?i)mono($|[^t])|courier|consol|menlo|monaco|typewriter|nimbusmon|sourcecode|^(cm|sf|ec)(sl|i)?tt`)
)

// Load reads a font's dictionary. A missing font reads as Helvetica.
func (l *Loader) Load(dict object.Dict) *Font {
	const roughSize = 8 << 10
	f := l.file
	f.Spend(roughSize)
	name := string(f.Name(dict["BaseFont"]))
	name = name[strings.IndexByte(name, '+')+1:] // "ABCDEF+" marks a subset
	font := &Font{Scale: 1}
	descriptor := f.Dict(dict["FontDescriptor"])
	if descendants := f.List(dict["DescendantFonts"]); f.Name(dict["Subtype"]) == "Type0" && len(descendants) > 0 {
		descendant := f.Dict(descendants[0])
		descriptor = f.Dict(descendant["FontDescriptor"])
		font.composite = l.composite(dict, descendant)
		font.Vertical = strings.HasSuffix(string(f.Name(dict["Encoding"])), "-V") || f.Int(f.Dict(dict["Encoding"])["WMode"]) == 1
	} else {
		font.simple, font.Scale = l.simple(dict, name)
	}
	const semibold = 600
	font.Bold = boldName().MatchString(name) || f.Int(descriptor["FontWeight"]) >= semibold
	font.Monospace = monospaceName().MatchString(name)
	return font
}

// cleaned returns a glyph's text, or "" if it is none that a person could type.
func cleaned(glyph string) string {
	const longest = 64
	switch {
	case glyph == "\u00ad" || len(glyph) == 1 && glyph[0] >= ' ' && glyph[0] <= '~': // the soft hyphen is a visible one here
		return glyph
	case glyph == "\t" || glyph == "\u00a0" || glyph == "\r" || glyph == "\n":
		return " "
	case glyph == "\u2010" || glyph == "\u2011":
		return "-"
	case glyph == "\uf0b7" || glyph == "\uf0a7": // Word's bullets, in Symbol and Wingdings
		return "•"
	}
	return strings.Map(func(r rune) rune {
		if r == '\ufffd' || r >= 0xe000 && r <= 0xf8ff {
			return -1
		}
		return r
	}, extract.Clean(strings.Trim(text.FirstBytes(glyph, longest), "\x00")))
}
