package gateway

import (
	"perch/shared/base/text"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// ListKind names a part of what a server says of itself.
type ListKind string

// The parts that a model reads, all of which a hold covers.
const (
	Instructions ListKind = "instructions"
	Tools        ListKind = "tools"
	Prompts      ListKind = "prompts"
	Resources    ListKind = "resources"
	Templates    ListKind = "templates"
)

// ChangeKind says what happened to an entry of a list.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Changed ChangeKind = "changed"
	Removed ChangeKind = "removed"
)

// listedName identifies an entry of a list, by its name or URI.
type listedName struct {
	List ListKind
	Name string
}

// difference is one entry as it was approved and as it is now. Either may be empty.
type difference struct {
	listedName
	before, after string
}

func (d difference) kind() ChangeKind {
	switch {
	case d.before == "":
		return Added
	case d.after == "":
		return Removed
	}
	return Changed
}

// entrySet is one of a server's lists, with the field that tells its entries apart.
type entrySet struct {
	kind    ListKind
	key     string
	entries *[]mcp.Object
}

// entrySets returns the four lists, always in one order.
func entrySets(l *upstream.Lists) []entrySet {
	return []entrySet{
		{kind: Tools, key: "name", entries: &l.Tools},
		{kind: Prompts, key: "name", entries: &l.Prompts},
		{kind: Resources, key: "uri", entries: &l.Resources},
		{kind: Templates, key: "uriTemplate", entries: &l.Templates},
	}
}

func (s entrySet) byKey() map[string]mcp.Object {
	named := make(map[string]mcp.Object, len(*s.entries))
	for _, entry := range *s.entries {
		named[entry.Text(s.key)] = entry
	}
	return named
}

// compare finds what an admin has to review. Resources come and go with a
// server's data, so they count only where changes are held.
func compare(approved, latest upstream.Lists, held bool) (changes []difference) {
	note := func(list ListKind, name, before, after string) {
		if before != after {
			changes = append(changes, difference{listedName: listedName{List: list, Name: name}, before: before, after: after})
		}
	}
	note(Instructions, "", approved.About.Instructions, latest.About.Instructions)
	old := entrySets(&approved)
	for i, set := range entrySets(&latest) {
		if set.kind == Resources && !held {
			continue
		}
		known := old[i].byKey()
		for _, entry := range *set.entries {
			name := entry.Text(set.key)
			note(set.kind, name, canonical(known[name]), canonical(entry))
			delete(known, name)
		}
		for _, entry := range *old[i].entries {
			name := entry.Text(set.key)
			note(set.kind, name, canonical(known[name]), "")
		}
	}
	return changes
}

// hold returns latest with each entry as it was approved, and without those
// that never were, which it names.
func hold(approved, latest upstream.Lists) (shown upstream.Lists, withheld map[listedName]bool) {
	shown, withheld = latest, map[listedName]bool{}
	shown.About.Instructions = approved.About.Instructions
	old := entrySets(&approved)
	for i, set := range entrySets(&shown) {
		known := old[i].byKey()
		kept := make([]mcp.Object, 0, len(*set.entries))
		for _, entry := range *set.entries {
			name := entry.Text(set.key)
			if was, ok := known[name]; ok {
				kept = append(kept, was)
			} else {
				withheld[listedName{List: set.kind, Name: name}] = true
			}
		}
		*set.entries = kept
	}
	return shown, withheld
}

// canonical spells equal objects alike, whatever the order of their members.
func canonical(object mcp.Object) string {
	if object == nil {
		return ""
	}
	return string(text.CanonicalJSON(mcp.Encode(object)))
}
