package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

func TestCompletionOffersCommandsFlagsAndChoices(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	m.Run("completion", "zsh").Expect(0, "complete -o default -C perch perch")
	m.Run("completion", "csh").Expect(1, "bash, zsh or fish")
	for line, want := range map[string]string{
		"perch ag":                      "agents",
		"perch agents --w":              "--watch",
		"perch keys create --h":         "--help",
		"perch hook ":                   "status",
		"perch setup cl":                "claude claude-desktop",
		"perch setup co":                "codex copilot",
		"perch setup --url x --undo cu": "cursor",
		"perch setup --url ":            "",
		"perch setup cursor ":           "",
		"perch index ":                  "",
		"perch run -- ls --":            "",
	} {
		m.Env = append(m.Env, "COMP_LINE="+line)
		if got := strings.Join(strings.Fields(m.Run().Expect(0).Stdout), " "); got != want { // as fish calls it
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}

func TestTabCompletesInBash(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	m.Write("notes.md", "")
	if err := os.Symlink(m.Program, filepath.Join(m.Home, "perch")); err != nil {
		t.Fatal(err)
	}
	const start, left = "\x01", "\x02" // Ctrl-A and Ctrl-B
	for typed, want := range map[string]string{
		"perch se\tt\tcu\t--d\t":                           "perch setup cursor --dry-run",
		"perch index no\t":                                 "perch index notes.md",
		"perch ag --json" + strings.Repeat(left, 7) + "\t": "perch agents --json",
	} {
		bash := exec.Command("bash", "--norc", "-i")
		bash.Dir, bash.Env = m.Project, append(m.Env, "TERM=dumb", "PATH="+m.Home+":"+m.Getenv("PATH"))
		bash.Stdin = strings.NewReader(m.Run("completion", "bash").Stdout + typed + start + "echo \n")
		if got := strings.TrimSpace(string(apptest.Must(bash.Output()))); got != want {
			t.Errorf("%q became %q, want %q", typed, got, want)
		}
	}
}
