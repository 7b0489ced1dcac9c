package catalog

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/search/index"
)

const (
	// DefaultLimit and MaxLimit bound the rows of an answer.
	DefaultLimit, MaxLimit = 10, 100
	maxQueryChars          = 2000
	// candidates is how many of the index's best are ranked again.
	candidates = 100
	// rowChars is how much of a description a row shows.
	rowChars = 240
)

// What lifts or lowers a server, as shares of its score. They decide between
// near equals, and never carry a poor match past a good one.
const (
	popularityLift = 0.10 // in full at a million visitors or downloads
	registryLift   = 0.03
	deprecatedDrop = 0.15
	// nameLift is added, not multiplied: who types a server's name wants that server.
	nameLift = 0.5
)

// Row is a server in short.
type Row struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Version     string `json:"version,omitempty"`
	Deprecated  bool   `json:"deprecated,omitempty"`
	// Tool is the one that matched, if the server was found by what a tool does.
	Tool string `json:"matching_tool,omitempty"`
	Verdict
}

// Found is the answer to a search, best first. It has no servers if none is relevant.
type Found struct {
	Servers   []Row  `json:"servers"`
	Notice    string `json:"notice,omitempty"`
	Untrusted string `json:"untrusted"`
}

type candidate struct {
	entry     Entry
	tool      string
	score     float64
	relevance index.Relevance
}

// Search finds servers by name, by what they say they do, and by the tools that
// the workspace has seen them offer. The first search starts the first sync.
func (s *Service) Search(ctx context.Context, caller access.Principal, query string, limit int) (Found, error) {
	query = strings.TrimSpace(query)
	if query == "" {
		return Found{}, fault.Invalid("query", "query is required")
	}
	if err := fault.First(checkLimit(limit), fault.MaxChars("query", query, maxQueryChars)); err != nil {
		return Found{}, err
	}
	result, err := s.index.Search(ctx, index.Query{
		Text: query, Limit: candidates, Typos: true, OnePerDoc: true, KeepIrrelevant: true,
		Filter: func(id, kind string) bool {
			return strings.HasPrefix(kind, kindServer) || ownsTools(caller.Workspace, id)
		},
	})
	if err != nil {
		return Found{}, fmt.Errorf("search the catalog: %w", err)
	}
	notice, err := s.use(ctx, result.Partial)
	if err != nil {
		return Found{}, err
	}
	view, err := s.config.Gateway.ViewOf(ctx, caller)
	if err != nil {
		return Found{}, err
	}
	hits, err := s.withoutHiddenTools(ctx, caller.Workspace, result.Hits, view.Shows)
	if err != nil {
		return Found{}, err
	}
	ranked, err := s.rank(ctx, query, hits)
	if err != nil {
		return Found{}, err
	}
	ranked = ranked[:min(len(ranked), cmp.Or(limit, DefaultLimit))]
	relevance := index.Irrelevant
	for _, c := range ranked {
		relevance = max(relevance, c.relevance)
	}
	rows, err := s.rows(ctx, caller.Workspace, view, ranked)
	return Found{Servers: rows, Notice: join(relevance.Notice("the catalog"), notice, result.Notice), Untrusted: Untrusted}, err
}

// checkLimit lets zero stand for DefaultLimit.
func checkLimit(limit int) error {
	if limit < 0 || limit > MaxLimit {
		return fault.Invalid("limit", "limit must be from 1 to %d", MaxLimit)
	}
	return nil
}

// rank gives each server one place, whether its entry or a tool of its matched.
// A server that the query names is relevant, whatever the index made of it.
func (s *Service) rank(ctx context.Context, query string, hits []index.Hit) (ranked []candidate, err error) {
	seen := map[string]bool{}
	if !strings.Contains(query, " ") && strings.Contains(query, "/") {
		e, _, err := s.entry(ctx, query)
		if err != nil {
			return nil, err
		}
		seen[e.Name] = true
		if e.Name != "" {
			ranked = append(ranked, candidate{entry: e, score: math.Inf(1), relevance: index.Relevant})
		}
	}
	for _, hit := range hits {
		var c candidate
		if strings.HasPrefix(hit.Kind, kindTools) {
			_, server := toolsOwner(hit.ID)
			c.tool = hit.Title
			c.entry, _, err = s.entry(ctx, server)
		} else {
			c.entry, err = decodeEntry(hit.Chunk)
		}
		if err != nil {
			return nil, err
		}
		if c.entry.Name == "" || seen[c.entry.Name] {
			continue
		}
		named := c.entry.nameMatch(query)
		c.score, c.relevance = hit.Score*c.entry.boost()+nameLift*named, hit.Relevance
		if named > 0 {
			c.relevance = index.Relevant
		}
		if c.relevance != index.Irrelevant {
			seen[c.entry.Name] = true
			ranked = append(ranked, c)
		}
	}
	slices.SortStableFunc(ranked, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	return ranked, nil
}

func (e *Entry) boost() float64 {
	boost := 1 + popularityLift*min(math.Log10(1+float64(e.Popularity))/6, 1)
	if slices.Contains(e.Sources, "registry") {
		boost += registryLift
	}
	if e.Deprecated {
		boost -= deprecatedDrop
	}
	return boost
}

func (s *Service) rows(ctx context.Context, workspace string, view gateway.View, servers []candidate) ([]Row, error) {
	entries := make([]Entry, len(servers))
	for i, c := range servers {
		entries[i] = c.entry
	}
	standings, err := s.standings(ctx, workspace, entries)
	if err != nil {
		return nil, err
	}
	rows := make([]Row, len(servers))
	for i, c := range servers {
		e := c.entry
		rows[i] = Row{
			Name: e.Name, Description: text.Chars(join(cmp.Or(e.Description, e.Title)), rowChars), Version: e.Version,
			Deprecated: e.Deprecated, Tool: c.tool, Verdict: standings[i].verdictFor(view),
		}
	}
	return rows, nil
}

// Listed is one page of the catalog, by name.
type Listed struct {
	Servers []Row `json:"servers"`
	// Next is the name to list after, or "" on the last page.
	Next string `json:"next,omitempty"`
}

// List pages through every server. It starts no sync.
func (s *Service) List(ctx context.Context, caller access.Principal, after string, limit int) (listed Listed, err error) {
	if err := checkLimit(limit); err != nil {
		return Listed{}, err
	}
	entries, err := s.index.Entries(ctx)
	if err != nil {
		return Listed{}, fmt.Errorf("list the catalog: %w", err)
	}
	var page []candidate
	for _, indexed := range entries {
		if indexed.ID <= after || !strings.HasPrefix(indexed.Kind, kindServer) {
			continue
		}
		if len(page) == cmp.Or(limit, DefaultLimit) {
			listed.Next = page[len(page)-1].entry.Name
			break
		}
		e, _, err := s.entry(ctx, indexed.ID)
		if err != nil {
			return Listed{}, err
		}
		if e.Name == indexed.ID { // unless a sync has just removed it
			page = append(page, candidate{entry: e})
		}
	}
	view, err := s.config.Gateway.ViewOf(ctx, caller)
	if err != nil {
		return Listed{}, err
	}
	listed.Servers, err = s.rows(ctx, caller.Workspace, view, page)
	return listed, err
}
