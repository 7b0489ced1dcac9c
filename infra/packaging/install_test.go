//go:build unix

package packaging

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func archiveName(version string) string {
	return strings.Replace(fmt.Sprintf("perch_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH), "_arm.", "_armv7.", 1)
}

// release makes a folder with an archive of each version, whose perch holds only that version's name.
func release(t *testing.T, versions ...string) string {
	dir, sums := t.TempDir(), ""
	for _, version := range versions {
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		files := tar.NewWriter(zipped)
		must(t, files.WriteHeader(&tar.Header{Name: "perch", Mode: 0o755, Size: int64(len(version))}))
		_, err := files.Write([]byte(version))
		must(t, errors.Join(err, files.Close(), zipped.Close()))
		must(t, os.WriteFile(filepath.Join(dir, archiveName(version)), packed.Bytes(), 0o600))
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(packed.Bytes()), archiveName(version))
	}
	must(t, os.WriteFile(filepath.Join(dir, "checksums.txt"), []byte(sums), 0o600))
	return dir
}

func install(home string, args ...string) (string, error) {
	cmd := exec.Command("sh", append([]string{"install.sh"}, args...)...)
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestScriptInstallsTheChosenVersionInTheChosenFolder(t *testing.T) {
	from, home := release(t, "1.10.0", "1.2.0", "1.9.0"), t.TempDir()
	for _, c := range []struct {
		args      []string
		dir, want string
	}{
		{nil, ".local/bin", "1.10.0"},
		{[]string{"--version", "v1.2.0"}, ".local/bin", "1.2.0"},
		{[]string{"--version", "1.9.0", "--dir", filepath.Join(home, "my tools")}, "my tools", "1.9.0"},
	} {
		output, err := install(home, append(c.args, "--from", from+"/")...)
		got, _ := os.ReadFile(filepath.Join(home, c.dir, "perch"))
		if err != nil || string(got) != c.want {
			t.Errorf("%v installed %q, want %s: %v: %s", c.args, got, c.want, err, output)
		}
	}
}

func TestScriptRefusesAndInstallsNothing(t *testing.T) {
	good, swapped, unsummed := release(t, "1.0.0"), release(t, "1.0.0", "0.9.0"), release(t, "1.0.0")
	must(t, os.Rename(filepath.Join(swapped, archiveName("0.9.0")), filepath.Join(swapped, archiveName("1.0.0"))))
	must(t, os.Remove(filepath.Join(unsummed, "checksums.txt")))
	for want, args := range map[string][]string{
		"does not match its checksum": {"--from", swapped},
		"checksums.txt":               {"--from", unsummed},
		"no archive of version 2.0.0": {"--from", good, "--version", "2.0.0"},
		"with --from":                 nil,
		"--dir needs a value":         {"--from", good, "--dir"},
		"unknown option --force":      {"--from", good, "--force"},
	} {
		home := t.TempDir()
		output, err := install(home, args...)
		if left, _ := os.ReadDir(home); err == nil || !strings.Contains(output, want) || len(left) > 0 {
			t.Errorf("%v: want a refusal with %q, got %v, %q and the files %v", args, want, err, output, left)
		}
	}
}
