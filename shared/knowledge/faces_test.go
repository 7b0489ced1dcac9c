package knowledge_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/base/urlpath"
	"perch/shared/fleet"
	"perch/shared/knowledge"
	"perch/shared/knowledge/brief"
	perchmcp "perch/shared/mcp"
	"perch/shared/search/embed"
)

func putDocument(p *apptest.Perch, sourceType, name, content string) apptest.Reply {
	p.T.Helper()
	return p.Do(p.Agent, "POST /embeddings/index", rest.Document{Ref: knowledge.Ref{Type: sourceType, Name: name}, Content: &content})
}

// wantKnowledgeFields checks that an object has the fields that MCPolly's clients read.
func wantKnowledgeFields(t *testing.T, object perchmcp.Object, fields string) {
	t.Helper()
	for field := range strings.FieldsSeq(fields) {
		if value := object[field]; value == nil || string(value) == "null" {
			t.Errorf("no %s in %s", field, perchmcp.Encode(object))
		}
	}
}

const (
	mcpollyHitFields    = "heading content source_name source_type distance"
	mcpollySourceFields = "source_type source_name chunk_count last_updated"
	checkoutPRD         = "# Checkout\n\n## Payment\nCustomers pay by card or by invoice.\n\n## Refunds\nA refund takes five working days.\n"
)

func TestKnowledgeToolsAnswerAsMCPollysDo(t *testing.T) {
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		p, c := apptest.Start(t), apptest.Connection{Revision: revision}
		s := p.Connect(p.Agent, c)
		apptest.WantToolText(t, s, "search_embeddings", `{"query":"refund"}`, false, "[]")
		apptest.WantToolText(t, s, "list_embedding_sources", `{}`, false, "[]")
		apptest.WantToolText(t, s, "update_prd_embeddings", fmt.Sprintf(`{"document_name":"checkout","content":%q}`, checkoutPRD), false, `"chunks_indexed":2`)
		apptest.WantToolText(t, s, "update_design_embeddings", `{"document_name":"refund form","content":"The refund button is blue."}`, false, `"chunks_indexed":1`)

		hits := apptest.Call[[]perchmcp.Object](s, "search_embeddings", `{"query":"how many days does a refund take?","source_type":"prd","top_k":null,"unknown":1}`)
		wantKnowledgeFields(t, hits[0], mcpollyHitFields)
		if hits[0].Text("heading") != "## Refunds" || hits[0].Text("content") != "A refund takes five working days." ||
			slices.ContainsFunc(hits, func(hit perchmcp.Object) bool { return hit.Text("source_type") != "prd" }) {
			t.Errorf("found %s", perchmcp.Encode(hits))
		}
		if hits := apptest.Call[[]knowledge.Hit](s, "search_embeddings", `{"query":"refund","top_k":2}`); len(hits) != 2 || hits[0].Distance > hits[1].Distance {
			t.Errorf("the nearest two are %+v", hits)
		}
		apptest.WantToolText(t, s, "search_embeddings", `{"query":"refund","top_k":101}`, true, "top_k")
		sources := apptest.Call[[]perchmcp.Object](s, "list_embedding_sources", `{}`)
		wantKnowledgeFields(t, sources[0], mcpollySourceFields+" pending_chunks")

		apptest.WantToolText(t, p.Connect(p.Viewer, c), "delete_embeddings", `{"source_name":"checkout"}`, true, "viewer")
		apptest.WantToolText(t, p.Connect(p.Workspace("other"), c), "read_document", `{"source_name":"checkout"}`, true, "No embeddings found")
		for range 2 {
			apptest.WantToolText(t, s, "delete_embeddings", `{"source_name":"checkout"}`, false, `{"deleted":true}`)
		}
		if left := apptest.Call[[]v1.Source](s, "list_embedding_sources", `{}`); len(sources) != 2 || len(left) != 1 || left[0].Type != "design" {
			t.Errorf("of %d sources, %+v is left", len(sources), left)
		}
	}
}

