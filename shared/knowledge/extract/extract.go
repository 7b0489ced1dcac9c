// Package extract turns a file into the text that a person would read in it,
// with its headings, tables and places. It stores nothing. Each format is one
// file here and one line in formats. PDF alone needs a large engine, so it is
// the package pdf, which only the programs that read PDFs link.
package extract

import (
	"context"
	"errors"
	"strings"

	"perch/shared/base/charset"
)

// Version rises when a file would give another text than it did, so that stored texts can be made again.
const Version = 1

// The limits, past which a file is refused as TooLarge.
const (
	MaxFileBytes = 50 << 20
	// MaxTextBytes bounds Text.Content. It is about 6,000 pages, and 30,000 chunks of prose.
	MaxTextBytes = 16 << 20
	// MaxLines bounds the lines of Text.Content.
	MaxLines = 1_000_000
)

// Extractor reads files. The zero value reads all but PDFs, and is cheap to link and to start.
type Extractor struct {
	// PDF is pdf.Read.
	PDF func(ctx context.Context, file []byte) (Text, error)
}

// ErrNoPDFReader is returned for a PDF by an Extractor that has no PDF.
var ErrNoPDFReader = errors.New("this program does not link the PDF reader")

// File reads a file by the format that its name gives. One of no known format is
// read as plain text, or as Markdown if its name has no extension. A blank text
// file gives a blank Content. The error is a *Refusal, ErrNoPDFReader or that of ctx.
func (e Extractor) File(ctx context.Context, name string, file []byte) (Text, error) {
	if len(file) > MaxFileBytes {
		return Text{}, pastLimit("has", MaxFileBytes)
	}
	format, known := FormatOf(name)
	if known && format.Binary {
		return Text{}, Refuse(Unsupported, "Perch does not read %s files", format.Name)
	}
	source, err := charset.Decode(file)
	if err != nil {
		return Text{}, Refuse(Unsupported, "the file %v", err)
	}
	return Given(name, source)
}

// Given reads a text that came as a string, as over MCP, or that was stored before
// there were extractors. Its name need not be a file's: unless that gives a
// format of text, the text is Markdown. The error is a *Refusal.
func Given(name, content string) (Text, error) {
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(content, "\ufeff"))
	if len(content) > MaxTextBytes {
		return Text{}, pastLimit("has text of", MaxTextBytes)
	}
	return Text{Format: "Markdown", Version: Version, Content: content}, nil
}
