package redact

import (
	"strings"
	"testing"
)

func TestARemoteLosesItsCredentialAndNothingElse(t *testing.T) {
	for address, want := range map[string]string{
		"https://opaque@git.example/acme/shop.git":          "https://git.example/acme/shop.git",
		"https://ana:hunter2@git.example:8443/acme/shop":    "https://git.example:8443/acme/shop",
		"https://ana@corp.example:a/b@c#d@git.example/shop": "https://git.example/shop",
		"https://git:hunter2@git.example/shop":              "https://git.example/shop",
		"https://git.example/shop?access=opaque":            "https://git.example/shop",
		"https://git.example/shop?as=ana@corp.example":      "https://git.example/shop",
		"https://git.example/shop#opaque":                   "https://git.example/shop",
		"ana:hunter2@git.example:acme/shop":                 "git.example:acme/shop",
		"opaque@git.example/acme/shop":                      "git.example/acme/shop",
		"git.example/acme/shop?sig=opaque":                  "git.example/acme/shop",
		"git@git.example:acme/shop.git":                     "git@git.example:acme/shop.git",
		"ssh://git@git.example:2222/shop":                   "ssh://git@git.example:2222/shop",
		"@acme/shop":                                        "@acme/shop",
		"acme/shop@v2":                                      "acme/shop@v2",
		"acme/c#-tools":                                     "acme/c#-tools",
		"":                                                  "",
	} {
		if got := Remote(address); got != want {
			t.Errorf("%s became %s, want %s", address, got, want)
		}
	}
}

func FuzzRemote(f *testing.F) {
	f.Add("", "/@#?")
	f.Add("@", "://")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.ContainsAny(before+after, "?#") && strings.Contains(before+after, "@") && strings.Contains(before+after, "/") {
			return // it may as well be a host, a path and a query
		}
		if got := Remote("https://ana:x" + before + "hunter2" + after + "@git.example/shop"); strings.Contains(got, "hunter2") {
			t.Errorf("the credential is in %q", got)
		}
	})
}
