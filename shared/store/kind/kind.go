// Package kind describes what Perch stores, so that backup, restore, retention,
// deletion and the jobs can treat a record without knowing its domain. A domain
// declares its kinds beside its keys, and app gathers them in one table.
package kind

import (
	"context"
	"strings"

	"perch/shared/store/table"
)

// Kind is one kind of item or blob.
type Kind struct {
	Name, Owner string
	// PK and SK are the patterns of an item's key. A {placeholder} stands for
	// one whole part of PK, or for the rest of SK. The workspace is {ws}.
	PK, SK string
	// Blob is the prefix of a blob's key.
	Blob string

	Backup    Backup
	Retention Retention
	// DeletedWith is enough to have the records deleted if PK has only {ws} and
	// the parent's own placeholder. Otherwise the owner must find them.
	DeletedWith Parent
	// Secret is set if the record holds a vault.Secret. Health names those that
	// cannot be read, if PK has no placeholder but {ws}.
	Secret bool
	// NameSecrets says, by their fields, what people call an item's secrets,
	// such as "the headers of server github". A Secret kind should have it.
	NameSecrets func(table.Item) (map[string]string, error)
	// Queue is the only queue in which a job will visit the item.
	Queue string

	// Keep, unless nil, picks the items that a restore does not delete.
	Keep func(table.Item) bool
	// Restore, unless nil, stores an item from a backup in place of a plain put.
	Restore func(context.Context, table.Table, table.Item) error
}

// Backup is what backup and restore do with a kind.
type Backup int

// The values of Backup.
const (
	Included Backup = iota // backed up, and replaced by a restore
	HostOnly               // true of this Perch alone, so neither
	Rebuilt                // a blob that a restore deletes, to be made again
)

// Retention is when age removes a record.
type Retention int

// The values of Retention.
const (
	Forever   Retention = iota
	History             // past the retention setting, by the UUIDv7 that ends SK; it has no expiry, as the setting may grow
	Inactive            // unused for that long, which its owner decides
	Temporary           // it expires, or its owner removes it when done
)

// Parent is what a record belongs to, and the name of its placeholder.
type Parent string

// The parents.
const (
	Agent Parent = "agent"
	Rule  Parent = "rule"
)

// Matches reports whether an item's key is of this kind.
func (k *Kind) Matches(key table.Key) bool {
	prefix, _, open := strings.Cut(k.SK, "{")
	if key.SK != k.SK && (!open || !strings.HasPrefix(key.SK, prefix)) {
		return false
	}
	rest, more := key.PK, true
	for want := range strings.SplitSeq(k.PK, "#") {
		var part string
		part, rest, more = strings.Cut(rest, "#")
		if part == "" || (part != want && !strings.HasPrefix(want, "{")) {
			return false
		}
	}
	return !more
}

// List is a table of kinds.
type List []Kind

// Declare returns the kinds of one package.
func Declare(owner string, kinds List) List {
	for i := range kinds {
		kinds[i].Owner = owner
	}
	return kinds
}

// Of returns the kind of an item. An unknown item gets the zero Kind, so
// backups hold it.
func (l List) Of(key table.Key) *Kind {
	for i := range l {
		if l[i].Matches(key) {
			return &l[i]
		}
	}
	return &Kind{}
}

// OfBlob returns the first kind whose prefix a blob has, or the zero Kind.
func (l List) OfBlob(key string) *Kind {
	for i := range l {
		if l[i].Blob != "" && strings.HasPrefix(key, l[i].Blob) {
			return &l[i]
		}
	}
	return &Kind{}
}

// Known reports whether the kind was declared.
func (k *Kind) Known() bool { return k.Name != "" }
