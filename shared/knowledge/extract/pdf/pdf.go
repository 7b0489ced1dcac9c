// Package pdf reads PDFs for an extract.Extractor. Its engine adds megabytes to
// a program, so only a main that reads PDFs imports it.
package pdf

import (
	"context"

	"perch/shared/knowledge/extract"
)

// Read returns the text of a PDF. The first call of a process takes some seconds,
// and calls take turns.
func Read(ctx context.Context, file []byte) (extract.Text, error) {
	return extract.Text{}, extract.Refuse(extract.Unsupported, "Perch does not read PDF files")
}
