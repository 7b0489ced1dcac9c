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

func TestASealingKeyThatIsWeakOrMalformedIsRefusedWithoutBeingRepeated(t *testing.T) {
	const good = "q1Zk0S8m4xVh7n+Yc2Lr9TtB5eWg3uJd6oPfA/sHiKE="
	for value, want := range map[string]string{
		good + "\n":                  "",
		good + ", " + good:           "",
		"hunter2":                    "PERCH_SEALING_KEY has 7 characters, and needs at least 32",
		strings.Repeat("ab12", 10):   "easy to guess",
		good[:20] + "\n" + good[20:]: "a line break",
		"“" + good + "”":             "not ASCII",
		good + ",":                   "key 2 of the 2 in PERCH_SEALING_KEY has 0 characters",
	} {
		s, err := settings.Load(func(name string) string { return map[string]string{"PERCH_SEALING_KEY": value}[name] })
		switch {
		case want == "" && (err != nil || s.SealingKeys[0] != good):
			t.Errorf("%q gives %q, %v", value, s.SealingKeys, err)
		case want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), value[:7])):
			t.Errorf("%q gives %v, want %q", value, err, want)
		}
	}
}
