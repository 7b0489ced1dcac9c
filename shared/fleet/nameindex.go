package fleet

import (
	"context"
	"strconv"
	"strings"
	"unicode/utf8"

	"perch/shared/store/kind"
	"perch/shared/store/migrate"
	"perch/shared/store/table"
)

// The index of names has an item for each suffix of each agent's name, in one letter
// case. Text is part of a name if it begins one of those, so a query by prefix
// finds it anywhere. Names never change: the items come and go with their agent.

var nameIndexKind = kind.Kind{Name: "suffix of a name", PK: "{ws}#SUFFIX#{first}", SK: "{suffix}", DeletedWith: kind.Agent}

const (
	// maxIndexedName is the most characters whose items fit in the write of their agent.
	// Longer names are kept in a list of their own, which each search reads.
	maxIndexedName = 80
	// suffixEnd separates a suffix from its agent's id.
	suffixEnd = "\n"
)

// wholeNamesPK has the suffixes that are a whole name.
func wholeNamesPK(workspace string) string { return workspace + "#SUFFIX#whole" }

func longNamesPK(workspace string) string { return workspace + "#SUFFIX#long" }

// suffixPK has the other suffixes that begin with the first character of text.
func suffixPK(workspace, text string) string {
	first, _ := utf8.DecodeRuneInString(text)
	return workspace + "#SUFFIX#" + strconv.Itoa(int(first))
}

// indexKeys are the agent's items in the index of names, which hold nothing but their keys.
func (a Agent) indexKeys() []table.Key {
	name := foldCase(a.Name)
	entry := name + suffixEnd + a.ID
	keys := []table.Key{{PK: wholeNamesPK(a.Workspace), SK: entry}}
	if utf8.RuneCountInString(name) > maxIndexedName {
		return append(keys, table.Key{PK: longNamesPK(a.Workspace), SK: entry})
	}
	for i := range name {
		if i > 0 {
			keys = append(keys, table.Key{PK: suffixPK(a.Workspace, name[i:]), SK: entry[i:]})
		}
	}
	return keys
}

func (a Agent) indexOps() []table.Op {
	var ops []table.Op
	for _, key := range a.indexKeys() {
		ops = append(ops, table.Overwrite(table.Item{Key: key}.With(struct{}{})))
	}
	return ops
}

// parseIndexKey takes the sort key of an item in the index apart.
func parseIndexKey(sk string) (suffix, agentID string) {
	end := strings.LastIndex(sk, suffixEnd)
	return sk[:max(end, 0)], sk[end+1:]
}

// IndexNames puts the agents of format 1 in the index of names.
var IndexNames = migrate.Step{Name: "name-index", Kind: profileKind, Apply: indexName}

func indexName(ctx context.Context, t table.Table, profile table.Item) error {
	agent, err := table.Decode[Agent](profile)
	if err != nil {
		return err
	}
	return table.Retry(ctx, func() error {
		found, err := t.Get(ctx, profile.Key, agent.indexKeys()[0])
		if err != nil {
			return err
		}
		if deleted, indexed := !found[0].Exists(), found[1].Exists(); deleted || indexed {
			return nil
		}
		return t.Write(ctx, append(agent.indexOps(), table.Present(profile.Key))...)
	})
}
