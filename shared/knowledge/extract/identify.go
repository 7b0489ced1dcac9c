package extract

import (
	"bytes"
	"net/http"
	"path"
	"strings"
	"unicode/utf8"

	htmlcharset "golang.org/x/net/html/charset"

	"perch/shared/base/charset"
	"perch/shared/base/text"
)

// sniffBytes is how much of a file's start says what it is.
const sniffBytes = 1024

var (
	pdfHeader = text.LazyRegexp(`^(\x{feff})?\s*%PDF-\d\.\d[ \t]*([\r\n%]|\d+ \d+ obj)`)
	htmlStart = text.LazyRegexp(`(?is)^(\x{feff})?\s*(<\?xml.*?\?>\s*)?(<!--.*?-->\s*)*<(!doctype html|html[\s>])`)
)

func isPDF(start []byte) bool { return pdfHeader().Match(start) }

const (
	zipHeader = "PK\x03\x04"
	// oleHeader starts the formats of Office 97, and any Office file that has a password.
	oleHeader = "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
	// encryptedStream names, in UTF-16, the part of an OLE file that holds an encrypted one.
	encryptedStream = "E\x00n\x00c\x00r\x00y\x00p\x00t\x00e\x00d\x00P\x00a\x00c\x00k\x00a\x00g\x00e"
)

// identify returns the format in which to read a file, unless its content contradicts its name.
func identify(name string, file []byte) (Format, error) {
	if err := checkConvertible(name); err != nil {
		return Format{}, err
	}
	start := file[:min(len(file), sniffBytes)]
	format, known := FormatOf(name)
	switch {
	case format.Name == pdfName && bytes.Contains(start, []byte("%PDF-")):
		return format, nil
	case format.readOffice != nil && bytes.HasPrefix(file, []byte(zipHeader)):
		return format, nil
	case !known && isPDF(start):
		return formatNamed(pdfName), nil
	case bytes.HasPrefix(file, []byte(oleHeader)) && bytes.Contains(file, []byte(encryptedStream)):
		return Format{}, Refuse(Encrypted, "the file is encrypted: save a copy with no password")
	case format.Binary && len(file) == 0:
		return Format{}, Refuse(Empty, "the file is empty")
	}
	actual := describeBinary(file)
	switch {
	case actual != "" && !known:
		return Format{}, Refuse(Unsupported, "the file is %s, and its name gives no format that Perch reads", actual)
	case actual != "":
		return Format{}, mislabelled(format, actual)
	case format.Binary:
		return Format{}, mislabelled(format, describeOther(start))
	case format.Name == markdownName || format.Name == plainName:
		return unnamedFormat(start, format.Name), nil
	case known:
		return format, nil
	case path.Ext(baseName(name)) == "":
		return unnamedFormat(start, markdownName), nil
	}
	return unnamedFormat(start, plainName), nil
}

func mislabelled(named Format, actual string) error {
	return Refuse(Mislabelled, "the file's name says %s, but it is %s", named.Name, actual)
}

// unnamedFormat returns the format that the start of a text announces, or else the usual one.
func unnamedFormat(start []byte, usual string) Format {
	switch {
	case htmlStart().Match(start):
		return formatNamed(htmlName)
	case bytes.HasPrefix(start, []byte("#!/")):
		return formatNamed(codeName)
	}
	return formatNamed(usual)
}

// describeBinary says what a file is, if its start shows that it is not text to index.
func describeBinary(file []byte) string {
	switch {
	case isPDF(file[:min(len(file), sniffBytes)]):
		return "a PDF"
	case bytes.HasPrefix(file, []byte(zipHeader)):
		return describeZip(file)
	case bytes.HasPrefix(file, []byte(oleHeader)):
		return "in a format of Office 97 (.doc, .xls or .ppt)"
	case bytes.HasPrefix(file, []byte(`{\rtf`)):
		return "Rich Text (.rtf)"
	case bytes.HasPrefix(file, []byte("version https://git-lfs.")):
		return "a Git LFS pointer, whose content `git lfs pull` fetches"
	case utf8.Valid(file) || !bytes.Contains(file, []byte{0}): // some signatures are just letters, such as "BM"
		return ""
	}
	switch kind := http.DetectContentType(file); {
	case strings.HasPrefix(kind, "image/"):
		return "an image (" + kind + ")"
	case strings.HasPrefix(kind, "text/") || kind == "application/octet-stream":
		return ""
	default:
		return "of the type " + kind
	}
}

// describeOther says what a file is that describeBinary does not know.
func describeOther(start []byte) string {
	switch {
	case htmlStart().Match(start):
		return "an HTML page"
	case strings.HasPrefix(http.DetectContentType(start), "text/"):
		return "text"
	}
	return "other binary data"
}

// decode returns the text of a file. Only HTML can name its own encoding.
func decode(format Format, file []byte) (string, error) {
	if format.Name == htmlName && charset.Marked(file) == nil && !utf8.Valid(file) {
		declared, name, _ := htmlcharset.DetermineEncoding(file, "")
		if name != "utf-8" && name != "windows-1252" {
			source, err := declared.NewDecoder().Bytes(file)
			if err != nil {
				return "", Refuse(Damaged, "the file is not in the encoding that it names, %s", name)
			}
			file = source
		}
	}
	source, err := charset.Decode(file)
	if err != nil {
		return "", Refuse(Unsupported, "the file %v", err)
	}
	controls := 0
	for i := range len(source) {
		if source[i] < ' ' && !strings.ContainsRune("\t\n\v\f\r\x1b", rune(source[i])) {
			controls++
		}
	}
	if controls > 8 && controls > len(source)/10 {
		return "", Refuse(Unsupported, "the file is binary")
	}
	return source, nil
}
