package rollup

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"perch/shared/store/table"
)

// Daily usage is kept apart from the other sums, as one item for each source and
// month. An item therefore has a fixed greatest size, nothing is ever folded
// into "other", and a year of one source is twelve items.

// Source is who used tokens, where, and of which model. All but AgentID may be empty.
type Source struct {
	AgentID    string `json:"agent"`
	OwnerID    string `json:"owner,omitempty"`
	Repository string `json:"repo,omitempty"`
	Model      string `json:"model,omitempty"`
}

// DayUsage is the usage of one UTC day. A correction makes its figures negative.
type DayUsage struct {
	Day   time.Time `json:"day"`
	Usage Usage     `json:"usage"`
}

// SourceUsage is what one source used on some days.
type SourceUsage struct {
	Source
	Days []DayUsage
}

// Total is the usage of all the days.
func (s SourceUsage) Total() (total Usage) {
	for _, d := range s.Days {
		total = total.Plus(d.Usage)
	}
	return total
}

// DayOf is the start of the UTC day that holds t.
func DayOf(t time.Time) time.Time { return t.UTC().Truncate(day) }

// MonthOf is the start of the UTC month that holds t.
func MonthOf(t time.Time) time.Time { return DayOf(t).AddDate(0, 0, 1-t.UTC().Day()) }

const monthLayout = "200601"

func dailyPK(workspace string, shard int) string { return workspace + "#USE#" + strconv.Itoa(shard) }

// dailyPrefix begins the sort keys of a month or, with an id, of one agent's month.
func dailyPrefix(month time.Time, agentID string) string {
	return month.UTC().Format(monthLayout) + "#" + agentID
}

func (s Source) key(workspace string, month time.Time) table.Key {
	return table.Key{
		PK: dailyPK(workspace, ShardOf(s.AgentID)),
		SK: dailyPrefix(month, s.AgentID) + "#" + table.Hash(s.OwnerID, s.Repository, s.Model),
	}
}

// storedMonth is a source's month. Days[0] is its first day.
type storedMonth struct {
	Source
	Days []packedUsage `json:"days"`
}

// packedUsage is a Usage as numbers between spaces, without the zeros at its end.
// As JSON it would double the size of an item, which every report with usage
// rewrites, and the time that a long range takes to read.
type packedUsage string

func pack(u Usage) packedUsage {
	u = u.Rounded()
	text := fmt.Sprint(u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens, u.CostUSD, u.EstimatedUSD, u.UnpricedTokens)
	numbers := strings.Fields(text)
	for len(numbers) > 0 && numbers[len(numbers)-1] == "0" {
		numbers = numbers[:len(numbers)-1]
	}
	return packedUsage(strings.Join(numbers, " "))
}

func (p packedUsage) unpack() (Usage, error) {
	var n [7]float64 // which holds counts exactly, up to nine million billion
	rest := string(p)
	for i := 0; i < len(n) && rest != ""; i++ {
		var text string
		text, rest, _ = strings.Cut(rest, " ")
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return Usage{}, fmt.Errorf("read a day's usage: %w", err)
		}
		n[i] = number
	}
	return Usage{
		InputTokens: int64(n[0]), OutputTokens: int64(n[1]), CacheReadTokens: int64(n[2]), CacheWriteTokens: int64(n[3]),
		CostUSD: n[4], EstimatedUSD: n[5], UnpricedTokens: int64(n[6]),
	}, nil
}

func (m *storedMonth) add(used DayUsage) error {
	i := used.Day.UTC().Day() - 1
	for len(m.Days) <= i {
		m.Days = append(m.Days, "")
	}
	had, err := m.Days[i].unpack()
	m.Days[i] = pack(had.Plus(used.Usage))
	return err
}

