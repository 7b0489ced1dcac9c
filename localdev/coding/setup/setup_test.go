package setup

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"perch/localdev/coding"
	"perch/localdev/config/datafile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// machine is a home folder that holds these files, and a project in app/.
func machine(t *testing.T, client string, files map[string]string) coding.Options {
	t.Helper()
	o := coding.Options{Client: client, Program: "/opt/my tools/perch", URL: "https://perch.example", Home: t.TempDir(), StateDir: t.TempDir(), OS: "linux", Getenv: func(string) string { return "" }}
	for name, text := range files {
		put(t, o, name, text)
	}
	return o
}

func put(t *testing.T, o coding.Options, name, text string) {
	t.Helper()
	if err := write(coding.File{Path: filepath.Join(o.Home, name)}, content{Exists: true, Text: text}); err != nil {
		t.Fatal(err)
	}
}

func tree(o coding.Options) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(o.Home), ".", func(name string, d fs.DirEntry, _ error) error {
		if d.Name() == ".git" {
			return fs.SkipDir
		}
		if !d.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(o.Home, name))))
		}
		return nil
	})
	return files
}

func run(t *testing.T, step func(coding.Options) (Plan, error), o coding.Options) Plan {
	t.Helper()
	plan, err := step(o)
	if err == nil {
		err = plan.Apply()
	}
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func at[T any](text string, path ...string) (value T) {
	found := datafile.Open(datafile.JSON, strings.TrimLeft(text, byteOrderMark)).Get(path...)
	must(0, json.Unmarshal(must(json.Marshal(found)), &value))
	return value
}

// These are what the clients read.
type (
	server struct {
		Type, Command string
		Args          []string
	}
	handler struct {
		Type, Command string
		Timeout       int
		Async         bool
	}
	handlerGroup struct{ Hooks []handler }
)

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

const (
	servers = `{
	// the team's
	"mcpServers": {
		"mcpolly": {"command": "mcpolly_mcp", "env": {"MCPOLLY_API_KEY": "mcp_0123456789012345678901234567890123456789abc"}},
		"github": {"command": "gh-mcp"} // keep me
	},
	"servers": {"db": {"command": "db"},},
	"big": 12345678901234567890
}
`
	claudeSettings = `{
    "permissions": {"allow": ["Bash(go test:*)"], "deny": []},
    "hooks": {
        /* format first */
        "PostToolUse": [
            {"matcher": "Edit", "hooks": [{"type": "command", "command": "gofmt -w . && echo <done>"}]}
        ]
    }
}`
	opencodeSettings = `{
  "$schema": "https://opencode.ai/config.json",
  "instructions": ["docs/*.md"], // ours
  "mcp": {"mcpolly": {"type": "local", "command": ["mcpolly_mcp"]},},
}
`
	codexSettings = `model = "o3" # mine

[mcp_servers.mcpolly]
command = "mcpolly_mcp"
args = [
  "a",
]

# the wiki
[mcp_servers.wiki]
command = "wiki"
notes = """
[mcp_servers.perch]
"""
`
)

var lived = map[string]string{
	".claude.json": servers, ".claude/settings.json": byteOrderMark + crlf(claudeSettings), ".claude/CLAUDE.md": "# Mine\r\ncaf\xe9\r\n",
	".cursor/mcp.json": servers, ".cursor/hooks.json": `{"version":1,"hooks":{"stop":[{"command":"say done"}]}}`,
	".cursor/permissions.json": `{"mcpAllowlist": ["github:*"]}`, ".codex/config.toml": crlf(codexSettings), ".codex/hooks.json": claudeSettings,
	".config/Code/User/mcp.json": servers, ".config/Claude/claude_desktop_config.json": "",
	".gemini/settings.json": crlf(claudeSettings), ".gemini/GEMINI.md": "# Mine\n", ".copilot/mcp-config.json": byteOrderMark + servers,
	".config/opencode/opencode.jsonc": crlf(opencodeSettings), "app/opencode.json": opencodeSettings,
	"app/.mcp.json": servers, "app/.claude/settings.json": claudeSettings, "app/AGENTS.md": "# Rules\n", "app/.vscode/mcp.json": "// none yet\n",
}

func everySetup(t *testing.T, test func(*testing.T, coding.Options)) {
	for _, name := range append(coding.Names(), "claude project", "cursor project", "codex project", "gemini project", "opencode project", "copilot project", "vscode project") {
		for kind, files := range map[string]map[string]string{"new": nil, "lived in": lived} {
			t.Run(name+" "+kind, func(t *testing.T) {
				t.Parallel()
				client, project := strings.CutSuffix(name, " project")
				o := machine(t, client, files)
				if project {
					o.Project = filepath.Join(o.Home, "app")
				}
				test(t, o)
			})
		}
	}
}

func TestSetupOnlyAddsIsSafeToRepeatAndCanBeUndone(t *testing.T) {
	everySetup(t, func(t *testing.T, o coding.Options) {
		before := tree(o)
		if len(run(t, Install, o).Changes) == 0 {
			t.Fatal("nothing changed")
		}
		for name, text := range tree(o) {
			rest := before[name]
			for i := range len(text) {
				rest = strings.TrimPrefix(rest, text[i:i+1])
			}
			if rest != "" {
				t.Errorf("%s lost %q", name, rest)
			}
			if strings.Contains(before[name], "\r\n") && strings.Count(text, "\n") != strings.Count(text, "\r\n") {
				t.Errorf("%s has mixed line ends", name)
			}
			if strings.HasPrefix(name, "app/") && name != "app/.claude/settings.local.json" && strings.Contains(text, "perch.example") {
				t.Errorf("%s, which a project commits, holds the URL", name)
			}
		}
		if again := run(t, Install, o); len(again.Changes) > 0 {
			t.Errorf("a repeat changed:\n%s", again.Changes[0].Diff())
		}
		o.ReplaceMCPolly, o.Program = true, "/usr/bin/perch"
		run(t, Install, o)
		for name, text := range tree(o) {
			if strings.Contains(text, "my tools") {
				t.Errorf("%s still names the old program:\n%s", name, text)
			}
		}
		run(t, Undo, o)
		if diff := cmp.Diff(before, tree(o)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestUndoWorksOnATeammatesMachine(t *testing.T) {
	everySetup(t, func(t *testing.T, o coding.Options) {
		want := tree(o)
		run(t, Install, o)
		o.StateDir = t.TempDir()
		run(t, Undo, o)
		got := tree(o)
		for _, valueless := range []string{".config/Claude/claude_desktop_config.json", "app/.vscode/mcp.json"} {
			want[valueless], got[valueless] = "", ""
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestClaudeGetsServerHooksPermissionsTelemetryAndInstructions(t *testing.T) {
	o := machine(t, "claude", lived)
	run(t, Install, o)
	files := tree(o)
	settings := files[".claude/settings.json"]
	if diff := cmp.Diff(server{"stdio", "/opt/my tools/perch", []string{"connect", "--lean"}}, at[server](files[".claude.json"], "mcpServers", "perch")); diff != "" {
		t.Error(diff)
	}
	hooks := at[map[string][]handlerGroup](settings, "hooks")
	const command = "'/opt/my tools/perch' hook claude"
	if got := hooks["PreToolUse"][0].Hooks[0]; got != (handler{"command", command, 3, false}) {
		t.Errorf("PreToolUse: %+v", got)
	}
	if got := hooks["PostToolUse"][1].Hooks[0]; got != (handler{"command", command, 3, false}) || len(hooks) != 12 {
		t.Errorf("PostToolUse: %+v, of %d events", got, len(hooks))
	}
	allow := at[[]string](settings, "permissions", "allow")
	if !slices.Contains(allow, "mcp__perch__post_status") || slices.ContainsFunc(allow, func(rule string) bool {
		return slices.Contains([]string{"mcp__perch", "mcp__perch__*", "mcp__perch__stop_agent", "mcp__perch__write_file", "mcp__perch__search_files"}, rule)
	}) {
		t.Errorf("allowed: %q", allow)
	}
	if got := at[string](settings, "env", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"); got != "https://perch.example/v1/logs" {
		t.Errorf("endpoint %q", got)
	}
	if !strings.HasPrefix(settings, byteOrderMark) || !strings.Contains(files[".claude/CLAUDE.md"], "post_status") {
		t.Error("the mark or the instructions are missing")
	}
}

func TestCodexGetsServerAndApprovals(t *testing.T) {
	o := machine(t, "codex", lived)
	o.ReplaceMCPolly = true
	run(t, Install, o)
	text := tree(o)[".codex/config.toml"]
	var config struct {
		Servers map[string]struct {
			Command string
			Tools   map[string]any
		} `toml:"mcp_servers"`
	}
	must(0, toml.Unmarshal([]byte(text), &config))
	got := config.Servers
	if names := slices.Sorted(maps.Keys(got)); !slices.Equal(names, []string{"perch", "wiki"}) || !strings.Contains(text, "# the wiki") {
		t.Errorf("servers %q in\n%s", names, text)
	}
	if perch := got["perch"]; perch.Command != o.Program || len(perch.Tools) != len(coding.AllowedTools) {
		t.Errorf("perch = %+v", perch)
	}
}

func TestUndoKeepsLaterChangesAndBringsMCPollyBack(t *testing.T) {
	for client, c := range map[string]struct{ name, old, new string }{
		"cursor": {".cursor/mcp.json", "gh-mcp", "gh-new"},
		"codex":  {".codex/config.toml", `"wiki"`, `"wiki-new"`},
	} {
		o := machine(t, client, lived)
		if plan := must(Install(o)); len(plan.MCPolly) != 1 {
			t.Errorf("%s: mcpolly found in %q", client, plan.MCPolly)
		}
		o.ReplaceMCPolly = true
		for _, change := range run(t, Install, o).Changes {
			if strings.Contains(change.Diff(), "mcp_0123") {
				t.Errorf("the diff shows a key:\n%s", change.Diff())
			}
		}
		if text := tree(o)[c.name]; strings.Contains(text, "mcpolly") {
			t.Errorf("not replaced:\n%s", text)
		}
		put(t, o, c.name, strings.Replace(tree(o)[c.name], c.old, c.new, 1))
		run(t, Undo, o)
		if text := tree(o)[c.name]; !strings.Contains(text, c.new) || !strings.Contains(text, "mcpolly_mcp") || strings.Contains(text, "connect") {
			t.Errorf("%s:\n%s", client, text)
		}
		must(Install(o))
	}
}

func TestMCPollyComesBackWithItsOrderAndComments(t *testing.T) {
	const entry = `{"command": "mcpolly_mcp", /* ours */ "args": []}`
	o := machine(t, "cursor", map[string]string{".cursor/mcp.json": `{"n": 1, "mcpServers": {"mcpolly": ` + entry + "}}"})
	o.ReplaceMCPolly = true
	run(t, Install, o)
	put(t, o, ".cursor/mcp.json", strings.Replace(tree(o)[".cursor/mcp.json"], "1", "2", 1))
	run(t, Undo, o)
	if got := tree(o)[".cursor/mcp.json"]; !strings.Contains(got, entry) {
		t.Errorf("got %s", got)
	}
}

func TestOnlyItsOwnerReadsANewClaudeJSON(t *testing.T) {
	o := machine(t, "claude", nil)
	run(t, Install, o)
	if mode := must(os.Stat(filepath.Join(o.Home, ".claude.json"))).Mode(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
}

func TestBrokenFileIsLeftUntouchedWithItsLine(t *testing.T) {
	for _, c := range []struct{ client, name, text, want string }{
		{"claude", ".claude/settings.json", "{\n  \"a\": 1\n  \"b\": 2\n}", "settings.json: line 3"},
		{"claude", ".claude/settings.json", "{\n\n\"hooks\": []}", `line 3: "hooks" must be an object`},
		{"claude", ".claude/settings.json", "\n[]", "line 2: the file must hold a JSON object"},
		{"claude", ".claude/settings.json", `{"hooks":`, "line 1"},
		{"claude", ".claude/settings.json", strings.Repeat("[", 1e6), "line 1: nested more than 200"},
		{"claude", ".claude/CLAUDE.md", "a\n<!-- perch:begin -->\nmy notes\n", "line 2: <!-- perch:begin --> has no"},
		{"claude", ".claude/CLAUDE.md", "\xff\xfea\x00", "save the file as UTF-8"},
		{"claude", ".claude/settings.json", "{\"hooks\": {\n\"Stop\": {}}}", `line 2: "hooks.Stop" must be a list`},
		{"codex", ".codex/config.toml", "a = 1\n[[mcp_servers]]", `line 2: "mcp_servers" must be an object`},
		{"codex", ".codex/config.toml", "[mcp_servers]\nperch = {args = ['connect']}", "line 2: an inline table"},
		{"codex", ".codex/config.toml", "a =\u00a01", "no-break space"},
		{"codex", ".codex/config.toml", "a = 1\nb = = 2", "config.toml: line 2"},
		{"codex", ".codex/config.toml", "a = 1\nmcp_servers = {x = {command = 'x'}}", "line 2: an inline table"},
	} {
		if _, err := Install(machine(t, c.client, map[string]string{c.name: c.text})); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: %v", c.text, err)
		}
	}
}

func TestAnotherCollectorIsLeftAlone(t *testing.T) {
	o := machine(t, "claude", map[string]string{".claude/settings.json": `{"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.example"}}`})
	for _, o.Project = range []string{"", filepath.Join(o.Home, "app")} {
		if plan := run(t, Install, o); len(plan.Notes) != 1 {
			t.Errorf("notes %q", plan.Notes)
		}
	}
	for name, text := range tree(o) {
		if strings.Contains(text, "otel-headers") {
			t.Errorf("%s would send Perch's key to another collector", name)
		}
	}
}

func TestUsersOwnHookInPerchsGroupStays(t *testing.T) {
	o := machine(t, "codex", map[string]string{".codex/hooks.json": `{"hooks": {"Stop": [{"hooks": [{"command": "perch hook codex"}, {"command": "say perch hook codex"}]}]}}`})
	run(t, Install, o)
	groups := at[[]handlerGroup](tree(o)[".codex/hooks.json"], "hooks", "Stop")
	if len(groups) != 2 || len(groups[0].Hooks) != 1 || groups[0].Hooks[0].Command != "say perch hook codex" {
		t.Errorf("%+v", groups)
	}
}

func TestLinksAndModesSurviveAndASaveMeanwhileIsNotLost(t *testing.T) {
	o := machine(t, "claude", map[string]string{"dotfiles/claude.json": "{}"})
	link, target := filepath.Join(o.Home, ".claude.json"), filepath.Join(o.Home, "dotfiles/claude.json")
	if err := os.Symlink(target, link); err != nil || os.Chmod(target, 0o640) != nil {
		t.Fatal(err)
	}
	stale := must(Install(o))
	put(t, o, "dotfiles/claude.json", `{"saved": 1}`)
	if err := stale.Apply(); err == nil {
		t.Error("a stale plan was applied")
	}
	run(t, Install, o)
	if must(os.Readlink(link)) != target || must(os.Stat(target)).Mode() != 0o640 || !strings.Contains(tree(o)["dotfiles/claude.json"], "connect") {
		t.Errorf("got %q", tree(o))
	}
}

func FuzzInstall(f *testing.F) {
	for _, text := range lived {
		f.Add(text)
	}
	f.Add("a line end cut in half\r")
	o := coding.Options{Client: "codex", Program: "perch", ReplaceMCPolly: true, Getenv: func(string) string { return "" }}
	files := must(o.Files(func(string) {}))
	o.Client = "cursor"
	files = append(files, must(o.Files(func(string) {}))...)
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range files {
			once, err := file.Install(text)
			if err != nil {
				continue
			}
			if twice, err := file.Install(once); err != nil || twice != once {
				t.Fatalf("%s: a repeat gave %v\n%s\n%s", file.Purpose, err, once, twice)
			}
			if _, err := file.Remove(once); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestOnlyAClientWithFileToolsGetsTheLeanListAndAFlagGivesAll(t *testing.T) {
	for _, client := range coding.Names() {
		o := machine(t, client, nil)
		for _, all := range []bool{false, true, false} {
			o.AllTools = all
			run(t, Install, o)
			lean := false
			for _, text := range tree(o) {
				lean = lean || strings.Contains(text, "--lean")
			}
			if want := !all && client != "claude-desktop"; lean != want {
				t.Errorf("%s, with all tools %v: lean is %v", client, all, lean)
			}
		}
	}
}
