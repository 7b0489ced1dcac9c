package fixes

import (
	"cmp"
	"context"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/fleet/errorgroup"
	"perch/shared/search/index/terms"
	"perch/shared/store/paging"
)

const (
	maxSimilar = 3
	// recentlyResolved is how many resolved groups are compared by their words.
	recentlyResolved = 100
	// minSharedWords is the least share of two titles' words that both must have.
	minSharedWords = 0.5
)

// Similar is the resolved errors that are like another.
type Similar struct {
	// Groups has those with a fix first.
	Groups []errorgroup.Known
	// Incomplete means that the fixes could not be searched.
	Incomplete bool
}

// Similar finds errors like a group's: among all that have a fix by meaning,
// and among the latest resolved ones, which may have no document, by their words.
func (s *Service) Similar(ctx context.Context, workspace string, to errorgroup.Known) (Similar, error) {
	byWords, err := s.similarByWords(ctx, workspace, to.Title)
	if err != nil {
		return Similar{}, err
	}
	byMeaning, err := s.similarByMeaning(ctx, workspace, to.Title)
	similar := Similar{Incomplete: err != nil}
	if err != nil { // the group's page must open without the index
		s.log.WarnContext(ctx, "known fixes were not searched", "workspace", workspace, "err", err)
	}
	seen := map[string]bool{to.Fingerprint: true}
	for _, withFix := range []bool{true, false} {
		for _, known := range slices.Concat(byMeaning, byWords) {
			if (known.Fix.Text != "") == withFix && !seen[known.Fingerprint] && len(similar.Groups) < maxSimilar {
				seen[known.Fingerprint] = true
				similar.Groups = append(similar.Groups, known)
			}
		}
	}
	return similar, nil
}

func (s *Service) similarByMeaning(ctx context.Context, workspace, title string) (similar []errorgroup.Known, err error) {
	// A workspace without fixes is spared the loading of the model.
	fixed, err := s.fleet.ErrorGroups(ctx, workspace, errorgroup.Filter{Fixed: true}, paging.Request{Limit: 1})
	if err != nil || len(fixed.Rows) == 0 {
		return nil, err
	}
	fingerprints, err := s.documents.FixesLike(ctx, workspace, title, maxSimilar+1) // one may be the group's own
	if err != nil {
		return nil, err
	}
	for _, fingerprint := range fingerprints {
		known, err := s.fleet.ErrorGroup(ctx, workspace, fingerprint)
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return nil, err
		}
		if known.Fix.Text != "" { // unless it has just been removed
			similar = append(similar, known)
		}
	}
	return similar, nil
}

func (s *Service) similarByWords(ctx context.Context, workspace, title string) ([]errorgroup.Known, error) {
	resolved, err := s.fleet.ErrorGroups(ctx, workspace, errorgroup.Filter{Resolved: true}, paging.Request{Limit: recentlyResolved})
	if err != nil {
		return nil, err
	}
	words, shares := stems(title), map[string]float64{}
	for _, known := range resolved.Rows {
		shares[known.Fingerprint] = sharedPart(words, stems(known.Title))
	}
	similar := slices.DeleteFunc(resolved.Rows, func(k errorgroup.Known) bool { return shares[k.Fingerprint] < minSharedWords })
	slices.SortStableFunc(similar, func(a, b errorgroup.Known) int { return cmp.Compare(shares[b.Fingerprint], shares[a.Fingerprint]) })
	return similar, nil
}

func stems(title string) []string {
	words := terms.Query(title)
	for i, word := range words {
		words[i] = terms.Stem(word)
	}
	return words
}

// sharedPart is the words that two sets have both, as a share of those that either has.
func sharedPart(a, b []string) float64 {
	both := 0
	for _, word := range a {
		if slices.Contains(b, word) {
			both++
		}
	}
	return float64(both) / float64(max(len(a)+len(b)-both, 1))
}
