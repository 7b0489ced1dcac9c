package gateway

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/mcp"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

const (
	maxQueryChars = 2000
	maxHitChars   = 300
	// maxIndexedChars of a description are more than its vector can hold.
	maxIndexedChars = 4000
	// embedInRequest is spent on vectors at once. The indexer does the rest.
	embedInRequest = 2 * time.Second
	docsPerPut     = 5000
)

// ToolHit is a tool that a search found.
type ToolHit struct {
	Server      string  `json:"server"`
	Name        string  `json:"name"`
	Description string  `json:"description"`
	Score       float64 `json:"score"`
	// Untrusted marks a description that comes from a catalog server.
	Untrusted bool            `json:"untrusted,omitempty"`
	Relevance index.Relevance `json:"-"`
}

// ToolHits is the answer to a search, best first.
type ToolHits struct {
	Tools  []ToolHit `json:"tools"`
	Notice string    `json:"notice,omitempty"`
}

// Relevance is that of the most relevant tool. It does not survive JSON.
func (h ToolHits) Relevance() (best index.Relevance) {
	for _, hit := range h.Tools {
		best = max(best, hit.Relevance)
	}
	return best
}

// Say has the notice begin with how relevant the tools are, in place of what it said of that.
func (h *ToolHits) Say(relevance index.Relevance) {
	const searched = "the tools that Perch knows"
	for _, earlier := range []index.Relevance{index.Irrelevant, index.Weak} {
		h.Notice = strings.TrimPrefix(h.Notice, earlier.Notice(searched))
	}
	h.Notice = strings.TrimSpace(relevance.Notice(searched) + " " + strings.TrimSpace(h.Notice))
}

func (s *Service) toolIndex(workspace string) *index.Index {
	return s.Indexes.Index("tools/" + workspace)
}

// A server's name holds no separator, so the first one in an id ends it.
func docID(server, tool string) string { return server + mcp.Separator + tool }

// SearchTools finds the tools that a key may call, by keywords and meaning.
func (s *Service) SearchTools(ctx context.Context, key access.Principal, query string, limit int) (ToolHits, error) {
	if strings.TrimSpace(query) == "" {
		return ToolHits{}, fault.Invalid("query", "query is required")
	}
	if err := fault.MaxChars("query", query, maxQueryChars); err != nil {
		return ToolHits{}, err
	}
	var common, servers []Offer
	var c config
	err := table.Retry(ctx, func() (err error) {
		common, c, err = s.loadOffers(ctx, key.Workspace)
		if err == nil {
			servers, err = s.asSeenBy(ctx, key, common)
		}
		return err
	})
	if err != nil {
		return ToolHits{}, err
	}
	view := NewView(servers, c.policy.Grant(key))
	hits, err := s.searchOwn(ctx, key, view, stateOf(common), query, limit)
	if err != nil {
		return hits, err
	}
	if s.catalog != nil {
		hits = s.withCatalogTools(ctx, key.Workspace, hits, ToolSearch{Query: query, Limit: limit, Own: hits.Tools, Shows: view.Shows})
	}
	hits.Say(hits.Relevance())
	return hits, nil
}

// withCatalogTools ranks the tools of catalog servers together with the workspace's own hits.
func (s *Service) withCatalogTools(ctx context.Context, workspace string, hits ToolHits, q ToolSearch) ToolHits {
	all, err := s.catalog.SearchTools(ctx, workspace, q)
	if err != nil {
		s.Log.WarnContext(ctx, "search the catalog's tools", "err", err)
		all = ToolHits{Tools: hits.Tools, Notice: "The catalog could not be searched, so these are only the workspace's own tools."}
	}
	if !strings.Contains(all.Notice, hits.Notice) {
		all.Notice = strings.TrimSpace(hits.Notice + " " + all.Notice)
	}
	all.Tools = append([]ToolHit{}, all.Tools...)
	return all
}

// searchOwn ranks the tools of the workspace's own servers: those that are listed to
// all, whose index should be in a state, together with those that are listed to the caller alone.
func (s *Service) searchOwn(ctx context.Context, caller access.Principal, view View, state, query string, limit int) (ToolHits, error) {
	common, source := view, s.commonTools(caller.Workspace)
	common.servers = slices.DeleteFunc(slices.Clone(view.servers), func(srv Offer) bool { return srv.listedTo != "" })
	hits, err := common.search(ctx, source.index, query, limit, func() error { return s.keepCurrent(ctx, source, state) })
	if err != nil {
		return hits, err
	}
	personal, err := s.searchPersonal(ctx, caller, view, query, limit)
	if len(personal.Tools) > 0 {
		hits.Tools = append(hits.Tools, personal.Tools...)
		slices.SortStableFunc(hits.Tools, func(a, b ToolHit) int { return cmp.Compare(b.Score, a.Score) })
		hits.Tools = hits.Tools[:min(len(hits.Tools), limit)]
	}
	hits.Notice = strings.TrimSpace(cmp.Or(hits.Notice, personal.Notice) + " " + view.unlistedNotice())
	return hits, err
}

// toolSource is an index, and the servers whose tools it should have.
type toolSource struct {
	name  string
	index *index.Index
	load  func(context.Context) ([]Offer, error)
}

func (s *Service) commonTools(workspace string) toolSource {
	return toolSource{name: workspace, index: s.toolIndex(workspace), load: func(ctx context.Context) ([]Offer, error) {
		servers, _, err := s.loadOffers(ctx, workspace)
		return servers, err
	}}
}

