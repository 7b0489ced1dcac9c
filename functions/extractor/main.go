// The extractor function reads uploaded files. It alone links the PDF reader.
package main

import (
	"perch/functions/host"
	"perch/functions/host/bucket"
	"perch/functions/host/model"
	"perch/shared/app"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf"
)

func main() {
	host.RunWith(extract.Extractor{PDF: pdf.Read}, (*app.App).ExtractorJob, bucket.Use, model.Use)
}
