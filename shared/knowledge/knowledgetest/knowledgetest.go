// Package knowledgetest makes files of any size for tests of uploads. Files from
// real producers are in package extract's test data.
package knowledgetest

import (
	"archive/zip"
	"bytes"
	"math/rand/v2"
)

// Word returns a Word file with one paragraph, which must need no escaping in
// XML, and a picture of so many bytes that do not compress.
func Word(paragraph string, pictureBytes int) []byte {
	picture := make([]byte, pictureBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture) // it always fills the slice
	const relationships = `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="r1" ` +
		`Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>`
	document := `<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body><w:p><w:r><w:t>` +
		paragraph + `</w:t></w:r></w:p></w:body></w:document>`
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	add := func(name string, content []byte) { // a Buffer accepts every write
		part, _ := archive.CreateHeader(&zip.FileHeader{Name: name})
		_, _ = part.Write(content)
	}
	add("_rels/.rels", []byte(relationships))
	add("word/document.xml", []byte(document))
	add("word/media/image1.png", picture)
	_ = archive.Close()
	return file.Bytes()
}