// AddDaily reads the items that some usage belongs in, and returns the
// conditional writes that add it to them: one for each source and month.
func AddDaily(ctx context.Context, t table.Table, workspace string, used []SourceUsage) ([]table.Op, error) {
	var keys []table.Key
	added := map[table.Key]*SourceUsage{}
	for _, u := range used {
		for _, d := range u.Days {
			key := u.key(workspace, d.Day)
			if added[key] == nil {
				keys = append(keys, key)
				added[key] = &SourceUsage{Source: u.Source}
			}
			added[key].Days = append(added[key].Days, d)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := t.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read daily usage: %w", err)
	}
	ops := make([]table.Op, len(items))
	for i, item := range items {
		month, err := table.Decode[storedMonth](item)
		if err != nil {
			return nil, err
		}
		month.Source = added[item.Key].Source
		for _, d := range added[item.Key].Days {
			if err := month.add(d); err != nil {
				return nil, err
			}
		}
		ops[i] = table.Put(item.With(month))
	}
	return ops, nil
}

// Selection picks a part of a workspace's daily usage.
type Selection struct {
	// First and Last are UTC days, and both are included.
	First, Last time.Time
	// AgentID, unless empty, keeps one agent.
	AgentID string
	// Shards, unless nil, keeps the agents of those shards.
	Shards []int
}

func (s Selection) shards() []int {
	switch {
	case s.AgentID != "":
		return []int{ShardOf(s.AgentID)}
	case s.Shards != nil:
		return s.Shards
	}
	return AllShards()
}

// monthsByAgent is the most months in which one agent's items are asked for by
// key. Past that, it is quicker to read its shard and pass over the others.
const monthsByAgent = 25

func (s Selection) queries(workspace string) (queries []table.Query) {
	if s.AgentID != "" && s.Last.Before(MonthOf(s.First).AddDate(0, monthsByAgent, 0)) {
		for month := MonthOf(s.First); !month.After(s.Last); month = month.AddDate(0, 1, 0) {
			queries = append(queries, table.Query{PK: dailyPK(workspace, ShardOf(s.AgentID)), Prefix: dailyPrefix(month, s.AgentID)})
		}
		return queries
	}
	for _, shard := range s.shards() {
		queries = append(queries, table.Query{PK: dailyPK(workspace, shard), Min: dailyPrefix(s.First, ""), Max: dailyPrefix(s.Last, table.Last)})
	}
	return queries
}

// ReadDaily yields all the usage of a selection, in no promised order, and a
// source perhaps several times. Its reads are consistent.
func ReadDaily(ctx context.Context, t table.Table, workspace string, s Selection) iter.Seq2[SourceUsage, error] {
	return func(yield func(SourceUsage, error) bool) {
		for _, read := range []iter.Seq2[SourceUsage, error]{readMonths(ctx, t, workspace, s), readUnmoved(ctx, t, workspace, s)} {
			for used, err := range read {
				if !yield(used, err) || err != nil {
					return
				}
			}
		}
	}
}

func readMonths(ctx context.Context, t table.Table, workspace string, s Selection) iter.Seq2[SourceUsage, error] {
	return func(yield func(SourceUsage, error) bool) {
		for it, err := range table.Merge(ctx, t, s.queries(workspace), sortKey) {
			if err != nil {
				yield(SourceUsage{}, fmt.Errorf("read daily usage: %w", err))
				return
			}
			used, err := s.decode(it)
			if err != nil {
				yield(SourceUsage{}, err)
				return
			}
			if len(used.Days) > 0 && !yield(used, nil) {
				return
			}
		}
	}
}

// decode returns the days of an item that are in the selection.
func (s Selection) decode(it table.Item) (SourceUsage, error) {
	start, err := time.Parse(monthLayout, it.SK[:min(len(it.SK), len(monthLayout))])
	if err != nil {
		return SourceUsage{}, fmt.Errorf("read the month of item %v: %w", it.Key, err)
	}
	month, err := table.Decode[storedMonth](it)
	if err != nil || (s.AgentID != "" && month.AgentID != s.AgentID) {
		return SourceUsage{}, err
	}
	used := SourceUsage{Source: month.Source, Days: make([]DayUsage, 0, len(month.Days))}
	for i, packed := range month.Days {
		at := start.Add(time.Duration(i) * day)
		if packed == "" || at.Before(s.First) || at.After(s.Last) {
			continue
		}
		u, err := packed.unpack()
		if err != nil {
			return SourceUsage{}, err
		}
		used.Days = append(used.Days, DayUsage{Day: at, Usage: u})
	}
	return used, nil
}

func sortKey(it table.Item) string { return it.SK }