func TestKnowledgeRoutesAnswerAsMCPollysDo(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Viewer, "GET /embeddings/search?q=refund", nil).Expect(200, "[]")
	p.Do(p.Viewer, "GET /embeddings/sources", nil).Expect(200, "[]")
	putDocument(p, "prd", "checkout", checkoutPRD).Expect(200, `"chunks_indexed":2`)
	putDocument(p, " ", "checkout", "text").Expect(400, "source_type and source_name are required")
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"prd","source_name":"checkout"}`).Expect(400, "content")
	putDocument(p, "prd", "checkout", "\x00\x01PNG").Expect(400, "binary")
	putDocument(p, "prd", "checkout", strings.Repeat("x", knowledge.MaxDocumentBytes+1)).Expect(413, "4 MiB")

	hits := apptest.Get[[]perchmcp.Object](p, "/embeddings/search?q=refund&top_k=1")
	if wantKnowledgeFields(t, hits[0], mcpollyHitFields); len(hits) != 1 || hits[0].Text("heading") != "## Refunds" {
		t.Errorf("found %s", perchmcp.Encode(hits))
	}
	wantKnowledgeFields(t, apptest.Get[[]perchmcp.Object](p, "/embeddings/sources")[0], mcpollySourceFields)
	p.Do(p.Viewer, "GET /embeddings/search?q=%20", nil).Expect(200, "[]")

	putDocument(p, "design", "checkout", "A blue button.").Expect(200)
	p.Do(p.Viewer, "DELETE /embeddings/sources/checkout", nil).Expect(403)
	p.Do(p.Agent, "DELETE /embeddings/sources/checkout", nil).Expect(409, "design, prd")
	p.Do(p.Agent, "DELETE /embeddings/sources/checkout?source_type=design", nil).Expect(204)
	p.Do(p.Agent, "DELETE /embeddings/sources/checkout", nil).Expect(204)
	p.Do(p.Agent, "DELETE /embeddings/sources/checkout", nil).Expect(404, "No embeddings found for this source")
}

func TestTheSameTextWithANewOriginTakesTheNewOne(t *testing.T) {
	p := apptest.Start(t)
	expectOrigin := func(want string) {
		t.Helper()
		if sources := apptest.Get[[]v1.Source](p, "/embeddings/sources"); len(sources) != 1 || sources[0].Origin != want {
			t.Errorf("sources %+v, want one with the origin %q", sources, want)
		}
	}
	for _, origin := range []string{"shop", "warehouse"} {
		p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"doc","source_name":"notes","content":"Invoices are kept.","origin":"`+origin+`"}`).Expect(200)
		expectOrigin(origin)
	}
	// What is indexed over MCP belongs to no project.
	apptest.Call[knowledge.Indexed](p.Connect(p.Agent, apptest.Connection{}), "index_document", `{"source_name":"notes","content":"Invoices are kept."}`)
	expectOrigin("")
	p.Do(p.Viewer, "GET /embeddings/search?q=invoices", nil).Expect(200, "Invoices are kept.")
}

func TestKnowledgeReadsBackADocumentOfAnyName(t *testing.T) {
	p := apptest.Start(t)
	s := p.Connect(p.Agent, apptest.Connection{})
	for _, name := range []string{"docs/a b.md", "../up.md", "a//b/", "100% + 鳥?#.md", "a%2Fb", "x/chunks/1"} {
		content := "\ufeff# " + name + "\r\n\r\nText.\r\n"
		apptest.Call[knowledge.Indexed](s, "index_document", map[string]string{"source_name": name, "content": content})
		path := "/embeddings/sources/" + urlpath.Segment(name)
		if got := apptest.Get[knowledge.Text](p, path); got.Content != content || apptest.Call[knowledge.Text](s, "read_document", map[string]string{"source_name": name}).Content != content {
			t.Errorf("%s reads %+v", name, got)
		}
		p.Do(p.Viewer, "GET "+path+"/chunks/0", nil).Expect(200, "Text.")
		p.Do(p.Agent, "DELETE "+path, nil).Expect(204)
	}
	putDocument(p, "prd", "checkout", checkoutPRD)
	apptest.WantToolText(t, s, "read_document", `{"source_name":"checkout","chunk":1}`, false, "by invoice", "five working days")
	for _, args := range []string{`"chunk":-1`, `"offset":-1`, `"offset":9999`} {
		apptest.WantToolText(t, s, "read_document", `{"source_name":"checkout",`+args+`}`, true, strings.Split(args, `"`)[1])
	}
}

