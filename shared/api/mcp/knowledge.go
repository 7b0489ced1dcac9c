package mcp

import (
	"cmp"
	"context"

	"github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/api/translate"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
	"perch/shared/knowledge/brief"
	"perch/shared/mcp/tool"
	"perch/shared/store/paging"
)

type knowledgeTools struct {
	documents *knowledge.Service
	briefs    *brief.Service
}

// KnowledgeTools are the tools with which agents index, search and read the team's documents.
func KnowledgeTools(documents *knowledge.Service, briefs *brief.Service) []Tool {
	k := knowledgeTools{documents, briefs}
	return []Tool{
		define(tool.Spec{
			Name: "search_embeddings", ReadOnly: true,
			Description: "Search the team's documents in plain language, before you guess at a requirement or a past decision.",
			Example:     `{"query": "How long do we keep invoices?"}`,
		}, k.search),
		define(tool.Spec{
			Name: "read_document", ReadOnly: true,
			Description: "Read a document that a search found: whole, or with a hit's chunk, that chunk and its neighbours.",
			Example:     `{"source_name": "billing.md", "chunk": 3}`,
		}, k.read),
		define(tool.Spec{
			Name: "list_embedding_sources", ReadOnly: true, Description: "List the team's documents.", Example: `{}`,
		}, k.sources),
		define(tool.Spec{
			Name: "index_document", Idempotent: true, Destructive: true,
			Description: "Add or replace a Markdown or text document, so that the team can search it.",
			Example:     `{"source_name": "billing.md", "content": "# Billing\nInvoices are kept for ten years."}`,
		}, k.index),
		define(tool.Spec{
			Name: "update_prd_embeddings", Idempotent: true, Destructive: true, Description: "Add or replace a product requirements document.",
			Example: `{"document_name": "checkout", "content": "# Checkout\n…"}`,
		}, k.update(knowledge.TypePRD)),
		define(tool.Spec{
			Name: "update_design_embeddings", Idempotent: true, Destructive: true, Description: "Add or replace a design document.",
			Example: `{"document_name": "checkout", "content": "# Checkout\n…"}`,
		}, k.update(knowledge.TypeDesign)),
		define(tool.Spec{
			Name: "delete_embeddings", Idempotent: true, Destructive: true, Description: "Delete a document.", Example: `{"source_name": "billing.md"}`,
		}, k.delete),
		define(tool.Spec{
			Name: "spawn_product_manager", Description: "Get a cited brief for writing requirements. You carry it out; no run is started.",
			Example: `{"task": "Let customers pause a subscription"}`,
		}, k.spawn(brief.ProductManager)),
		define(tool.Spec{
			Name: "spawn_product_designer", Description: "Get a cited brief for designing a feature. You carry it out; no run is started.",
			Example: `{"task": "Let customers pause a subscription"}`,
		}, k.spawn(brief.ProductDesigner)),
	}
}

func (k knowledgeTools) search(ctx context.Context, call Call, in struct {
	Query string `json:"query"`
	Type  string `json:"source_type,omitempty"`
	TopK  int    `json:"top_k,omitempty" minimum:"1"`
}) (*mcp.CallToolResult, error) {
	found, err := k.documents.Search(ctx, call.Workspace, knowledge.Query{Text: in.Query, Type: in.Type, TopK: cmp.Or(in.TopK, knowledge.DefaultHits)})
	if err != nil {
		return nil, err
	}
	result, err := tool.Result(append([]knowledge.Hit{}, found.Hits...))
	if err == nil && found.Notice != "" {
		result.Content = append(result.Content, mcp.NewTextContent(found.Notice))
	}
	return result, err
}

// Which is the arguments that name a document.
type Which struct {
	Type string `json:"source_type,omitempty"`
	Name string `json:"source_name"`
}

func (k knowledgeTools) read(ctx context.Context, call Call, in struct {
	Which
	Chunk  *int `json:"chunk,omitempty"`
	Offset int  `json:"offset,omitempty" doc:"A reply's next_offset"`
}) (any, error) {
	const neighbours, part = 2, 64 << 10
	if in.Chunk != nil {
		return k.documents.Around(ctx, call.Workspace, knowledge.Ref(in.Which), *in.Chunk, neighbours)
	}
	return k.documents.Read(ctx, call.Workspace, knowledge.Ref(in.Which), in.Offset, part)
}

func (k knowledgeTools) sources(ctx context.Context, call Call, in struct {
	Cursor string `json:"cursor,omitempty"`
}) (*mcp.CallToolResult, error) {
	sources, err := k.documents.Sources(ctx, call.Workspace, "", paging.Request{Limit: paging.Whole, Cursor: in.Cursor})
	return listResult(sources, err, translate.Source)
}

func (k knowledgeTools) index(ctx context.Context, call Call, in struct {
	Which
	Content string `json:"content"`
}) (knowledge.Indexed, error) {
	return k.documents.Index(ctx, call.Principal, knowledge.Ref{Type: cmp.Or(in.Type, knowledge.TypeDoc), Name: in.Name}, in.Content)
}

type namedText struct {
	Name    string `json:"document_name"`
	Content string `json:"content"`
}

func (k knowledgeTools) update(sourceType string) func(context.Context, Call, namedText) (knowledge.Indexed, error) {
	return func(ctx context.Context, call Call, in namedText) (knowledge.Indexed, error) {
		return k.documents.Index(ctx, call.Principal, knowledge.Ref{Type: sourceType, Name: in.Name}, in.Content)
	}
}

type deleted struct {
	Deleted bool `json:"deleted"`
}

func (k knowledgeTools) delete(ctx context.Context, call Call, in Which) (deleted, error) {
	err := k.documents.Delete(ctx, call.Principal, knowledge.Ref(in))
	if fault.Is(err, fault.KindNotFound) { // it is gone, as asked
		err = nil
	}
	return deleted{true}, err
}

type task struct {
	Task string `json:"task"`
}

func (k knowledgeTools) spawn(role brief.Role) func(context.Context, Call, task) (brief.Brief, error) {
	return func(ctx context.Context, call Call, in task) (brief.Brief, error) {
		return k.briefs.Spawn(ctx, call.Principal, role, in.Task)
	}
}

// BriefPrompts offer the briefs of the spawn tools as prompts.
func BriefPrompts(briefs *brief.Service) []Prompt {
	prompt := func(name, description string, role brief.Role) Prompt {
		return Prompt{
			Prompt: mcp.NewPrompt(name, mcp.WithPromptDescription(description),
				mcp.WithArgument("task", mcp.ArgumentDescription("What is to be done"), mcp.RequiredArgument())),
			Need: access.Read,
			Get: func(ctx context.Context, call Call, args map[string]string) (*mcp.GetPromptResult, error) {
				text, err := briefs.Draft(ctx, call.Workspace, role, args["task"])
				return mcp.NewGetPromptResult(description, []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent(text))}), err
			},
		}
	}
	return []Prompt{
		prompt("spawn_product_manager", "Write requirements for a task, with context from the team's documents", brief.ProductManager),
		prompt("spawn_product_designer", "Design a feature, with context from the team's documents", brief.ProductDesigner),
	}
}
