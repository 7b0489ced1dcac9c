package catalog

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A listing is what one source holds, by name.
type listing map[string]*Entry

func (l listing) apply(c Change) {
	held := l[c.Name]
	switch {
	case c.Removed && held != nil && (c.Version == "" || c.Version == held.Version):
		delete(l, c.Name)
	case !c.Removed && (held == nil || !c.UpdatedAt.Before(held.UpdatedAt)):
		l[c.Name] = &c.Entry
	}
}

// merger gathers listings, most trusted first, into one entry for each server.
// The first entry to arrive gives the server its name.
type merger struct {
	servers      []*Entry
	byName       map[string]*Entry
	byPackage    map[packageKey][]*Entry
	byRepository map[string][]*Entry
	// merged counts the entries that joined another.
	merged int
}

type packageKey struct{ registry, identifier string }

func (p Package) key() packageKey {
	identifier := strings.ToLower(p.Identifier)
	if tag := strings.LastIndex(identifier, ":"); p.RegistryType == "oci" && tag > strings.LastIndex(identifier, "/") {
		identifier = identifier[:tag]
	}
	return packageKey{p.RegistryType, identifier}
}

func newMerger() *merger {
	return &merger{byName: map[string]*Entry{}, byPackage: map[packageKey][]*Entry{}, byRepository: map[string][]*Entry{}}
}

// add takes over the entries of a listing.
func (m *merger) add(source string, l listing) {
	// Of two names for one server, the one published to last is the one in use.
	entries := slices.SortedFunc(maps.Values(l), func(a, b *Entry) int {
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(a.Name, b.Name))
	})
	sharing := map[string]int{}
	for _, e := range entries {
		sharing[e.repositoryKey()]++
	}
	only := []string{source}
	for _, e := range entries {
		repository := e.repositoryKey()
		server := cmp.Or(m.byName[e.Name], m.samePackage(e, source))
		if server == nil && sharing[repository] == 1 {
			server = m.soleServerOf(repository, e)
		}
		if server == nil {
			server, e.Sources = e, only
			m.servers = append(m.servers, e)
		} else {
			server.absorb(e, source)
			m.merged++
		}
		m.byName[e.Name] = server
		for _, p := range e.Packages {
			m.byPackage[p.key()] = appendNew(m.byPackage[p.key()], server)
		}
		if repository != "" {
			m.byRepository[repository] = appendNew(m.byRepository[repository], server)
		}
	}
}

// maxSharing bounds the servers that are compared for one package or repository.
const maxSharing = 16

func appendNew(servers []*Entry, e *Entry) []*Entry {
	if len(servers) == maxSharing || slices.Contains(servers, e) {
		return servers
	}
	return append(servers, e)
}

// samePackage finds the server that e's package already belongs to. A package
// can serve several, as a proxy does, so nothing else may tell the two apart.
func (m *merger) samePackage(e *Entry, source string) *Entry {
	for _, p := range e.Packages {
		startedOtherwise := func(other Package) bool { return other.key() == p.key() && !slices.Equal(other.Arguments, p.Arguments) }
		for _, server := range m.byPackage[p.key()] {
			if server.Sources[0] == source && slices.ContainsFunc(server.Packages, startedOtherwise) {
				continue
			}
			if !differ(server.repositoryRoot(), e.repositoryRoot()) && !differ(server.Subfolder, e.Subfolder) && !server.runsElsewhere(e) {
				return server
			}
		}
	}
	return nil
}

// soleServerOf finds the server that another source lists in a repository, if
// there is just one, and neither packages nor addresses tell it from e.
func (m *merger) soleServerOf(repository string, e *Entry) *Entry {
	servers := m.byRepository[repository]
	if len(servers) != 1 || len(servers[0].Packages) > 0 && len(e.Packages) > 0 || servers[0].runsElsewhere(e) {
		return nil
	}
	return servers[0]
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

// runsElsewhere reports whether both have addresses, and none in common.
func (e *Entry) runsElsewhere(other *Entry) bool {
	shared := slices.ContainsFunc(e.Remotes, func(a Remote) bool {
		return slices.ContainsFunc(other.Remotes, func(b Remote) bool { return a.URL == b.URL })
	})
	return len(e.Remotes) > 0 && len(other.Remotes) > 0 && !shared
}

// absorb fills e's gaps from a less trusted entry.
func (e *Entry) absorb(other *Entry, source string) {
	e.Title, e.Website = cmp.Or(e.Title, other.Title), cmp.Or(e.Website, other.Website)
	e.Version = cmp.Or(e.Version, other.Version)
	if e.Description == "" || placeholder.MatchString(e.Description) {
		e.Description = cmp.Or(other.Description, e.Description)
	}
	if e.Repository == "" {
		e.Repository, e.Subfolder = other.Repository, other.Subfolder
	}
	if len(e.Remotes) == 0 {
		e.Remotes = other.Remotes
	}
	if len(e.Packages) == 0 {
		e.Packages = other.Packages
	}
	e.Popularity = max(e.Popularity, other.Popularity)
	if !slices.Contains(e.Sources, source) {
		e.Sources = append(slices.Clip(e.Sources), source)
	}
	if other.Name != e.Name && !slices.Contains(e.Aliases, other.Name) {
		e.Aliases = append(e.Aliases, other.Name)
	}
}

// repositoryRoot is the same however a repository's URL is spelled.
func (e *Entry) repositoryRoot() string {
	u, err := url.Parse(strings.ToLower(e.Repository))
	if err != nil || strings.Trim(u.Path, "/") == "" {
		return ""
	}
	return strings.TrimPrefix(u.Hostname(), "www.") + strings.TrimSuffix(strings.TrimRight(u.Path, "/"), ".git")
}

func (e *Entry) repositoryKey() string {
	root := e.repositoryRoot()
	if root == "" {
		return ""
	}
	return root + "#" + e.Subfolder
}

// placeholder matches what the registry's template leaves where a description belongs.
var placeholder = regexp.MustCompile(`(?i)\[describe what your server does\]`)

// dropReason says why a server is not worth a row, or is empty.
func (e *Entry) dropReason(minDescription int) string {
	switch {
	case len(e.Remotes) > 0 || len(e.Packages) > 0 || minDescription == 0:
		return ""
	case placeholder.MatchString(e.Description):
		return "it has no address or package, and its description is a template's placeholder"
	case utf8.RuneCountInString(e.Description) < minDescription:
		return "it has no address or package, and too little description"
	}
	return ""
}
