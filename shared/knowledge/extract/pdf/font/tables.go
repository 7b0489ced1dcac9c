package font

import (
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/binary"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"sync"

	"perch/shared/knowledge/extract/pdf/object"
)

// tables/make.py makes these from Adobe's data.
//
//go:embed tables/*.gz
var tables embed.FS

// table returns nil if there is none of that name.
func table(name string) []byte {
	packed, err := tables.ReadFile("tables/" + name + ".gz")
	if err != nil {
		return nil
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		panic(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		panic(err)
	}
	return data
}

type latinTables struct {
	// Names gives the text of a glyph's name.
	Names map[string]string `json:"names"`
	// The encodings give the name for each code.
	Standard [256]string `json:"standard"`
	Symbol   [256]string `json:"symbol"`
	// Widths are those of the fonts that every viewer has, by font and text, in thousandths of the size.
	Widths map[string]map[string]float64 `json:"widths"`
}

var latin = sync.OnceValue(func() *latinTables {
	var t latinTables
	if err := json.Unmarshal(table("latin.json"), &t); err != nil {
		panic(err)
	}
	return &t
})

// collection holds four bytes for each glyph of one of Adobe's East Asian collections: its character.
type collection []byte

func (c collection) text(cid uint32) string {
	if cid == 0 || int(cid) >= len(c)/4 {
		return ""
	}
	return strings.Trim(string(rune(binary.BigEndian.Uint32(c[4*cid:]))), "\x00\ufffd")
}

// textOfName reads a glyph's name, such as "eacute", "uni00E9", "f_f_i" or "a.sc". It is "" for one that says nothing.
func textOfName(name string) string {
	name, _, _ = strings.Cut(name, ".")
	var text strings.Builder
	for part := range strings.SplitSeq(name, "_") {
		text.WriteString(textOfPart(part))
	}
	return text.String()
}

func textOfPart(name string) string {
	// Adobe's list gives these variants characters for private use.
	for _, variant := range []string{"oldstyle", "small"} {
		if plain := latin().Names[strings.TrimSuffix(name, variant)]; plain != "" && strings.HasSuffix(name, variant) && plain[0] < 0xe0 {
			return strings.ToLower(plain)
		}
	}
	if text, known := latin().Names[name]; known {
		return text
	}
	if digits, found := strings.CutPrefix(name, "uni"); found && len(digits)%4 == 0 {
		units, _ := object.NewScanner([]byte("<" + digits + ">")).Next()
		if stored, _ := units.(object.String); 2*len(stored) == len(digits) {
			return object.UTF16(string(stored))
		}
	}
	if digits, found := strings.CutPrefix(name, "u"); found && len(digits) >= 4 {
		if code, err := strconv.ParseUint(digits, 16, 21); err == nil {
			return string(rune(code))
		}
	}
	return ""
}
