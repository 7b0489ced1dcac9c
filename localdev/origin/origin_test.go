package origin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"perch/shared/fleet/vocab"
)

func TestEverySpellingOfARemoteIsOneAddressWithNoCredential(t *testing.T) {
	for _, remote := range []string{
		"https://github.com/acme/shop", "https://GitHub.com/acme/shop.git/", "git@github.com:acme/shop.git", "github.com:/acme/shop",
		"ssh://git@github.com:22/acme/shop.git", "https://SECRET@github.com/acme/shop", "https://ann:SE/CR@ET@github.com/acme/shop.git",
		"https://ann:SEC?RET@github.com/acme/shop", "https://github.com/acme/shop.git?token=SECRET", "https://github.com/acme/shop?user=ann@SECRET",
		"https://ann:SECRET@github.com:443/acme/shop#SECRET", "ann:SECRET@github.com:acme/shop", "https://ann:S/E?CRET@github.com/acme/shop",
	} {
		if got := address(remote); got != "github.com/acme/shop" {
			t.Errorf("%s is %q", remote, got)
		}
	}
	for _, path := range []string{"/srv/shop.git", "../shop", `C:\src\shop`, "file:///srv/shop", "./a:b"} {
		if got := address(path); got != "" {
			t.Errorf("%s is %q, not a path", path, got)
		}
	}
}

// layOut writes files below a folder, as git leaves them.
func layOut(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(content, "$DIR", dir)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFoldersOfOneRepositoryHaveItsAddress(t *testing.T) {
	const main = "ref: refs/heads/main\n"
	remote := func(url string) string { return "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = " + url + "\n" }
	home := t.TempDir()
	layOut(t, home, map[string]string{
		".git/HEAD": main, ".git/config": remote("git@github.com:ann/dotfiles"),
		"shop/.git/HEAD": main, "shop/.git/config": "\ufeff[remote \"fork\"]\r\nurl=x:y\r\n" + remote(`"git@github.com:acme/shop.git" # ours`),
		"shop/.git/worktrees/fix/HEAD": "ref: refs/heads/fix/cart\n", "shop/.git/worktrees/fix/commondir": "../..\n",
		"fix/.git":                      "gitdir: $DIR/shop/.git/worktrees/fix\n",
		"shop/.git/modules/lib/ui/HEAD": "0123abcd\n", "shop/.git/modules/lib/ui/config": remote("git@github.com:other/ui"),
		"shop/lib/ui/.git":   "gitdir: ../../.git/modules/lib/ui\n",
		"shop/own/.git/HEAD": "0123abcd\n",
		"copy/.git/HEAD":     main, "copy/.git/config": remote("../shop"),
		"circle/.git/HEAD": main, "circle/.git/config": remote("."),
		"from-bare/.git/HEAD": main, "from-bare/.git/config": remote("/srv/git/till.git"),
	})
	for dir, want := range map[string]string{
		"shop": "github.com/acme/shop main", "shop/cart/total": "github.com/acme/shop main", "fix/cart": "github.com/acme/shop fix/cart",
		"shop/lib/ui/src": "github.com/acme/shop main", "copy": "github.com/acme/shop main", "shop/own": "own ",
		"circle": "circle main", "from-bare": "till main", "notes": " ", ".": "github.com/ann/dotfiles main",
	} {
		place := Of(filepath.Join(home, dir), home)
		if got := place.Origin.Repository + " " + place.Origin.Branch; got != want || place.Origin.Host == "" {
			t.Errorf("%s is %q on %q, want %q", dir, got, place.Origin.Host, want)
		}
		if strings.Contains(place.Agent, home) {
			t.Errorf("%s tells its path: %s", dir, place.Agent)
		}
	}
	if got := Of(filepath.Join(home, "notes"), home).Agent; got != "notes" {
		t.Errorf("outside a repository the agent is %q", got)
	}
}

// Whatever a repository's files say, Perch takes the names, and they are one line.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{"https://h/a/b", `"a\"b`, "h:", "://", "h:" + strings.Repeat("é/", 300), "h:repository:/#/ x", "\x00\xff:\r/"} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, url string) {
		layOut(t, dir, map[string]string{".git/HEAD": "ref: refs/heads/" + url, ".git/config": "[remote \"origin\"]\nurl = " + url})
		place := Of(dir, "")
		if _, ok := vocab.ParseCheckout(place.Agent); !ok {
			t.Fatalf("%q is no checkout", place.Agent)
		}
		for _, name := range []string{place.Agent, place.Origin.Repository, place.Origin.Branch} {
			if name != Name(name) {
				t.Fatalf("%q is no name", name)
			}
		}
	})
}
