package config

import (
	"fmt"
	"net/url"
	"strings"
)

// Source says where an endpoint's URL came from.
type Source string

// The sources, in the order that they are tried.
const (
	FromPerchEnv   Source = "PERCH_URL"
	FromMCPollyEnv Source = "MCPOLLY_URL"
	FromSettings   Source = "the user's settings"
	FromDaemon     Source = "the local daemon"
)

// Role picks one of the local daemon's two keys.
type Role int

// AsAgent is for whatever acts for a model; AsAdmin, for commands that a person types.
const (
	AsAgent Role = iota
	AsAdmin
)

// Endpoint is a Perch and the key for it.
type Endpoint struct {
	// URL is the base, with no trailing slash.
	URL    string
	Key    string
	Source Source
}

// Resolve finds the Perch to talk to: PERCH_URL, else MCPOLLY_URL, else the
// user's settings, else the local daemon, else ErrNoDaemon.
//
// A key goes only to the URL that it came with. So a URL with no key of its own
// borrows one only from a source that names the same URL, and PERCH_API_KEY
// with no PERCH_URL is for the local daemon alone.
func Resolve(getenv func(string) string, dirs Dirs, role Role) (Endpoint, error) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	e := Endpoint{URL: env("PERCH_URL"), Key: env("PERCH_API_KEY"), Source: FromPerchEnv}
	looseKey := e.Key
	if e.URL == "" {
		e = Endpoint{URL: env("MCPOLLY_URL"), Key: env("MCPOLLY_API_KEY"), Source: FromMCPollyEnv}
	}
	var saved Settings
	if e.URL == "" || e.Key == "" {
		c, err := Load(dirs, "")
		if err != nil {
			return Endpoint{}, err
		}
		saved = c.Settings
	}
	if e.URL == "" && saved.URL != "" {
		if looseKey != "" && looseKey != saved.APIKey {
			return Endpoint{}, fmt.Errorf("PERCH_API_KEY is set without PERCH_URL: set PERCH_URL=%s if the key is for that Perch", saved.URL)
		}
		e = Endpoint{URL: saved.URL, Key: saved.APIKey, Source: FromSettings}
	}
	if e.URL == "" {
		local, err := localEndpoint(dirs, role)
		if err == nil && looseKey != "" {
			local.Key = looseKey
		}
		return local, err
	}

	var err error
	if e.URL, err = BaseURL(e.URL); err != nil {
		return Endpoint{}, fmt.Errorf("%s: %w", e.Source, err)
	}
	if e.Key == "" && sameURL(e.URL, saved.URL) {
		e.Key = saved.APIKey
	}
	if e.Key == "" {
		if local, err := localEndpoint(dirs, role); err == nil && sameURL(e.URL, local.URL) {
			// The daemon's own spelling: localhost may lead to another listener, on IPv6.
			e.URL, e.Key = local.URL, local.Key
		}
	}
	if e.Key == "" {
		where := map[Source]string{FromPerchEnv: "PERCH_API_KEY", FromMCPollyEnv: "MCPOLLY_API_KEY", FromSettings: "api_key in " + dirs.SettingsFile()}
		return Endpoint{}, fmt.Errorf("there is no key for %s: set %s", e.URL, where[e.Source])
	}
	return e, nil
}

func localEndpoint(dirs Dirs, role Role) (Endpoint, error) {
	d, err := FindDaemon(dirs.Data)
	if err != nil {
		return Endpoint{}, err
	}
	if role == AsAdmin {
		return Endpoint{URL: d.URL, Key: d.AdminKey, Source: FromDaemon}, nil
	}
	return Endpoint{URL: d.URL, Key: d.AgentKey, Source: FromDaemon}, nil
}

// BaseURL checks the address of a Perch and returns its base. People often
// paste the MCP endpoint, so a final /mcp is dropped.
func BaseURL(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%q is not an address like https://perch.example.com", raw)
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/mcp")
	return u.Scheme + "://" + strings.ToLower(u.Host) + path, nil
}

func sameURL(base, other string) bool {
	other, err := BaseURL(other)
	loopback := strings.NewReplacer("://localhost:", "://127.0.0.1:")
	return err == nil && loopback.Replace(base) == loopback.Replace(other)
}
