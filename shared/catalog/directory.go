package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

const (
	// maxTools is how many tools of one server are indexed.
	maxTools = 1000
	// maxToolName is the protocol's limit. A tool with a longer name is not indexed.
	maxToolName = 128
	// embedToolsFor is how long a listing of tools waits for their vectors.
	embedToolsFor = time.Second
	// ownLift puts the workspace's own tool ahead of a stranger's that matches as well.
	ownLift = 1.05
)

// Find implements gateway.Directory.
func (s *Service) Find(ctx context.Context, workspace, name string) (gateway.Listing, error) {
	e, err := s.find(ctx, name)
	if err != nil {
		return gateway.Listing{}, err
	}
	policy, grants, err := s.permissions(ctx, workspace, e.Name)
	if err != nil {
		return gateway.Listing{}, err
	}
	// The dialler judges what a name resolves to, so only a refusal needs a closer look.
	st := s.standingOf(e, policy, grants[0], s.config.Guard.Glance)
	if st.Code == PlainHTTP {
		st = s.standingOf(e, policy, grants[0], s.lookUp(ctx))
	}
	return st.listing, nil
}

// Known implements gateway.Directory. It starts no sync.
func (s *Service) Known(ctx context.Context, workspace string, names []string) ([]gateway.Listing, error) {
	granted, err := s.Grants(ctx, workspace)
	if err != nil {
		return nil, err
	}
	names = slices.Clone(names)
	for _, g := range granted {
		names = append(names, g.Server)
	}
	standings, err := s.standingsByName(ctx, workspace, names)
	if err != nil {
		return nil, err
	}
	var listings []gateway.Listing
	for _, name := range slices.Sorted(maps.Keys(standings)) {
		listing := standings[name].listing
		if listing.Tools, err = s.seenTools(ctx, workspace, name); err != nil {
			return nil, err
		}
		listings = append(listings, listing)
	}
	return listings, nil
}

// Matching implements gateway.Directory. It starts no sync.
func (s *Service) Matching(ctx context.Context, workspace string, wanted func(name string) bool) (listings []gateway.Listing, err error) {
	entries, err := s.index.Entries(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the catalog: %w", err)
	}
	var names []string
	for _, indexed := range entries {
		if !strings.HasPrefix(indexed.Kind, kindTools) && wanted(indexed.ID) {
			names = append(names, indexed.ID)
		}
	}
	for some := range slices.Chunk(names, MaxLimit) {
		standings, err := s.standingsByName(ctx, workspace, some)
		if err != nil {
			return nil, err
		}
		for _, st := range standings {
			listings = append(listings, st.listing)
		}
	}
	return listings, nil
}

// seenTools names the tools that a workspace last saw a server offer.
func (s *Service) seenTools(ctx context.Context, workspace, server string) (names []string, err error) {
	seen, _, err := s.index.Get(ctx, toolsID(workspace, server))
	for _, tool := range seen.Chunks {
		names = append(names, tool.Title)
	}
	return names, err
}

// Saw implements gateway.Directory. A list may depend on the secrets that it
// was read with, so it is indexed for this workspace alone.
func (s *Service) Saw(ctx context.Context, workspace, name string, tools []mcp.Object) error {
	e, err := s.find(ctx, name)
	if err != nil {
		return err
	}
	doc := index.Doc{ID: toolsID(workspace, e.Name)}
	var content []string
	for _, tool := range tools[:min(len(tools), maxTools)] {
		chunk := index.Chunk{Title: tool.Text("name"), Text: text.Chars(tool.Text("description"), searchedChars), Keywords: ShortName(e.Name)}
		if len(chunk.Title) <= maxToolName {
			doc.Chunks, content = append(doc.Chunks, chunk), append(content, chunk.Title, chunk.Text)
		}
	}
	doc.Kind = kindTools + table.Hash(content...)
	indexed, err := s.index.Describe(ctx, doc.ID)
	if err != nil || indexed[0].Kind == doc.Kind {
		return err
	}
	doc.Version = max(indexed[0].Version+1, s.now().UnixMicro())
	return s.put(ctx, []index.Doc{doc}, embedToolsFor)
}

func ownsTools(workspace, id string) bool {
	if !strings.HasPrefix(id, " ") {
		return false
	}
	owner, _ := toolsOwner(id)
	return owner == workspace
}

// SearchTools implements gateway.Directory. It starts no sync: the tools that
// it knows are those of servers that the workspace has already listed.
func (s *Service) SearchTools(ctx context.Context, workspace string, q gateway.ToolSearch) (gateway.ToolHits, error) {
	result, err := s.index.Search(ctx, index.Query{
		Text: q.Query, Limit: max(candidates, q.Limit), Typos: true,
		Filter: func(id, _ string) bool { return ownsTools(workspace, id) },
	})
	if err != nil {
		return gateway.ToolHits{}, fmt.Errorf("search the catalog's tools: %w", err)
	}
	hits, err := s.withoutHiddenTools(ctx, workspace, result.Hits, q.Shows)
	if err != nil {
		return gateway.ToolHits{}, err
	}
	found := gateway.ToolHits{Tools: append([]gateway.ToolHit{}, q.Own...)}
	for _, hit := range hits {
		_, server := toolsOwner(hit.ID)
		found.Tools = append(found.Tools, gateway.ToolHit{
			Server: server, Name: hit.Title, Description: text.Chars(join(hit.Text), rowChars), Score: hit.Score, Untrusted: true,
			Relevance: hit.Relevance,
		})
	}
	lifted := func(hit gateway.ToolHit) float64 {
		if hit.Untrusted {
			return hit.Score
		}
		return hit.Score * ownLift
	}
	slices.SortStableFunc(found.Tools, func(a, b gateway.ToolHit) int { return cmp.Compare(lifted(b), lifted(a)) })
	found.Tools = found.Tools[:min(len(found.Tools), q.Limit)]
	if slices.ContainsFunc(found.Tools, func(hit gateway.ToolHit) bool { return hit.Untrusted }) {
		found.Notice = result.Notice
	}
	return found, nil
}

// withoutHiddenTools drops the hits on tools that the caller may not be shown.
func (s *Service) withoutHiddenTools(ctx context.Context, workspace string, hits []index.Hit, shows func(gateway.Listing, string) bool) ([]index.Hit, error) {
	var servers []string
	for _, hit := range hits {
		if strings.HasPrefix(hit.Kind, kindTools) {
			_, server := toolsOwner(hit.ID)
			servers = append(servers, server)
		}
	}
	standings, err := s.standingsByName(ctx, workspace, servers)
	return slices.DeleteFunc(hits, func(hit index.Hit) bool {
		if !strings.HasPrefix(hit.Kind, kindTools) {
			return false
		}
		_, server := toolsOwner(hit.ID)
		st, listed := standings[server]
		return !listed || !shows(st.listing, hit.Title)
	}), err
}
