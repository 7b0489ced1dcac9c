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
}

var formats = []Format{
	{Name: "PDF", Binary: true, endings: ".pdf"},
	{Name: "Word", Binary: true, endings: ".docx .docm .dotx"},
	{Name: "PowerPoint", Binary: true, endings: ".pptx .pptm .ppsx .potx"},
	{Name: "Excel", Binary: true, endings: ".xlsx .xlsm .xltx"},
	{Name: "HTML", endings: ".html .htm .xhtml"},
	{Name: "CSV", endings: ".csv .tsv"},
	{Name: "notebook", endings: ".ipynb"},
	{Name: "reStructuredText", endings: ".rst"},
	{Name: "AsciiDoc", endings: ".adoc .asciidoc"},
	{Name: "Markdown", endings: ".md .markdown .mdx"},
	{Name: "plain text", endings: ".txt .text"},
	{Name: "source code", endings: ".go .py .js .ts"},
}

// FormatOf returns the format that a file's name gives. These are the files to take from a folder.
func FormatOf(name string) (Format, bool) {
	base := strings.ToLower(path.Base(strings.ReplaceAll(name, `\`, "/")))
	for _, format := range formats {
		for ending := range strings.FieldsSeq(format.endings) {
			if ending == base || ending == path.Ext(base) {
				return format, true
			}
		}
	}
	return Format{}, false
}

// Extensions lists those of all formats, each with its dot.
func Extensions() []string {
	var all []string
	for _, format := range formats {
		all = slices.AppendSeq(all, strings.FieldsSeq(format.endings))
	}
	return slices.DeleteFunc(all, func(ending string) bool { return ending[0] != '.' })
}

// CheckName returns nil if FormatOf knows the name, and else the Refusal that says why a folder's file is passed over.
func CheckName(name string) error {
	if _, known := FormatOf(name); known {
		return nil
	}
	return Refuse(Unsupported, "Perch does not read this kind of file")
}
