package knowledge

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"perch/shared/base/fault"
	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/worker"
	"perch/shared/store/table"
)

// Where a file is read depends on its format and size:
//
//	text up to maxReadHere   in the request, in this process
//	text up to PartBytes     in the request, in a worker
//	all else                 in the extractor job, in a worker
const (
	// maxReadHere is too little for any text to take much time or memory.
	maxReadHere = 64 << 10

	extractInRequest = 20 * time.Second
	// extractInJob lets the extractor meet its own limit first.
	extractInJob = extract.MaxTime + 10*time.Second

	// maxChunks is about half as much again as extract.MaxTextBytes of prose makes.
	maxChunks = 50_000
)

// ExtractFunc reads an input, and refuses one that takes longer than limit. It is worker.Pool's Extract.
type ExtractFunc func(ctx context.Context, input worker.Input, limit time.Duration) (extract.Text, error)

// extractHere reads all formats but PDF, with no bounds.
func extractHere(ctx context.Context, input worker.Input, _ time.Duration) (extract.Text, error) {
	return input.Read(ctx, extract.Extractor{})
}

// UseExtractor sets what reads all but short texts. Without one they are read in
// this process too, and PDFs not at all.
func (s *Service) UseExtractor(f ExtractFunc) { s.extract = f }

// inputOf is a document's original as an extractor takes it. With no file name, it was given as a string.
func inputOf(ref Ref, fileName string, data []byte) worker.Input {
	return worker.Input{Name: cmp.Or(fileName, ref.Name), Given: fileName == "", Data: data}
}

// isShortText reports whether a file is text that fits one request.
func isShortText(fileName string, size int) bool {
	format, _ := extract.FormatOf(fileName)
	return !format.Binary && size <= PartBytes
}

// sniffBytes is how much of a file withPDFEnding needs.
const sniffBytes = 1024

// withPDFEnding gives a PDF whose name has no known format one that sends it to the extractor job.
func withPDFEnding(fileName string, start []byte) string {
	_, known := extract.FormatOf(fileName)
	if !known && bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n\f"), []byte("%PDF-")) {
		return fileName + ".pdf"
	}
	return fileName
}

// extraction is an original's text, and its chunks.
type extraction struct {
	text   extract.Text
	chunks []chunk.Chunk
	// costly says that the text is to be stored, as not every process can make it again.
	costly bool
}

func (s *Service) extractAndSplit(ctx context.Context, input worker.Input, limit time.Duration) (extraction, error) {
	format, _ := extract.FormatOf(input.Name)
	costly := format.Binary && !input.Given || len(input.Data) > maxReadHere
	read := extractHere
	if costly {
		read = s.extract
	}
	text, err := read(ctx, input, limit)
	if refusal, ok := fault.As(err); ok && refusal.Message != err.Error() {
		s.log.Warn("extractor crashed", "file", input.Name, "err", err)
	}
	if err != nil {
		return extraction{}, err
	}
	chunks := chunk.Split(text)
	switch {
	case len(chunks) == 0:
		return extraction{}, extract.Refuse(extract.Empty, "the file holds no text to index")
	case len(chunks) > maxChunks:
		return extraction{}, extract.Refuse(extract.TooLarge, "the file makes %d chunks; the limit is %d, so split it", len(chunks), maxChunks)
	}
	return extraction{text: text, chunks: chunks, costly: costly}, nil
}

// readers are the versions of the code that made a document's chunks. Both are
// zero in a record from before there were extractors.
type readers struct {
	Extractor int `json:"extractor,omitempty"`
	Chunker   int `json:"chunker,omitempty"`
}

func currentReaders() readers { return readers{Extractor: extract.Version, Chunker: chunk.Version} }

func (r readers) outdated() bool { return r.Extractor < extract.Version || r.Chunker < chunk.Version }

// reading is what a record says of the text that was found in its original.
type reading struct {
	readers
	Format string `json:"format,omitempty"`
	// Text is an extract.Text. If it is zero, the text is made from the original when it is needed.
	Text   stored `json:"text,omitzero"`
	Chunks int    `json:"chunks,omitempty"`
	// Notice, unless empty, says which part of the file could not be read.
	Notice string `json:"notice,omitempty"`
}

// keepReading stores an extraction's text if need be, and describes it.
func (s *Service) keepReading(ctx context.Context, workspace string, e extraction) (r reading, err error) {
	r = reading{readers: currentReaders(), Format: e.text.Format, Chunks: len(e.chunks), Notice: e.text.Notice}
	if e.costly {
		r.Text, err = s.keep(ctx, workspace, table.Encode(e.text))
	}
	return r, err
}

// textOf returns a document's text, or errLost. It starts no worker.
func (s *Service) textOf(ctx context.Context, r record) (extract.Text, error) {
	if r.Text.Bytes > 0 {
		data, err := s.load(ctx, r.Text)
		if err != nil {
			return extract.Text{}, err
		}
		return table.Decode[extract.Text](table.Item{Data: data})
	}
	data, err := s.load(ctx, r.stored)
	if err != nil {
		return extract.Text{}, err
	}
	text, err := extractHere(ctx, inputOf(r.Ref, r.FileName, data), 0)
	switch extract.CauseOf(err) {
	case "":
		return text, err
	case extract.Empty:
		return extract.Text{}, nil
	}
	// An older Perch took what this one refuses, and it must still be found.
	text, err = extract.Given("", string([]rune(string(data))))
	if extract.CauseOf(err) != "" {
		return extract.Text{}, nil
	}
	return text, err
}
