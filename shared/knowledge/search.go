package knowledge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/search/index"
)

// DefaultHits is how many hits a caller gets who does not say.
const DefaultHits = 5

// Query asks for the passages that best answer a text.
type Query struct {
	Text string
	// Type, unless empty, keeps to documents of one source type.
	Type string
	TopK int
}

// Hit is a passage that a search found.
type Hit struct {
	Ref
	Passage
	// Score is from 0 to 1. Distance is 2 × (1 − Score), for MCPolly's clients.
	Score    float64 `json:"score"`
	Distance float64 `json:"distance"`
}

// Results is the answer to a query.
type Results struct {
	// Hits has the best first, and is empty if nothing is relevant.
	Hits      []Hit
	Relevance index.Relevance
	// Limits, unless empty, says why the search may have been worse than usual.
	Limits string
	// Notice is all that a user is to be told: that nothing is relevant or the hits are weak, and the Limits.
	Notice string
}

// Searched is how a notice names the documents.
const Searched = "the documents"

// Search finds passages by keyword and meaning. No text is a syntax error.
func (s *Service) Search(ctx context.Context, workspace string, q Query) (Results, error) {
	if err := fault.MaxChars("query", q.Text, MaxQueryChars); err != nil {
		return Results{}, err
	}
	if q.TopK < 1 || q.TopK > MaxHits {
		return Results{}, fault.Invalid("top_k", "top_k must be from 1 to %d", MaxHits)
	}
	if strings.TrimSpace(q.Text) == "" {
		return Results{Hits: []Hit{}}, nil
	}
	query := index.Query{Text: q.Text, Limit: q.TopK, Prose: true}
	if only := strings.TrimSpace(q.Type); only != "" {
		query.Filter = func(_, kind string) bool { return kind == only }
	}
	found, err := s.search(ctx, workspace, query)
	if err != nil {
		return Results{}, fmt.Errorf("search documents: %w", err)
	}
	results := Results{Hits: make([]Hit, len(found.Hits)), Relevance: found.Relevance(), Limits: found.Notice}
	results.Notice = strings.TrimSpace(results.Relevance.Notice(Searched) + " " + results.Limits)
	for i, hit := range found.Hits {
		points := math.Round(hit.Score * 1e4)
		results.Hits[i] = Hit{Ref: refOf(hit.ID), Passage: passage(hit.N, hit.Chunk), Score: points / 1e4, Distance: (2e4 - 2*points) / 1e4}
	}
	return results, nil
}

func (s *Service) search(ctx context.Context, workspace string, q index.Query) (index.Result, error) {
	found, err := s.index(workspace).Search(ctx, q)
	if err != nil || !found.Partial {
		return found, err
	}
	if _, err := s.repairInRequest(ctx, workspace); err != nil && !errors.Is(err, errRebuilding) {
		return found, err
	}
	if found, err = s.index(workspace).Search(ctx, q); err != nil || !found.Partial {
		return found, err
	}
	// What was lost may be a deletion, so the table has to vouch for each hit.
	ids := make([]string, len(found.Hits))
	for i, hit := range found.Hits {
		ids[i] = hit.ID
	}
	records, err := s.records(ctx, workspace, ids)
	found.Hits = slices.DeleteFunc(found.Hits, func(hit index.Hit) bool { return records[hit.ID].Version != hit.Version })
	return found, err
}
