package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"perch/shared/base/text"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

// The index holds four sorts of document, told apart by the first letter of
// their Kind. The rest of a Kind changes whenever the content does, so a sync
// finds what to write from the list of documents alone.
const (
	// A server has its name as ID, and one chunk that carries its Entry.
	kindServer = "s"
	// An alias is the name of a merged entry. Its Kind goes on with the server's name.
	kindAlias = "a"
	// A dropped server's Kind goes on with the reason.
	kindDropped = "d"
	// A tool list has a chunk for each tool, and is one workspace's.
	kindTools = "t"
)

// searchedChars is how much of a description is searched.
const searchedChars = 2000

// docLayout stands for how serverDoc makes a document of an entry. Changing it
// makes the job's next run write every server again.
const docLayout = "2"

func serverDoc(e *Entry) (index.Doc, error) {
	data, err := json.Marshal(e)
	if err != nil {
		return index.Doc{}, fmt.Errorf("encode %s: %w", e.Name, err)
	}
	title := ShortName(e.Name)
	if squash(e.Title) != squash(title) {
		title = join(title, e.Title)
	}
	chunk := index.Chunk{Title: title, Text: text.Chars(e.Description, searchedChars), Keywords: e.keywords(), Data: data}
	return index.Doc{ID: e.Name, Kind: kindServer + table.Hash(docLayout, string(data))[:12], Chunks: []index.Chunk{chunk}}, nil
}

func decodeEntry(chunk index.Chunk) (e Entry, err error) {
	if err := json.Unmarshal(chunk.Data, &e); err != nil {
		return Entry{}, fmt.Errorf("decode a catalog entry: %w", err)
	}
	return e, nil
}

// toolsID cannot be a server's name, in which there is no space.
func toolsID(workspace, server string) string { return " " + workspace + " " + server }

// toolsOwner is the inverse of toolsID.
func toolsOwner(id string) (workspace, server string) {
	split := strings.LastIndex(id, " ")
	return id[1:split], id[split+1:]
}

// entry finds a server by its name or an alias. For a dropped one it returns why.
func (s *Service) entry(ctx context.Context, name string) (e Entry, dropped string, err error) {
	doc, _, err := s.index.Get(ctx, name)
	if target, ok := strings.CutPrefix(doc.Kind, kindAlias); ok && err == nil {
		doc, _, err = s.index.Get(ctx, target)
	}
	if reason, ok := strings.CutPrefix(doc.Kind, kindDropped); ok {
		return Entry{}, reason, err
	}
	if err != nil || !strings.HasPrefix(doc.Kind, kindServer) {
		return Entry{}, "", err
	}
	e, err = decodeEntry(doc.Chunks[0])
	return e, "", err
}
