// The extractor function reads uploaded files. It alone links the PDF reader.
package main

import (
	"perch/functions/host"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf"
)

func main() { host.RunWith("extractor", extract.Extractor{PDF: pdf.Read}) }
