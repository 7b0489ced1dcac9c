package fleet

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"perch/shared/store/migrate"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// maxRare is how many items of the index of names a search follows. Text that has
// more is common, and reading down the list of agents soon fills a page with it.
const maxRare = 200

// namePart is where in a name some text must be.
type namePart int

const (
	wholeName namePart = iota
	nameStart
	anywhere // or the text is the agent's id
)

// foldCase spells a name in one letter case. Lower case alone would keep apart letters that have one capital, as σ and ς do.
func foldCase(name string) string { return strings.Map(foldLetter, name) }

func foldLetter(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// nameSearch looks for text, whose case is folded, in the names of a workspace's agents.
type nameSearch struct {
	workspace, text string
	part            namePart
}

func newNameSearch(workspace, typed string, part namePart) nameSearch {
	return nameSearch{workspace: workspace, text: foldCase(strings.TrimSpace(typed)), part: part}
}

func (n nameSearch) finds(sum summary) bool {
	name := foldCase(sum.Name)
	switch n.part {
	case wholeName:
		return name == n.text
	case nameStart:
		return strings.HasPrefix(name, n.text)
	default:
		return strings.Contains(name, n.text) || sum.AgentID == n.text
	}
}

// queries select items of the index of names, among which are those of all that the search finds.
func (n nameSearch) queries() []table.Query {
	whole := table.Query{PK: wholeNamesPK(n.workspace), Prefix: n.text}
	switch n.part {
	case wholeName:
		whole.Prefix += suffixEnd
		return []table.Query{whole}
	case nameStart:
		return []table.Query{whole}
	default:
		return []table.Query{whole, {PK: suffixPK(n.workspace, n.text), Prefix: n.text}, {PK: longNamesPK(n.workspace)}}
	}
}

// candidates returns the keys of the summaries that a search may find. It
// reports false if they are many, or if the index does not have every name yet.
func (s *Service) candidates(ctx context.Context, n nameSearch) (keys []table.Key, complete bool, err error) {
	if utf8.RuneCountInString(n.text) > MaxName {
		return nil, true, nil
	}
	indexed, err := migrate.Done(ctx, s.table, IndexNames.Name)
	if err != nil || !indexed {
		return nil, false, err
	}
	if at, err := agentRef(n.workspace, n.text); err == nil {
		keys = append(keys, at.key(summarySK))
	}
	for _, q := range n.queries() {
		q.Limit = maxRare + 1
		items, err := table.Collect(table.All(ctx, s.table, q), q.Limit)
		if err != nil || len(items) > maxRare {
			return nil, false, err
		}
		for _, it := range items {
			suffix, id := parseIndexKey(it.SK)
			key := ref{n.workspace, id}.key(summarySK)
			if strings.Contains(suffix, n.text) && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys, len(keys) <= maxRare, nil
}

// named yields the summaries that a search finds among the filter's healths, in
// the list's order, from the request's cursor on.
func (s *Service) named(ctx context.Context, n nameSearch, f Filter, r paging.Request) (iter.Seq2[table.Item, error], error) {
	after, err := r.Position()
	if err != nil {
		return nil, err
	}
	keys, complete, err := s.candidates(ctx, n)
	if err != nil {
		return nil, err
	}
	if !complete {
		list := table.Moving{Queries: f.queries(n.workspace, max(r.Size()+2, paging.MaxLimit)), Keep: n.keeper(f)}
		found, _ := paging.MovingItems(ctx, s.table, r, list)
		return found, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(items, func(it table.Item) bool { return !it.Exists() || (after != "" && it.A.SK >= after) })
	slices.SortFunc(items, func(a, b table.Item) int { return strings.Compare(b.A.SK, a.A.SK) })
	return table.Where(withoutErrors(items), n.keeper(f)), nil
}

// keeper tells the summaries that the search finds, and whose health the filter keeps.
func (n nameSearch) keeper(f Filter) func(table.Item) (bool, error) {
	encoded := bytes.Trim(table.Encode(n.text), `"`)
	return func(it table.Item) (bool, error) {
		if plainJSON(it) && !bytes.Contains(bytes.Map(foldLetter, it.Data), encoded) { // far cheaper than decoding
			return false, nil
		}
		sum, err := table.Decode[summary](it)
		return n.finds(sum) && f.keeps(sum.Health), err
	}
}

// FindAgents returns up to limit agents that Filter.Name would keep: those of
// exactly that name, then those whose name begins so, then the rest, each by recency.
func (s *Service) FindAgents(ctx context.Context, workspace, typed string, limit int) ([]AgentView, error) {
	var best []table.Item
	for _, part := range []namePart{wholeName, nameStart, anywhere} {
		if len(best) >= limit {
			break
		}
		summaries, err := s.named(ctx, newNameSearch(workspace, typed, part), Filter{}, paging.Request{Limit: limit})
		if err != nil {
			return nil, fmt.Errorf("find agents: %w", err)
		}
		// Each search finds all that the one before it did.
		found, err := table.Collect(distinct(summaries, 0), limit)
		if err != nil {
			return nil, fmt.Errorf("find agents: %w", err)
		}
		for _, it := range found {
			if !slices.ContainsFunc(best, func(other table.Item) bool { return other.Key == it.Key }) {
				best = append(best, it)
			}
		}
	}
	states, err := s.readListed(ctx, best[:min(len(best), limit)])
	agents := make([]AgentView, len(states))
	for i, state := range states {
		agents[i] = state.view(s.now())
	}
	return agents, err
}
