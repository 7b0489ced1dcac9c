package extract

import (
	"path"
	"slices"
	"strings"
)

// Format is a kind of file that Perch reads.
type Format struct {
	// Name is what people call it: "Word".
	Name string
	// Binary formats cannot be given as a string, and may take seconds to read.
	Binary bool

	// endings are extensions with their dots, and whole names, in lower case and apart by spaces.
	endings string
	// A format of text has readText, and an Office format has readOffice.
	readText   func(source string) (Text, error)
	readOffice func(*office) (Text, error)
}

var formats = []Format{
	{Name: pdfName, Binary: true, endings: ".pdf"},
	{Name: "Word", Binary: true, endings: ".docx .docm .dotx", readOffice: readWord},
	{Name: "PowerPoint", Binary: true, endings: ".pptx .pptm .ppsx .potx", readOffice: readPowerPoint},
	{Name: "Excel", Binary: true, endings: ".xlsx .xlsm .xltx", readOffice: readExcel},
	{Name: htmlName, endings: ".html .htm .xhtml", readText: readHTML},
	{Name: "CSV", endings: ".csv .tsv", readText: readCSV},
	{Name: "notebook", endings: ".ipynb", readText: readNotebook},
	{Name: "reStructuredText", endings: ".rst", readText: readRST},
	{Name: "AsciiDoc", endings: ".adoc .asciidoc", readText: readAsciiDoc},
	{Name: markdownName, endings: ".md .markdown", readText: readMarkdown},
	{Name: "MDX", endings: ".mdx", readText: readMDX},
	{Name: codeName, endings: codeEndings, readText: readCode},
	{Name: plainName, endings: ".txt .text", readText: readPlain},
}

// The formats that a file's content can give, whatever its name.
const (
	pdfName      = "PDF"
	htmlName     = "HTML"
	markdownName = "Markdown"
	codeName     = "source code"
	plainName    = "plain text"
)

func formatNamed(name string) Format {
	return formats[slices.IndexFunc(formats, func(f Format) bool { return f.Name == name })]
}

// baseName is the last part of a path of any system, in lower case.
func baseName(name string) string {
	return strings.ToLower(name[strings.LastIndexAny(name, `/\`)+1:])
}

// FormatOf returns the format that a file's name gives. These are the files to take from a folder.
func FormatOf(name string) (Format, bool) {
	base := baseName(name)
	for _, format := range formats {
		for ending := range strings.FieldsSeq(format.endings) {
			if ending == base || ending == path.Ext(base) {
				return format, true
			}
		}
	}
	return Format{}, false
}

// CheckName returns nil if FormatOf knows the name, and else the Refusal that says why a folder's file is passed over.
func CheckName(name string) error {
	if _, known := FormatOf(name); known {
		return nil
	}
	if err := checkConvertible(name); err != nil {
		return err
	}
	extension := path.Ext(baseName(name))
	if extension == "" {
		return Refuse(Unsupported, "the name has no extension that gives a format")
	}
	return Refuse(Unsupported, "%s is not a format that Perch reads", extension)
}

// checkConvertible refuses a document that its own program can save in a format that Perch reads.
func checkConvertible(name string) error {
	extension, saveAs := path.Ext(baseName(name)), ""
	switch extension {
	case ".doc", ".odt", ".rtf", ".pages":
		saveAs = ".docx"
	case ".ppt", ".odp":
		saveAs = ".pptx"
	case ".xls", ".xlsb", ".ods", ".numbers":
		saveAs = ".xlsx"
	default:
		return nil
	}
	return Refuse(Unsupported, "%s is not a format that Perch reads: save the file as %s or PDF", extension, saveAs)
}
