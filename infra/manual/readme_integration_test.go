//go:build integration && unix

package manual

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// The first block's commands have tests of their own. The rest runs beside
// `make dev`, on a free port in place of 3000.
func TestIntegrationQuickStart(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(read(t, filepath.Join(root, "README.md"))), -1)
	if len(blocks) < 2 || !strings.HasPrefix(blocks[0][1], "make dev ") {
		t.Fatalf("the README's commands have moved: %q", blocks)
	}
	files := t.TempDir()
	env := append(os.Environ(), "PORT=0", "PERCH_URL=", "PERCH_API_KEY=", "PERCH_MODEL_DIR="+os.Getenv("PERCH_TEST_MODEL_DIR"),
		"XDG_DATA_HOME="+files+"/data", "XDG_STATE_HOME="+files+"/state", "XDG_CONFIG_HOME="+files+"/config", "GOENV="+goEnvFile(t))

	dev := exec.Command("make", "dev")
	dev.Dir, dev.Env, dev.Stderr, dev.SysProcAttr = root, env, t.Output(), &syscall.SysProcAttr{Setpgid: true}
	stdout, err := dev.StdoutPipe()
	if err == nil {
		err = dev.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = syscall.Kill(-dev.Process.Pid, syscall.SIGINT)
		_, _ = io.Copy(io.Discard, stdout)
		_ = dev.Wait()
	}()
	address, started := "", false
	for lines := bufio.NewScanner(stdout); !started && lines.Scan(); {
		address, started = strings.CutPrefix(lines.Text(), "Perch is running at ")
	}
	if !started {
		t.Fatal("make dev ended without serving")
	}

	script := ""
	for _, block := range blocks[1:] {
		script += strings.ReplaceAll(block[1], "http://127.0.0.1:3000", address)
	}
	script += "bin/perch status\n"
	shell := exec.Command("bash", "-euc", script)
	shell.Dir, shell.Env = root, env
	output, err := shell.CombinedOutput()
	for _, want := range []string{`(?m)^hello +done`, ` 0 failed`, `(?m)^docs/\w+\.md, lines .*%`, `"status":"ok"`, `(?m)^ok +Model`} {
		if err != nil || !regexp.MustCompile(want).Match(output) {
			t.Fatalf("want %s, got %v:\n%s", want, err, output)
		}
	}
}

// goEnvFile keeps Go's own settings in reach when XDG_CONFIG_HOME moves.
func goEnvFile(t *testing.T) string {
	t.Helper()
	path, err := exec.Command("go", "env", "GOENV").Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(path))
}