// keepCurrent brings an index up to date, unless it is whole and known to be in this state.
func (s *Service) keepCurrent(ctx context.Context, source toolSource, state string) error {
	sync := func(ctx context.Context) error { return s.syncIndex(ctx, source) }
	if known, _ := s.indexed.Get(source.name); known != state {
		if err := sync(ctx); err != nil {
			return err
		}
	}
	return source.index.Repair(ctx, sync)
}

// Search ranks the view's tools. It puts them in ix, which must be empty.
func (v View) Search(ctx context.Context, ix *index.Index, query string, limit int) (ToolHits, error) {
	return v.search(ctx, ix, query, limit, func() error {
		_, err := ix.Put(ctx, indexUpdates(nil, v.servers), 0)
		return err
	})
}

// search calls updateIndex first, unless there is nothing to find.
func (v View) search(ctx context.Context, ix *index.Index, query string, limit int, updateIndex func() error) (ToolHits, error) {
	hits := ToolHits{Tools: []ToolHit{}}
	// The index only ranks. What exists, and how it reads, comes from the view.
	visible := map[string]*entry{}
	for _, srv := range v.servers {
		for _, e := range srv.allowedTools(v.grant) {
			visible[docID(srv.Name, e.name)] = e
		}
	}
	if len(visible) == 0 {
		return hits, nil
	}
	if err := updateIndex(); err != nil {
		return hits, fmt.Errorf("update tool index: %w", err)
	}
	found, err := ix.Search(ctx, index.Query{
		Text: query, Limit: limit, Typos: true, OnePerDoc: true,
		Filter: func(id, _ string) bool { return visible[id] != nil },
	})
	if err != nil {
		return hits, fmt.Errorf("search tools: %w", err)
	}
	hits.Notice = found.Notice
	for _, hit := range found.Hits {
		e := visible[hit.ID]
		server, _ := mcp.ServerOf(hit.ID)
		hits.Tools = append(hits.Tools, ToolHit{
			Server: server, Name: e.name, Description: preview(e.original.Text("description"), maxHitChars), Score: hit.Score, Relevance: hit.Relevance,
		})
	}
	return hits, nil
}

// stateOf changes whenever a tool does.
func stateOf(servers []Offer) string {
	parts := make([]string, 0, 2*len(servers))
	for _, srv := range servers {
		parts = append(parts, srv.Name, strconv.FormatInt(srv.Revision, 10))
	}
	return table.Hash(parts...)
}

// reindex follows a change that has been stored. The change stands if this
// fails, and the next search tries again.
func (s *Service) reindex(ctx context.Context, workspace string) {
	if err := s.keepCurrent(ctx, s.commonTools(workspace), "unknown"); err != nil {
		s.Log.WarnContext(ctx, "index a workspace's tools", "workspace", workspace, "err", err)
	}
}

// syncIndex makes the index match the table. It reads the index first: what is
// there and not in the table a moment later is then really gone, and not the
// work of a writer that is ahead of this one.
func (s *Service) syncIndex(ctx context.Context, source toolSource) error {
	ix := source.index
	entries, err := ix.Entries(ctx)
	if err != nil {
		return fmt.Errorf("read tool index: %w", err)
	}
	servers, err := source.load(ctx)
	if err != nil {
		return err
	}

	pending, embedFor := 0, embedInRequest
	for batch := range slices.Chunk(indexUpdates(entries, servers), docsPerPut) {
		n, err := ix.Put(ctx, batch, embedFor)
		if err != nil {
			return fmt.Errorf("index tools: %w", err)
		}
		pending, embedFor = pending+n, 0
	}
	s.indexed.Add(source.name, stateOf(servers))
	if pending > 0 {
		return s.Table.Write(ctx, s.WakeIndexer(s.Now()))
	}
	return nil
}

func (e *entry) chunk(server string) index.Chunk {
	parameters := slices.Sorted(maps.Keys(e.original.Object("inputSchema").Object("properties")))
	return index.Chunk{
		Title:    strings.Join(strings.Fields(notAlphanumeric().ReplaceAllString(e.name, " ")), " "),
		Text:     text.FirstChars(e.original.Text("description"), maxIndexedChars),
		Keywords: text.FirstChars(strings.Join(append([]string{server, e.name, e.original.Text("title")}, parameters...), " "), maxIndexedChars),
	}
}

// indexUpdates returns the documents that make an index with these entries match the servers.
func indexUpdates(entries []index.Entry, servers []Offer) (docs []index.Doc) {
	stale := make(map[string]int64, len(entries))
	for _, e := range entries {
		stale[e.ID] = e.Version
	}
	for _, srv := range servers {
		for _, e := range srv.tools.entries {
			id := docID(srv.Name, e.name)
			if stale[id] < srv.Revision {
				docs = append(docs, index.Doc{ID: id, Kind: "tool", Version: srv.Revision, Chunks: []index.Chunk{e.chunk(srv.Name)}})
			}
			delete(stale, id)
		}
	}
	for id, version := range stale {
		docs = append(docs, index.Doc{ID: id, Version: version, Deleted: true})
	}
	return docs
}

// EraseFiles deletes the index of tools of a workspace that has been deleted.
func (s *Service) EraseFiles(ctx context.Context, workspace string) error {
	return s.toolIndex(workspace).Erase(ctx)
}
