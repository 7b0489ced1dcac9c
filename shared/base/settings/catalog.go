package settings

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// CatalogSources are the words of PERCH_CATALOG_SOURCES, most trusted first.
var CatalogSources = []string{"registry", "pulsemcp", "glama", "npm"}

// Catalog configures the catalog of public MCP servers.
type Catalog struct {
	// Sources are those turned on, in the order of CatalogSources.
	Sources                                  []string
	RegistryToken                            string
	PulseMCPURL, PulseMCPKey, PulseMCPTenant string
	GlamaURL, GlamaKey                       string
	NPMURL                                   string

	SyncEvery      time.Duration
	MinDescription int
	MaxChars       int
	ConnectTimeout time.Duration
	Sessions       int
}

func (r *reader) catalog() Catalog {
	c := Catalog{
		RegistryToken:  r.text("PERCH_REGISTRY_TOKEN", ""),
		PulseMCPURL:    r.url("PERCH_PULSEMCP_URL", "https://api.pulsemcp.com"),
		PulseMCPKey:    r.text("PERCH_PULSEMCP_KEY", ""),
		PulseMCPTenant: r.text("PERCH_PULSEMCP_TENANT", ""),
		GlamaURL:       r.url("PERCH_GLAMA_URL", "https://glama.ai"),
		GlamaKey:       r.text("PERCH_GLAMA_KEY", ""),
		NPMURL:         r.url("PERCH_NPM_URL", ""),
		SyncEvery:      time.Duration(r.number("PERCH_CATALOG_SYNC_HOURS", 24, 1, 24*365)) * time.Hour,
		MinDescription: r.number("PERCH_CATALOG_MIN_DESCRIPTION", 20, 0, 10_000),
		MaxChars:       r.number("PERCH_CATALOG_MAX_CHARS", 100_000, 100, 1_000_000),
		ConnectTimeout: time.Duration(r.number("PERCH_CATALOG_CONNECT_SECONDS", 20, 1, 300)) * time.Second,
		Sessions:       r.number("PERCH_CATALOG_SESSIONS", 8, 1, 1000),
	}
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(r.text("PERCH_CATALOG_SOURCES", "registry"), ",", " ")))
	for _, word := range words {
		if !slices.Contains(CatalogSources, word) {
			r.refuse("PERCH_CATALOG_SOURCES has %q; it takes %s", word, strings.Join(CatalogSources, ", "))
		}
	}
	c.Sources = slices.DeleteFunc(slices.Clone(CatalogSources), func(name string) bool { return !slices.Contains(words, name) })
	if slices.Contains(words, "pulsemcp") && c.PulseMCPKey == "" {
		r.refuse("PERCH_CATALOG_SOURCES has pulsemcp, which needs PERCH_PULSEMCP_KEY")
	}
	if slices.Contains(words, "glama") && c.GlamaKey == "" {
		r.refuse("PERCH_CATALOG_SOURCES has glama, which needs PERCH_GLAMA_KEY")
	}
	if slices.Contains(words, "npm") && c.NPMURL == "" {
		r.refuse("PERCH_CATALOG_SOURCES has npm, which needs PERCH_NPM_URL")
	}
	return c
}

// LoadCatalog reads only the catalog's settings, for a process that serves nothing.
func LoadCatalog(getenv func(string) string) (Catalog, error) {
	env := reader{getenv: getenv}
	c := env.catalog()
	return c, errors.Join(env.errs...)
}
