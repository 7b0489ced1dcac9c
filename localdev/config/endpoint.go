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

// Endpoint is a Perch and the credential for it: a key, or else a login.
type Endpoint struct {
	// URL is the base, with no trailing slash.
	URL    string
	Key    string
	Login  LoginFile
	Source Source
}

// SavedLogin returns the endpoint's login, which is zero if it has a key or the file is damaged.
func (e Endpoint) SavedLogin() Login {
	if e.Login == "" {
		return Login{}
	}
	login, _ := e.Login.Read() // a request reports the damage
	return login
}

// NoCredentialError says that a Perch is named, but neither a key nor a login for it.
type NoCredentialError struct {
	URL string
	// keyIn is where a key for the URL would go.
	keyIn string
}

func (e *NoCredentialError) Error() string {
	return fmt.Sprintf("there is no key or sign-in for %s: run `perch login %[1]s`, or set %s", e.URL, e.keyIn)
}

// Resolve finds the Perch to talk to: PERCH_URL, else MCPOLLY_URL, else the
// user's settings, else the local daemon, else ErrNoDaemon.
//
// A key goes only to the URL that it came with. So a URL with no key of its own
// borrows one only from a source that names the same URL, and PERCH_API_KEY
// with no PERCH_URL is for the local daemon alone. A key that the user gave outranks a login.
func Resolve(getenv func(string) string, dirs Dirs, role Role) (Endpoint, error) {
	return resolve(getenv, dirs, role, func() (Settings, error) {
		c, err := Load(dirs, "")
		return c.Settings, err
	})
}

// Resolve is the package's Resolve, for a caller that has loaded the settings already.
func (s Settings) Resolve(getenv func(string) string, dirs Dirs, role Role) (Endpoint, error) {
	return resolve(getenv, dirs, role, func() (Settings, error) { return s, nil })
}

// Names reports whether an endpoint is the Perch, with the credential, that these settings give agents whatever the environment says.
func (s Settings) Names(e Endpoint, dirs Dirs) bool {
	own, err := s.Resolve(func(string) string { return "" }, dirs, AsAgent)
	return err == nil && sameURL(own.URL, e.URL) && own.Key == e.Key && own.Login == e.Login
}

func resolve(getenv func(string) string, dirs Dirs, role Role, load func() (Settings, error)) (Endpoint, error) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	e := Endpoint{URL: env("PERCH_URL"), Key: env("PERCH_API_KEY"), Source: FromPerchEnv}
	looseKey := e.Key
	if e.URL == "" {
		e = Endpoint{URL: env("MCPOLLY_URL"), Key: env("MCPOLLY_API_KEY"), Source: FromMCPollyEnv}
	}
	var saved Settings
	var err error
	if e.URL == "" || e.Key == "" {
		if saved, err = load(); err != nil {
			return Endpoint{}, err
		}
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

	if e.URL, err = BaseURL(e.URL); err != nil {
		return Endpoint{}, fmt.Errorf("%s: %w", e.Source, err)
	}
	if e.Key == "" && sameURL(e.URL, saved.URL) {
		e.Key = saved.APIKey
	}
	if e.Key != "" {
		return e, nil
	}
	return e.borrowCredential(dirs, role)
}

// borrowCredential gives an endpoint with no key its login, or the local daemon's key if it is that daemon.
func (e Endpoint) borrowCredential(dirs Dirs, role Role) (Endpoint, error) {
	local, err := localEndpoint(dirs, role)
	isLocal := err == nil && sameURL(e.URL, local.URL)
	login := dirs.LoginFile(e.URL)
	switch {
	case isLocal && (role == AsAdmin || !login.Exists()): // a login has only an agent's role
		// The daemon's own spelling: localhost may lead to another listener, on IPv6.
		e.URL, e.Key = local.URL, local.Key
	case login.Exists():
		e.Login = login
	default:
		keyIn := map[Source]string{FromPerchEnv: "PERCH_API_KEY", FromMCPollyEnv: "MCPOLLY_API_KEY", FromSettings: "api_key in " + dirs.SettingsFile()}
		return Endpoint{}, &NoCredentialError{URL: e.URL, keyIn: keyIn[e.Source]}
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
