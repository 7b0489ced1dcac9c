//go:build integration

package origin

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const makeRepositories = `
git() { command git -c user.name=Ann -c user.email=ann@example.com -c protocol.file.allow=always "$@"; }
for name in shop ui; do git init -q -b main $name; git -C $name commit -q --allow-empty -m First; done
git -C shop submodule -q add ../ui lib/ui
git -C shop commit -q -m Second
git -C shop remote add origin 'https://ann:se;cret@github.com/acme/shop.git'
git -C shop worktree add -q -b fix ../fix
git -C fix -c submodule.lib/ui.url="$PWD/ui" submodule -q update --init
git clone -q shop copy
`

func TestIntegrationWhatGitMakesOfOneRepositoryIsOneRepository(t *testing.T) {
	home := t.TempDir()
	script := exec.Command("sh", "-ec", makeRepositories)
	script.Dir, script.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for dir, branch := range map[string]string{"shop/lib": "main", "shop/lib/ui": "main", "fix": "fix", "fix/lib/ui": "fix", "copy": "main"} {
		if got := Of(filepath.Join(home, dir), home).Origin; got.Repository != "github.com/acme/shop" || got.Branch != branch {
			t.Errorf("%s is in %+v", dir, got)
		}
	}
}
