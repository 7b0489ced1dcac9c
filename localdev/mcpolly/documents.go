package mcpolly

import (
	"context"
	"fmt"
	"strings"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/knowledge"
)

// documents joins each document's chunks again, as MCPolly keeps no originals.
// One that Perch has already is left alone, since it may be newer.
func (im *importer) documents(ctx context.Context) error {
	sources, err := client.List[v1.Source](ctx, im.perch, "/embeddings/sources")
	if err != nil {
		return err
	}
	present := map[knowledge.Ref]bool{}
	for _, source := range sources {
		present[knowledge.Ref{Type: source.Type, Name: source.Name}] = true
	}
	var ref knowledge.Ref
	var text strings.Builder
	flush := func() error {
		defer text.Reset()
		if text.Len() == 0 {
			return nil
		}
		if present[ref] {
			im.Documents.Present++
			return nil
		}
		_, err := client.Repeat[knowledge.Indexed](ctx, im.perch, "/embeddings/index", rest.Document{Ref: ref, Content: new(strings.TrimSpace(text.String()) + "\n")})
		if err == nil {
			im.Documents.Added++
		}
		return im.skipRow(&im.Documents, fmt.Sprintf("document %.60q", ref.Name), err)
	}
	err = im.db.each("embedding_documents", "ORDER BY source_type, source_name, chunk_index", func(r row) error {
		im.advance(1)
		if next := (knowledge.Ref{Type: strings.TrimSpace(r.text("source_type")), Name: strings.TrimSpace(r.text("source_name"))}); next != ref {
			if err := flush(); err != nil {
				return err
			}
			ref = next
		}
		for _, part := range []string{r.text("heading"), r.text("content")} {
			if part != "" {
				text.WriteString(part + "\n\n")
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
