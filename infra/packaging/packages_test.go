//go:build integration && linux

package packaging

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull,
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

// clone publishes the files that git does not ignore as release 9.8.7 of a new repository, and clones that.
func clone(t *testing.T) string {
	origin, checkout := t.TempDir(), t.TempDir()
	run(t, origin, "git", "init", "--quiet", "--bare")
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message", "Release"}, {"tag", "v9.8.7"}} {
		run(t, awstest.Root(t), append([]string{"git", "--git-dir", origin, "--work-tree", "."}, args...)...)
	}
	run(t, checkout, "git", "clone", "--quiet", "file://"+origin, ".")
	return checkout
}

// mainJob has an agent report over MCP to an installed perch, and a person see it.
func mainJob(t *testing.T, program string) {
	machine := perchtest.New(t)
	machine.Program = program
	server := machine.Serve()
	session := (&apptest.Perch{T: t, URL: server.URL}).Connect(server.AgentKey, apptest.Connection{})
	agent := apptest.Call[struct{ ID string }](session, "register_agent", `{"name":"packaged"}`)
	apptest.Call[struct{}](session, "post_status", fmt.Sprintf(`{"agent_id":%q,"state":"running","message":"far from home"}`, agent.ID))

	address := apptest.Must(url.Parse(server.URL))
	person := webtest.SignIn(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }}, server.AdminKey)
	page := person.Open("/agents/"+agent.ID).Expect("main", "packaged", "far from home")
	(&apptest.Perch{T: t, URL: server.URL}).Do("", "GET /"+page.Find("link[rel=stylesheet]").AttrOr("href", ""), nil).Expect(http.StatusOK, "{")
}

func TestIntegrationPackages(t *testing.T) {
	checkout, dist, prefix := clone(t), t.TempDir(), t.TempDir()
	run(t, checkout, "make", "install", "PREFIX="+prefix)

	// Each other target would compile every dependency again.
	targets := regexp.MustCompile(`(?m)^    targets:\n(      - .*\n)+`)
	config := apptest.Must(os.ReadFile(filepath.Join(checkout, ".goreleaser.yaml")))
	config = targets.ReplaceAll(config, []byte("    targets: [linux_"+runtime.GOARCH+"]\n"))
	configPath := filepath.Join(t.TempDir(), "goreleaser.yaml")
	must(t, os.WriteFile(configPath, fmt.Appendf(config, "dist: %q\n", dist), 0o600))
	run(t, checkout, "make", "dist", "ARGS=--config "+configPath)
	must(t, os.RemoveAll(checkout))

	t.Run("make install in a clone", func(t *testing.T) { mainJob(t, filepath.Join(prefix, "bin", "perch")) })

	t.Run("archive", func(t *testing.T) {
		site, home := httptest.NewServer(http.FileServer(http.Dir(dist))), t.TempDir()
		defer site.Close()
		if output, err := install(home, "--from", site.URL, "--version", "9.8.7"); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		program := filepath.Join(home, ".local", "bin", "perch")
		if version := run(t, home, program, "--version"); !strings.Contains(version, "9.8.7") {
			t.Errorf("the version is %q", version)
		}
		mainJob(t, program)
	})

	t.Run("deb", func(t *testing.T) {
		deb, root := filepath.Join(dist, "perch_9.8.7_"+runtime.GOARCH+".deb"), t.TempDir()
		sum := fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(apptest.Must(os.ReadFile(deb))), filepath.Base(deb))
		if !bytes.Contains(apptest.Must(os.ReadFile(filepath.Join(dist, "checksums.txt"))), sum) {
			t.Errorf("checksums.txt lacks %s", sum)
		}
		run(t, root, "dpkg-deb", "--extract", deb, ".")

		// The unit's own command line, with its folders moved under the test's.
		unit := apptest.Must(os.ReadFile(filepath.Join(root, "usr/lib/systemd/system/perch.service")))
		command := strings.Fields(strings.ReplaceAll(string(regexp.MustCompile(`ExecStart=(.*)`).FindSubmatch(unit)[1]), "/var/", root+"/var/"))
		machine := perchtest.New(t)
		machine.Program, machine.Dirs.Data = filepath.Join(root, "usr/bin", command[0]), command[len(command)-1]
		(&apptest.Perch{T: t, URL: machine.Serve(command[2:]...).URL}).Do("", "GET //health", nil).Expect(http.StatusOK)
	})
}
