package settings_test

import (
	"strings"
	"testing"
	"time"

	"perch/shared/base/settings"
)

func load(env map[string]string) (settings.Settings, error) {
	return settings.Load(func(name string) string { return env[name] })
}

func TestMCPollysVariablesAreRead(t *testing.T) {
	s, err := load(map[string]string{"MCPOLLY_HOST": "https://perch.example.com/", "PORT": " 8080 ", "STOP_TIMEOUT_SECONDS": "60"})
	if err != nil || s.PublicURL != "https://perch.example.com" || s.Port != 8080 || s.StopTimeout != time.Minute {
		t.Errorf("%+v, %v", s, err)
	}
}

var bad = map[string]string{
	"PORT": "65536", "PERCH_ADMIN_KEY": "too-short", "PERCH_RETENTION_DAYS": "30d", "STOP_TIMEOUT_SECONDS": "0",
	"PERCH_EMBEDDER": "openai", "PERCH_LOG_LEVEL": "loud", "PERCH_PUBLIC_URL": "perch.example.com",
}

func TestOneStartNamesEveryBadSetting(t *testing.T) {
	_, err := load(bad)
	for name := range bad {
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), bad["PERCH_ADMIN_KEY"]) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for name, value := range bad {
		f.Add(name, value)
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		if _, err := load(map[string]string{name: value}); err != nil && !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%q: %v", name, value, err)
		}
	})
}

func TestAProviderNeedsASafeIssuerAndAClient(t *testing.T) {
	s, err := load(map[string]string{"PERCH_OIDC_ISSUER": "https://id.example.com/", "PERCH_OIDC_CLIENT_ID": "perch", "PERCH_OIDC_DOMAINS": "@Example.com, example.org"})
	if err != nil || s.OIDC.Issuer != "https://id.example.com/" || strings.Join(s.OIDC.Domains, " ") != "example.com example.org" {
		t.Errorf("%+v, %v", s.OIDC, err)
	}
	for says, env := range map[string]map[string]string{
		"PERCH_OIDC_ISSUER must be set":    {"PERCH_OIDC_DOMAINS": "example.com"},
		"PERCH_OIDC_CLIENT_ID must be set": {"PERCH_OIDC_ISSUER": "http://127.0.0.1:5556"},
		"starts with https://":             {"PERCH_OIDC_ISSUER": "http://id.example.com", "PERCH_OIDC_CLIENT_ID": "perch"},
		"whole domains":                    {"PERCH_OIDC_ISSUER": "https://id.example.com", "PERCH_OIDC_CLIENT_ID": "perch", "PERCH_OIDC_DOMAINS": "*.example.com"},
	} {
		if _, err := load(env); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%v: %v", env, err)
		}
	}
}
