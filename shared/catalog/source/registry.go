package source

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/text"

	"perch/shared/catalog"
)

// registry speaks the official registry's API, which private registries and PulseMCP share.
type registry struct{ api }

func (r registry) Page(ctx context.Context, since time.Time, cursor string) (catalog.Page, error) {
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	if since.IsZero() {
		query.Set("version", "latest")
	} else { // of every version, since one that is deleted may stop being the latest
		query.Set("updated_since", since.UTC().Format(time.RFC3339Nano))
	}
	var reply struct {
		Servers  []json.RawMessage `json:"servers"`
		Metadata *struct {
			NextCursor string `json:"nextCursor"`
		} `json:"metadata"`
	}
	if err := r.get(ctx, "/v0.1/servers", query, &reply); err != nil {
		return catalog.Page{}, err
	}
	var next string
	if reply.Metadata != nil {
		// A server written in Go may send an empty list as null.
		next, reply.Servers = reply.Metadata.NextCursor, append([]json.RawMessage{}, reply.Servers...)
	}
	return registryPage(reply.Servers, next)
}

func registryPage(rows []json.RawMessage, next string) (catalog.Page, error) {
	var newest time.Time
	page, err := readRows(rows, next, func(row registryRow) (catalog.Change, bool) {
		change, counts := row.change()
		if change.UpdatedAt.After(newest) {
			newest = change.UpdatedAt
		}
		return change, counts
	})
	page.Newest = newest
	return page, err
}

// registryRow is one version of a server: its server.json, and what the registry adds.
type registryRow struct {
	Server struct {
		Name, Title, Description, Version string
		WebsiteURL                        string
		Repository                        struct{ URL, Subfolder string }
		Remotes                           []remoteJSON
		Packages                          []packageJSON
	}
	Meta struct {
		Official     versionMeta `json:"io.modelcontextprotocol.registry/official"`
		PulseVersion versionMeta `json:"com.pulsemcp/server-version"`
		Pulse        struct {
			Visitors float64 `json:"visitorsEstimateLastFourWeeks"`
		} `json:"com.pulsemcp/server"`
	} `json:"_meta"`
}

type versionMeta struct {
	Status                 string
	PublishedAt, UpdatedAt string
	// IsLatest is nil in a registry that keeps one version of each server.
	IsLatest *bool
}

type inputJSON struct {
	Name, Description, Value, Default string
	IsRequired, IsSecret              bool
	Variables                         map[string]inputJSON
	// Type is that of an argument.
	Type string
}

type remoteJSON struct {
	Type, URL string
	Headers   []inputJSON
	Variables map[string]inputJSON
}

// packageJSON leaves out runtimeArguments: a stranger's flags for docker or npx
// could undo whatever confines the package.
type packageJSON struct {
	RegistryType, Identifier, Version, RuntimeHint string
	Transport                                      struct{ Type string }
	PackageArguments, EnvironmentVariables         []inputJSON
}

func (row registryRow) change() (c catalog.Change, counts bool) {
	server, meta := row.Server, cmp.Or(row.Meta.PulseVersion, row.Meta.Official)
	latest := meta.IsLatest == nil || *meta.IsLatest
	c.Name, c.Version = server.Name, server.Version
	// A row with no readable time is still a server. It only cannot move the sync's mark.
	if at, err := time.Parse(time.RFC3339, cmp.Or(meta.UpdatedAt, meta.PublishedAt)); err == nil && at.Year() > 1 && at.Year() < 9999 {
		c.UpdatedAt = at.UTC()
	}
	c.Removed = strings.EqualFold(meta.Status, "deleted")
	if c.Removed {
		if meta.IsLatest != nil && latest {
			c.Version = ""
		}
		return c, true
	}
	c.Title, c.Description = strings.TrimSpace(server.Title), strings.TrimSpace(server.Description)
	c.Repository, c.Subfolder = webURL(server.Repository.URL), strings.Trim(server.Repository.Subfolder, "/")
	c.Website = webURL(server.WebsiteURL)
	c.Deprecated, c.Popularity = strings.EqualFold(meta.Status, "deprecated"), count(row.Meta.Pulse.Visitors)
	for _, r := range server.Remotes {
		if r.URL != "" && (r.Type == "streamable-http" || r.Type == "sse") {
			c.Remotes = append(c.Remotes, r.remote())
		}
	}
	for _, p := range server.Packages {
		if p.Identifier != "" {
			c.Packages = append(c.Packages, p.pkg())
		}
	}
	return c, latest
}

func (in inputJSON) input(name string) catalog.Input {
	return catalog.Input{Name: name, Description: in.Description, Required: in.IsRequired, Secret: in.IsSecret, Default: cmp.Or(in.Value, in.Default)}
}

// remote turns the three ways in which an entry asks for a value into one: a slot.
func (r remoteJSON) remote() catalog.Remote {
	remote := catalog.Remote{Transport: r.Type, URL: strings.TrimSpace(r.URL)}
	known := map[string]bool{}
	ask := func(input catalog.Input) {
		if !known[input.Name] {
			known[input.Name], remote.Inputs = true, append(remote.Inputs, input)
		}
	}
	for _, slot := range catalog.Slot.FindAllStringSubmatch(remote.URL, -1) {
		input := r.Variables[slot[1]].input(slot[1])
		input.Required = true
		ask(input)
	}
	for _, header := range slices.DeleteFunc(r.Headers, func(h inputJSON) bool { return !headerName().MatchString(h.Name) }) {
		if remote.Headers == nil {
			remote.Headers = map[string]string{}
		}
		remote.Headers[header.Name] = cmp.Or(header.Value, "{"+header.Name+"}")
		if header.Value == "" {
			input := header.input(header.Name)
			input.Secret = input.Secret || strings.EqualFold(header.Name, "Authorization")
			ask(input)
		}
		for _, slot := range catalog.Slot.FindAllStringSubmatch(header.Value, -1) {
			variable, explained := header.Variables[slot[1]]
			input := variable.input(slot[1])
			input.Description = cmp.Or(input.Description, header.Description)
			input.Required, input.Secret = input.Required || header.IsRequired, input.Secret || header.IsSecret || !explained
			ask(input)
		}
	}
	return remote
}

var headerName = text.LazyRegexp(`^[\w.-]{1,100}$`)

func (p packageJSON) pkg() catalog.Package {
	pkg := catalog.Package{
		RegistryType: strings.ToLower(p.RegistryType), Identifier: p.Identifier, Version: p.Version,
		Transport: cmp.Or(p.Transport.Type, "stdio"), RuntimeHint: p.RuntimeHint,
	}
	for _, a := range p.PackageArguments {
		pkg.Arguments = append(pkg.Arguments, catalog.Argument{Type: a.Type, Name: a.Name, Value: cmp.Or(a.Value, a.Default), Required: a.IsRequired})
	}
	for _, variable := range p.EnvironmentVariables {
		pkg.Environment = append(pkg.Environment, variable.input(variable.Name))
	}
	return pkg
}
