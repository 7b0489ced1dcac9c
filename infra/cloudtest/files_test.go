//go:build integration

package cloudtest

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/shared/app/apptest"
	"perch/shared/knowledge"
	"perch/shared/knowledge/knowledgetest"
)

// long makes a text too long for a record of the table, so that it goes to the bucket.
func long(text string) string { return strings.Repeat(text+" ", 2500/len(text)) }

// largePDF is a browser's PDF, which comments before its last lines make too large for two requests.
func largePDF(t *testing.T) []byte {
	file := apptest.Must(os.ReadFile(filepath.Join(awstest.Root(t), "shared/knowledge/extract/testdata/chromium.pdf")))
	end := bytes.LastIndex(file, []byte("startxref"))
	const comment = "% \xff\xfe is no text, and must arrive as it is\n"
	return slices.Concat(file[:end], bytes.Repeat([]byte(comment), 2*knowledge.PartBytes/len(comment)), file[end:])
}

// largeFiles runs no job: the stream starts the extractor.
func (s *story) largeFiles(t *testing.T) {
	p, user, file := s.client(t), s.user(t), largePDF(t)
	user.Write("surveys/lamps.pdf", string(file))
	user.Write("surveys/moorings.docx", string(knowledgetest.Word(long("The buoys were painted in May."), 0)))
	user.Run("index", "surveys").Expect(0)
	user.Run("search", "painted buoys").Expect(0, "surveys/moorings.docx")
	user.Run("search", "cracked lens").Expect(0, "surveys/lamps.pdf", "Gull Rock")

	var downloaded []byte
	for part := range 3 {
		downloaded = append(downloaded, p.Do(p.Agent, fmt.Sprint("GET /embeddings/files/surveys%2Flamps.pdf?part=", part), nil).Expect(http.StatusOK).Body...)
	}
	if !bytes.Equal(downloaded, file) {
		t.Errorf("%d bytes were sent, and %d others came back", len(file), len(downloaded))
	}

	must(t, os.Remove(filepath.Join(user.Project, "surveys/lamps.pdf")))
	user.Run("index", "surveys", "--prune").Expect(0)
	p.Do(p.Agent, "GET /embeddings/sources/surveys%2Flamps.pdf", nil).Expect(http.StatusNotFound)
}
