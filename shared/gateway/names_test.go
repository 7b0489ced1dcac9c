package gateway

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"perch/shared/mcp"
)

func TestPrefixedNamesAreSafeDistinctAndLeadBackToTheirServer(t *testing.T) {
	safe := regexp.MustCompile(`^[A-Za-z0-9_-]{1,48}$`)
	rapid.Check(t, func(t *rapid.T) {
		server := ServerName(rapid.String().Draw(t, "server"))
		if err := CheckServerName(server); err != nil {
			t.Fatal(err)
		}
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a_.é/ ]{1,4}(x{50}[ab])?`), 1, 8, rapid.ID).Draw(t, "tools")
		seen := map[string]bool{}
		for _, name := range names {
			prefixed := mcp.Prefixed(server, name)
			if back, _ := mcp.ServerOf(prefixed); !safe.MatchString(prefixed) || back != server || seen[prefixed] {
				t.Fatalf("%q of %q is %q", name, server, prefixed)
			}
			seen[prefixed] = true
		}
	})
}

func TestServerNamesThatWouldBlurAPrefixAreRefused(t *testing.T) {
	for _, name := range []string{"", "a__b", "a_", "_a", "my server", "a/b", "é", strings.Repeat("a", 33)} {
		if CheckServerName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}
