package setup

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"perch/localdev/coding"
)

func TestGeminiGetsItsVariablesMillisecondsAndAPolicy(t *testing.T) {
	o := machine(t, "gemini", map[string]string{".gemini/settings.json": `{"mcpServers": {"perch": {"command": "perch", "args": ["connect"], "env": {"PERCH_URL": "https://mine"}}}}`})
	run(t, Install, o)
	files := tree(o)
	env := at[map[string]string](files[".gemini/settings.json"], "mcpServers", "perch", "env")
	if env["PERCH_URL"] != "https://mine" || env["PERCH_API_KEY"] != "${PERCH_API_KEY:-}" {
		t.Errorf("the server's variables are %v", env)
	}
	if got := at[handler](files[".gemini/settings.json"], "hooks", "BeforeTool", "0", "hooks", "0"); got.Timeout != 3000 || got.Command != "'/opt/my tools/perch' hook gemini" {
		t.Errorf("BeforeTool: %+v", got)
	}
	type rule struct {
		McpName, Decision string
		ToolName          []string
	}
	var policy struct{ Rule []rule }
	must(0, toml.Unmarshal([]byte(files[".gemini/policies/perch.toml"]), &policy))
	if diff := cmp.Diff([]rule{{McpName: "perch", Decision: "allow", ToolName: coding.AllowedTools}}, policy.Rule); diff != "" {
		t.Error(diff)
	}
}

func TestOpencodeKeepsItsEntrysArgumentsAndGetsNoAgentsFile(t *testing.T) {
	const config = ".config/opencode/opencode.json"
	o := machine(t, "opencode", map[string]string{config: `{"mcp": {"perch": {"type": "local", "command": ["perch", "connect", "--root", "/src"]}}}`})
	o.Program = `C:\Program Files\"perch".exe`
	run(t, Install, o)
	if diff := cmp.Diff([]string{o.Program, "connect", "--root", "/src", "--lean"}, at[[]string](tree(o)[config], "mcp", "perch", "command")); diff != "" {
		t.Error(diff)
	}
	if plugin := tree(o)[".config/opencode/plugins/perch.ts"]; !strings.Contains(plugin, `const program: string = "C:\\Program Files\\\"perch\".exe"`+"\n") {
		t.Errorf("the plugin does not name the program:\n%.500s", plugin)
	}
	if _, made := tree(o)[".config/opencode/AGENTS.md"]; made {
		t.Error("an AGENTS.md would hide the user's CLAUDE.md")
	}

	put(t, o, config+"c", "{}")
	o.AllTools = true
	run(t, Install, o)
	if files := tree(o); files[config+"c"] != "{}" || strings.Contains(files[config], "--lean") {
		t.Errorf("setup moved to the file that came later: %q", files)
	}
}

func TestASharedFileKeepsPerchUntilItsLastClientIsUndone(t *testing.T) {
	for _, c := range []struct{ first, second, shared string }{
		{"vscode", "copilot", "app/.github/hooks/perch.json"},
		{"claude", "copilot", "app/.mcp.json"},
	} {
		for _, order := range [][]string{{c.first, c.second}, {c.second, c.first}} {
			o := machine(t, "", map[string]string{"app/README": "hi"})
			o.Project = filepath.Join(o.Home, "app")
			before := tree(o)
			for _, o.Client = range []string{c.first, c.second} {
				run(t, Install, o)
			}
			both := tree(o)[c.shared]

			o.Client = order[0]
			plan := run(t, Undo, o)
			named := slices.ContainsFunc(plan.Notes, func(note string) bool { return strings.Contains(note, "perch setup "+order[1]) })
			if both == "" || tree(o)[c.shared] != both || !named {
				t.Errorf("after undoing %s, %s holds %q, and the notes are %q", order[0], c.shared, tree(o)[c.shared], plan.Notes)
			}
			o.Client = order[1]
			run(t, Undo, o)
			if diff := cmp.Diff(before, tree(o)); diff != "" {
				t.Errorf("%q: %s", order, diff)
			}
		}
	}
}

// Copilot refuses every call whose hook fails, and a teammate may have the project's hooks and no perch.
func TestCopilotsHookSucceedsWithoutPerch(t *testing.T) {
	o := machine(t, "copilot", map[string]string{".copilot/hooks/perch.json": `{"hooks": {"PreToolUse": [{"command": "/old/perch hook vscode"}]}}`})
	run(t, Install, o)
	hooks := at[[]handler](tree(o)[".copilot/hooks/perch.json"], "hooks", "PreToolUse")
	o.Client, o.Project = "claude", filepath.Join(o.Home, "app")
	run(t, Install, o)
	hooks = append(hooks, at[[]handler](tree(o)["app/.claude/settings.json"], "hooks", "PreToolUse", "0", "hooks")...)
	fails := func(hook handler) bool { return exec.Command("sh", "-c", hook.Command).Run() != nil }
	if len(hooks) != 2 || slices.ContainsFunc(hooks, fails) {
		t.Errorf("%+v", hooks)
	}
}

func TestPowerShellIsToldToRunAQuotedPath(t *testing.T) {
	o := machine(t, "copilot", nil)
	o.OS = "windows"
	for _, o.Program = range []string{`C:\My Old\perch.exe`, `C:\Program Files\perch.exe`} {
		run(t, Install, o)
	}
	hooks := at[[]handler](tree(o)[".copilot/hooks/perch.json"], "hooks", "PreToolUse")
	if len(hooks) != 1 || hooks[0].Command != `& "C:/Program Files/perch.exe" hook vscode; exit 0` {
		t.Errorf("%+v", hooks)
	}
}

func TestCopilotIsNotSetUpWhereItWouldRunNoHooks(t *testing.T) {
	o := machine(t, "copilot", map[string]string{"app/.git/HEAD": "ref: refs/heads/main\n", "app/web/README": "", "loose/README": ""})
	advisesGit := func(plan Plan) bool { return strings.Contains(strings.Join(plan.Notes, "\n"), "git init") }
	o.Project = filepath.Join(o.Home, "app", "web")
	if _, err := Install(o); err == nil || !strings.Contains(err.Error(), "run this in "+filepath.Join(o.Home, "app")+",") {
		t.Errorf("below the top of a repository: %v", err)
	}
	for folder, advises := range map[string]bool{"app": false, "loose": true} {
		o.Project = filepath.Join(o.Home, folder)
		if plan := must(Install(o)); advisesGit(plan) != advises {
			t.Errorf("%s: the notes are %q", folder, plan.Notes)
		}
	}
}
