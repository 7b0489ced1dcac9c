package catalog

import (
	"context"
	"fmt"
	"time"
)

// Entry is a server as a source lists it, or as several do once they are merged.
type Entry struct {
	// Name always holds a slash, which the name of a workspace's own server cannot.
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Version     string `json:"version,omitempty"`
	Repository  string `json:"repository,omitempty"`
	// Subfolder is the server's place in a repository that holds several.
	Subfolder  string    `json:"subfolder,omitempty"`
	Website    string    `json:"website,omitempty"`
	Remotes    []Remote  `json:"remotes,omitempty"`
	Packages   []Package `json:"packages,omitempty"`
	Deprecated bool      `json:"deprecated,omitempty"`
	UpdatedAt  time.Time `json:"updated_at,omitzero"`
	// Popularity is a count of visitors or downloads in about a month.
	Popularity int `json:"popularity,omitempty"`
	// Sources are those that list it. The first gave its name.
	Sources []string `json:"sources,omitempty"`
	// Aliases are the names of the entries that were merged into it.
	Aliases []string `json:"aliases,omitempty"`
}

// Remote is an address at which a server runs.
type Remote struct {
	// Transport is streamable-http or sse.
	Transport string `json:"transport"`
	// URL and the values of Headers may hold {name} slots, one for each of Inputs.
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	Inputs  []Input           `json:"inputs,omitempty"`
}

// Package is a server that one runs oneself.
type Package struct {
	RegistryType string     `json:"registry_type"`
	Identifier   string     `json:"identifier"`
	Version      string     `json:"version,omitempty"`
	Transport    string     `json:"transport"`
	RuntimeHint  string     `json:"runtime_hint,omitempty"`
	Arguments    []Argument `json:"arguments,omitempty"`
	Environment  []Input    `json:"environment,omitempty"`
}

// Argument is one that a package takes on its command line.
type Argument struct {
	// Type is positional or named.
	Type string `json:"type"`
	Name string `json:"name,omitempty"`
	// Value is the fixed or default one, and may hold {name} slots.
	Value    string `json:"value,omitempty"`
	Required bool   `json:"required,omitempty"`
}

// Input is a value that the user of a server supplies.
type Input struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
	Secret      bool   `json:"secret,omitempty"`
	Default     string `json:"default,omitempty"`
}

// Source is a list of servers somewhere else.
type Source interface {
	// Name is a lower-case word.
	Name() string
	// Address changes when the same name comes to mean another list.
	Address() string
	// Page reads from a cursor, which is "" at first. Its errors are shown to
	// users; a *Busy means that the same request may succeed later.
	//
	// Given a time, it returns only what changed after it. A source that cannot
	// do that leaves Page.Newest zero, and is then never given one.
	Page(ctx context.Context, since time.Time, cursor string) (Page, error)
}

// Page is part of a source's list.
type Page struct {
	Changes []Change
	// Malformed counts the rows that could not be read.
	Malformed int
	// Newest is when the most recently changed row changed.
	Newest time.Time
	// Next is "" on the last page.
	Next string
}

// Change puts an entry in place of an older one of its name, or removes it.
type Change struct {
	Entry
	// Removed takes the server away if it is at Version, or if Version is empty.
	Removed bool `json:"removed,omitempty"`
}

// Busy is a source's request to come back later.
type Busy struct {
	// RetryAt is zero if the source did not say when.
	RetryAt time.Time
	// Throttled means that it was asked too often, and is not at fault.
	Throttled bool
	Cause     error
}

func (b *Busy) Error() string { return fmt.Sprint(b.Cause) }