func TestKnowledgeTakesPunctuationAsWordsAndSaysWhenItHasOnlyKeywords(t *testing.T) {
	p := apptest.Start(t, func(o *app.Options) { o.Embedder = embed.None{} })
	putDocument(p, "doc", "deploys", "Set max_retry_count in worker.toml for blue-green deploys.").Expect(200)
	for query, want := range map[string]int{"max_retry_count": 1, "worker.toml": 1, "blue-green": 1, `"deploys`: 1, "note: AND (": 0, "***": 0} {
		reply := p.Do(p.Viewer, "GET /embeddings/search?q="+url.QueryEscape(query), nil)
		if hits := apptest.Decode[[]knowledge.Hit](reply); len(hits) != want {
			t.Errorf("%s found %+v", query, hits)
		}
	}

	putDocument(p, "doc", "backups", "## Backups\n~~~sh\n# rotate weekly\nrotate --keep 4\n~~~\n## Restore\nRun it.\n").Expect(200, `"chunks_indexed":2`)
	if hit := apptest.Get[[]knowledge.Hit](p, "/embeddings/search?q=weekly")[0]; hit.Heading != "## Backups" || hit.Content != "~~~sh\n# rotate weekly\nrotate --keep 4\n~~~" {
		t.Errorf("a comment in a fence: %+v", hit)
	}
}

func TestKnowledgeIsFoundByKeywordWhileTheModelIsOutOfReach(t *testing.T) {
	p := apptest.Start(t, func(o *app.Options) { o.Embedder = nil })
	putDocument(p, "prd", "checkout", checkoutPRD).Expect(200, `"pending_chunks":2`)
	p.Do(p.Viewer, "GET /embeddings/sources", nil).Expect(200, `"pending_chunks":2`)
	notice := p.Do(p.Viewer, "GET /embeddings/search?q=refund", nil).Expect(200, "five working days").Header.Get(rest.NoticeHeader)
	result := apptest.Must(p.Connect(p.Viewer, apptest.Connection{}).CallTool(t.Context(), &mcp.CallToolParams{Name: "search_embeddings", Arguments: map[string]string{"query": "refund"}}))
	if !strings.Contains(notice, "keyword") || len(result.Content) != 2 || result.Content[1].(*mcp.TextContent).Text != notice {
		t.Errorf("the notice is %q, and the tool's result %s", notice, perchmcp.Encode(result))
	}
}

func TestKnowledgeModelIsFetchedOnlyForItsFirstUse(t *testing.T) {
	var fetches atomic.Int32
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		http.NotFound(w, r)
	}))
	defer hub.Close()
	p := apptest.Start(t, func(o *app.Options) { o.Embedder, o.Settings.ModelHub = nil, hub.URL })
	p.Status(p.Register("builder"), "", fleet.Running, "building")
	apptest.Must(p.Connect(p.Agent, apptest.Connection{}).ListTools(t.Context(), nil))
	p.Do(p.Admin, "GET /health", nil).Expect(200)
	p.RunJobs("silence", "alerts", "indexer", "catalog")
	before := fetches.Load()
	putDocument(p, "prd", "checkout", checkoutPRD).Expect(200)
	if before != 0 || fetches.Load() == 0 {
		t.Errorf("%d fetches before the first document, and %d after", before, fetches.Load())
	}
}

func TestKnowledgeBriefsCiteDocumentsAndStartNoRun(t *testing.T) {
	p := apptest.Start(t)
	s := p.Connect(p.Agent, apptest.Connection{})
	apptest.WantToolText(t, s, "spawn_product_manager", `{"task":"Anything"}`, false, `"context_chunks":[]`)
	putDocument(p, "prd", "checkout", checkoutPRD)
	putDocument(p, "doc", "minutes", "We talked about the refund policy.")
	task := "Speed up a refund " + strings.Repeat("é", 60)
	for tool, role := range map[string]string{"spawn_product_manager": "product-manager", "spawn_product_designer": "product-designer"} {
		b := apptest.Call[brief.Brief](s, tool, map[string]string{"task": task})
		if !strings.HasPrefix(b.AgentName, role+"-speed-up-a-refund") || !strings.Contains(b.Text, task) || !strings.Contains(b.Text, "five working days") ||
			strings.Contains(b.Text, "minutes") != (role == "product-manager") || !strings.Contains(strings.ToLower(b.Note), "no run") {
			t.Errorf("%s: %+v", tool, b)
		}
		if runs := apptest.Get[[]v1.Run](p, "/agents/"+b.AgentID+"/runs"); len(runs) > 0 {
			t.Errorf("%s started %+v", tool, runs)
		}
		prompt := apptest.Must(s.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: tool, Arguments: map[string]string{"task": task}}))
		if text := prompt.Messages[0].Content.(*mcp.TextContent).Text; !strings.Contains(text, task) || !strings.Contains(text, "five working days") {
			t.Errorf("the prompt %s: %s", tool, text)
		}
		if _, err := s.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: tool}); err == nil || !strings.Contains(err.Error(), "task") {
			t.Errorf("the prompt %s without a task: %v", tool, err)
		}
	}
}
