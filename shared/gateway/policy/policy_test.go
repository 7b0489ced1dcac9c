package policy

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"perch/shared/mcp"
)

func TestGrant(t *testing.T) {
	byServer := func(f Filter) Grant { return Grant{Servers: map[string]Filter{"git": f}} }
	for name, c := range map[string]struct {
		grant Grant
		// want lists which of these get through: git's get_log, push.force and
		// resources, and a catalog server's tool.
		want string
	}{
		"no policy":                {Grant{}, "log push resources catalog"},
		"server deny":              {byServer(Filter{Deny: []string{"push*"}}), "log resources catalog"},
		"server deny as listed":    {byServer(Filter{Deny: []string{mcp.Prefixed("git", "push.force")}}), "log resources catalog"},
		"server allow":             {byServer(Filter{Allow: []string{"get_*"}}), "log resources catalog"},
		"deny outranks allow":      {byServer(Filter{Allow: []string{"*"}, Deny: []string{"*_log"}}), "push resources catalog"},
		"key has one server":       {Grant{Key: Filter{Allow: []string{"git"}}}, "log push resources"},
		"key has some tools":       {Grant{Key: Filter{Allow: []string{"git__get_*"}}}, "log"},
		"key lacks one server":     {Grant{Key: Filter{Deny: []string{"git"}}}, "catalog"},
		"key lacks the catalog":    {Grant{Key: Filter{Deny: []string{"*/*"}}}, "log push resources"},
		"key lacks a kind of tool": {Grant{Key: Filter{Deny: []string{"*__push*"}}}, "log resources catalog"},
		"imported":                 {Grant{Imported: true}, ""},
		"imported with a deny":     {Grant{Imported: true, Key: Filter{Deny: []string{"x"}}}, ""},
		"imported and allowed":     {Grant{Imported: true, Key: Filter{Allow: []string{"*"}}}, "log push resources catalog"},
	} {
		var got []string
		for _, probe := range [][3]string{{"log", "git", "get_log"}, {"push", "git", "push.force"}, {"resources", "git", ""}, {"catalog", "io.acme/weather", "forecast"}} {
			if c.grant.Allows(probe[1], probe[2]) {
				got = append(got, probe[0])
				if !c.grant.Reaches(probe[1]) {
					t.Errorf("%s: %s is allowed, but its server is hidden", name, probe[0])
				}
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s lets through %q, want %q", name, got, c.want)
		}
	}
}

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`[ab*\[]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab\[]{0,6}`).Draw(t, "name")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
		if match(pattern, name) != want {
			t.Fatalf("want %t", want)
		}
	})
}
