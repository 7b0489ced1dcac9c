package gateway

import (
	"context"
	"fmt"

	"perch/shared/mcp"
	"perch/shared/search/index"
)

// RankLocal searches the tools, by server, that perch connect runs and Perch
// never sees. It puts them in ix, which must be empty.
func RankLocal(ctx context.Context, ix *index.Index, tools map[string][]mcp.Object, query string, limit int) ([]ToolHit, error) {
	byID := map[string]ToolHit{}
	var docs []index.Doc
	for server, definitions := range tools {
		for _, definition := range definitions {
			e := entry{name: definition.Text("name"), original: definition}
			id := docID(server, e.name)
			byID[id] = ToolHit{Server: server, Name: e.name, Description: preview(definition.Text("description"), maxHitChars)}
			docs = append(docs, index.Doc{ID: id, Kind: "tool", Version: 1, Chunks: []index.Chunk{e.chunk(server)}})
		}
	}
	if _, err := ix.Put(ctx, docs, 0); err != nil {
		return nil, fmt.Errorf("index tools: %w", err)
	}
	found, err := ix.Search(ctx, index.Query{Text: query, Limit: limit, Typos: true, OnePerDoc: true})
	if err != nil {
		return nil, fmt.Errorf("search tools: %w", err)
	}
	hits := make([]ToolHit, len(found.Hits))
	for i, hit := range found.Hits {
		hits[i] = byID[hit.ID]
		hits[i].Score = hit.Score
	}
	return hits, nil
}
