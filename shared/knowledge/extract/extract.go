// Package extract turns a file into the text that a person would read in it,
// with its headings, tables and places. It stores nothing. Each format is one
// file here and one line in formats. PDF alone needs tables of fonts, so it is
// the package pdf, which only the programs that read PDFs link.
package extract

import (
	"context"
	"errors"
	"strings"
	"time"

	"perch/shared/base/text"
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
	// MaxExpandedBytes bounds what is unpacked from a PDF or an Office file. Pictures are never unpacked.
	MaxExpandedBytes = 256 << 20
	// MaxTime bounds the reading of a PDF or an Office file.
	MaxTime = time.Minute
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
	format, err := identify(name, file)
	if err != nil {
		return Text{}, err
	}
	limited, cancel := context.WithTimeout(ctx, MaxTime)
	defer cancel()
	read, err := e.read(limited, format, file)
	switch {
	case err != nil && ctx.Err() != nil:
		return Text{}, ctx.Err()
	case err != nil && limited.Err() != nil:
		return Text{}, Refuse(TooLarge, "the file takes more than %.0f s to read, which is the limit: split it", MaxTime.Seconds())
	case err != nil:
		return Text{}, err
	}
	return finish(format, read)
}

func (e Extractor) read(ctx context.Context, format Format, file []byte) (Text, error) {
	switch {
	case format.readText != nil:
		source, err := decode(format, file)
		if err != nil {
			return Text{}, err
		}
		return readSource(format, source)
	case format.readOffice != nil:
		return readOffice(ctx, format, file)
	case e.PDF == nil:
		return Text{}, ErrNoPDFReader
	}
	return e.PDF(ctx, file)
}

// Given reads a text that came as a string, as over MCP, or that was stored before
// there were extractors. Its name need not be a file's: unless that gives a
// format which the text has, the text is Markdown. The error is a *Refusal.
func Given(name, content string) (Text, error) {
	start := []byte(content[:min(len(content), sniffBytes)])
	if isPDF(start) {
		return Text{}, Refuse(Mislabelled, "the content is the bytes of a PDF, not its text: send it as a file")
	}
	format, known := FormatOf(name)
	isTitle := format.Name == codeName && strings.Contains(baseName(name), " ") // "Moving to Node.js"
	if !known || format.Binary || isTitle {
		format = unnamedFormat(start, markdownName)
	}
	read, err := readSource(format, content)
	if cause := CauseOf(err); cause == Mislabelled || cause == Damaged {
		format = formatNamed(markdownName)
		read, err = readSource(format, content)
	}
	if err != nil {
		return Text{}, err
	}
	return finish(format, read)
}

func readSource(format Format, source string) (Text, error) {
	source = strings.TrimLeft(source, "\ufeff")
	source = strings.ReplaceAll(strings.ReplaceAll(source, "\r\n", "\n"), "\r", "\n")
	if strings.TrimSpace(source) == "" {
		return Text{}, nil
	}
	if strings.Count(source, "\n") > MaxLines {
		return Text{}, tooManyLines()
	}
	read, err := format.readText(source)
	if err == nil && strings.TrimSpace(read.Content) == "" {
		return Text{}, Refuse(Empty, "the file has no text, apart from markup, scripts and images")
	}
	return read, err
}

func tooManyLines() error {
	return Refuse(TooLarge, "the file has more than %d lines, which is the limit: split it", MaxLines)
}

// maxMetadataBytes keeps metadata from outweighing the chunk that it helps to find.
const maxMetadataBytes = 2000

func finish(format Format, t Text) (Text, error) {
	switch {
	case len(t.Content) > MaxTextBytes:
		return Text{}, pastLimit("has text of", MaxTextBytes)
	case strings.Count(t.Content, "\n") > MaxLines:
		return Text{}, tooManyLines()
	}
	t.Format, t.Version = format.Name, Version
	t.Metadata = text.Squeeze(t.Metadata)
	if len(t.Metadata) > maxMetadataBytes {
		t.Metadata = text.FirstBytes(t.Metadata, maxMetadataBytes)
	}
	return t, nil
}
