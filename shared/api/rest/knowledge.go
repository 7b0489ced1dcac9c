package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
)

// NoticeHeader says that a search found nothing relevant, or why its hits may be worse than usual.
const NoticeHeader = "Perch-Notice"

type knowledgeRoutes struct{ documents *knowledge.Service }

// KnowledgeRoutes are the routes of documents and their search.
func KnowledgeRoutes(documents *knowledge.Service) []Route {
	k := knowledgeRoutes{documents}
	return append([]Route{
		route(Spec{Pattern: "POST /embeddings/index", Need: access.Report, Summary: "Add or replace a document"}, k.index),
		route(Spec{Pattern: "GET /embeddings/search", Need: access.Read, Summary: "Search documents by keyword and meaning"}, k.search),
		route(Spec{Pattern: "GET /embeddings/sources", Need: access.Read, Summary: "List documents by type, then name"}, k.sources),
		route(Spec{Pattern: "GET /embeddings/sources/{name}", Need: access.Read, Summary: "Read a document's text"}, k.read),
		route(Spec{Pattern: "GET /embeddings/sources/{name}/chunks/{n}", Need: access.Read, Summary: "Read a chunk with its neighbours"}, k.around),
		route(Spec{Pattern: "DELETE /embeddings/sources/{name}", Need: access.Report, Summary: "Delete a document"}, k.delete),
	}, k.fileRoutes()...)
}

// Document is a text to index.
type Document struct {
	knowledge.Ref
	Content *string `json:"content" nullable:"false" doc:"Text, in the format that source_name's extension gives, or else Markdown. A blank one deletes the document."`
	Origin  string  `json:"origin,omitempty" doc:"The folder that it comes from, for perch index --prune"`
}

func (k knowledgeRoutes) index(ctx context.Context, c access.Principal, in *request[Document]) (*reply[knowledge.Indexed], error) {
	if in.Body.Content == nil { // or a forgotten field would delete the document
		return nil, fault.Invalid("content", "content is required")
	}
	return answer(k.documents.IndexFrom(ctx, c, in.Body.Origin, in.Body.Ref, *in.Body.Content))
}

type hits struct {
	Notice string          `header:"Perch-Notice" doc:"That nothing is relevant, or why the hits may be worse than usual"`
	Body   []knowledge.Hit `nullable:"false"`
}

func (k knowledgeRoutes) search(ctx context.Context, c access.Principal, in *struct {
	Text string `query:"q" required:"true"`
	Type string `query:"source_type"`
	TopK int    `query:"top_k" default:"5"`
}) (*hits, error) {
	found, err := k.documents.Search(ctx, c.Workspace, knowledge.Query(*in))
	return &hits{found.Notice, append([]knowledge.Hit{}, found.Hits...)}, err
}

func (k knowledgeRoutes) sources(ctx context.Context, c access.Principal, in *struct {
	Paging
	Type string `query:"source_type"`
}) (*list[v1.Source], error) {
	sources, err := k.documents.Sources(ctx, c.Workspace, in.Type, in.whole())
	return listOf(&in.Paging, sources, translate.Source), err
}

// OfDocument names a document in a route.
type OfDocument struct {
	Type string `query:"source_type" doc:"Needed only if several types have a document of this name"`
	Name string `path:"name"`
}

func (k knowledgeRoutes) read(ctx context.Context, c access.Principal, in *struct {
	OfDocument
	Offset int `query:"offset" minimum:"0" doc:"The next_offset of the previous part"`
}) (*reply[knowledge.Text], error) {
	const part = 512 << 10 // which fits a reply however much of it JSON escapes
	return answer(k.documents.Read(ctx, c.Workspace, knowledge.Ref(in.OfDocument), in.Offset, part))
}

func (k knowledgeRoutes) around(ctx context.Context, c access.Principal, in *struct {
	OfDocument
	N     int `path:"n" minimum:"0"`
	Reach int `query:"neighbours" default:"1" minimum:"0" doc:"Chunks on each side"`
}) (*reply[knowledge.Excerpt], error) {
	return answer(k.documents.Around(ctx, c.Workspace, knowledge.Ref(in.OfDocument), in.N, in.Reach))
}

func (k knowledgeRoutes) delete(ctx context.Context, c access.Principal, in *OfDocument) (*nothing, error) {
	return nil, k.documents.Delete(ctx, c, knowledge.Ref(*in))
}
