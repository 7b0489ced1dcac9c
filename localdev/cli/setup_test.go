package cli_test

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/app/apptest"
)

// setupFiles holds every file of a machine but Perch's own.
func setupFiles(m *perchtest.Machine) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(m.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && entry.Name() == "perch" {
			return fs.SkipDir
		}
		if !entry.IsDir() {
			files[path] = string(apptest.Must(os.ReadFile(path)))
		}
		return nil
	})
	return files
}

func TestSetupOfATeamsPerchInstallsCommandsThatWork(t *testing.T) {
	t.Parallel()
	p, m := apptest.Start(t), perchtest.New(t)
	m.Write(filepath.Join(m.Home, ".claude.json"), "\ufeff{\r\n  // mine\r\n  \"mcpServers\": {\"db\": {\"command\": \"db\"}, \"mcpolly\": {\"command\": \"mcpolly_mcp\"}}\r\n}\r\n")
	settingsFile := m.Write(filepath.Join(m.Home, ".claude/settings.json"), `{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}`)
	before := setupFiles(m)
	m.Run("setup", "claude", "--url", p.URL).Expect(1, "no key", "--key")
	m.Run("setup", "claude", "--url", p.URL, "--key", "wrong").Expect(1, "does not accept this key")
	m.Run("setup", "claude", "--url", p.URL, "--key", p.Viewer).Expect(1, "viewer key")
	m.Run("setup", "claude", "--url", p.URL, "--key", p.Agent, "--dry-run").Expect(0, `"connect"`, "--replace-mcpolly", "dry run")
	if saved := string(apptest.Must(os.ReadFile(m.Dirs.SettingsFile()))); !maps.Equal(before, setupFiles(m)) || strings.Contains(saved, p.URL) {
		t.Fatal("a refusal or a dry run changed a file")
	}

	m.Run("setup", "claude", "--url", p.URL+"/mcp", "--key", p.Agent, "--replace-mcpolly").Expect(0, "Connected to "+p.URL)
	m.Run("setup", "claude").Expect(0, "Nothing needs to change", "Connected to "+p.URL)
	after := setupFiles(m)
	for path, text := range after {
		if strings.Contains(text, p.Agent) || strings.Contains(text, "mcpolly") {
			t.Errorf("%s has the key, or mcpolly: %s", path, text)
		}
	}
	var settings struct {
		Hooks             map[string][]struct{ Hooks []struct{ Command string } }
		OtelHeadersHelper string
	}
	if err := json.Unmarshal([]byte(after[settingsFile]), &settings); err != nil {
		t.Fatal(err)
	}
	shell := func(command, stdin string) string {
		cmd := exec.Command("sh", "-c", command)
		cmd.Env, cmd.Stdin = m.Env, strings.NewReader(stdin)
		return string(apptest.Must(cmd.CombinedOutput()))
	}
	if headers := shell(settings.OtelHeadersHelper, ""); !strings.Contains(headers, `"Authorization": "Bearer `+p.Agent) {
		t.Errorf("the telemetry helper printed %s", headers)
	}
	perchtest.Eventually(t, "the hook to finish in time", func() bool {
		return shell(settings.Hooks["Stop"][1].Hooks[0].Command, `{"hook_event_name": "Stop", "session_id": "s1", "cwd": "/src/shop"}`) == ""
	})
	perchtest.Eventually(t, "the session", func() bool {
		return strings.Contains(string(p.Do(p.Admin, "GET /agents", nil).Body), `"health":"waiting"`)
	})
	m.Run("hook", "otel-headers", apptest.Down(t)).Expect(1, "perch setup claude")

	rotated := p.Key(access.DefaultWorkspace, access.Agent)
	m.Run("setup", "claude", "--key", rotated).Expect(0, "Connected to "+p.URL)
	m.Run("hook", "otel-headers", p.URL).Expect(0, rotated)
	m.Use(p.URL, p.Agent).Run("setup", "claude", "--url", apptest.Down(t)).Expect(1, "no key")

	m.Run("setup", "claude", "--undo").Expect(0)
	if got := setupFiles(m); !maps.Equal(before, got) {
		t.Errorf("undone to %q", got)
	}
}

func TestSetupWithNoURLStartsALocalPerchForEveryClient(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	broken := m.Write(".cursor/mcp.json", "{\n  \"mcpServers\": {\n    oops\n}")
	m.Run("setup", "cursor", "--project").Expect(1, broken, "line 3")
	m.Run("setup", "codex", "--dry-run").Expect(0, "+[mcp_servers.perch]")
	m.Run("setup", "codex", "--key", "stray").Expect(1, "--key needs --url")
	m.Run("agents").Expect(1, "perch serve")
	m.Write(broken, "{}")
	for _, args := range [][]string{{"cursor", "--project"}, {"claude", "--project"}, {"codex"}, {"gemini"}, {"opencode"}, {"copilot"}, {"vscode"}, {"claude-desktop"}} {
		m.Run(append([]string{"setup"}, args...)...).Expect(0, "Connected to http://127.0.0.1:")
	}
	m.Run("agents").Expect(0, "No agents") // the proof leaves none
	for path, text := range setupFiles(m) {
		if strings.Contains(text, "127.0.0.1") != strings.HasSuffix(path, "settings.local.json") {
			t.Errorf("only a file that git ignores is to have the URL; %s: %s", path, text)
		}
	}
}

func TestSetupOffersAnswersInPerchAndLeavesThemOffUnlessAsked(t *testing.T) {
	t.Parallel()
	p, m := apptest.Start(t), perchtest.New(t)
	m.Use(p.URL, p.Agent)
	for _, step := range []struct {
		args, says string
		on         bool
	}{
		{args: "claude", says: "add --answer-in-perch"},
		{args: "claude --answer-in-perch --dry-run", says: "answer_in_perch: true"},
		{args: "claude --answer-in-perch", says: "with their whole commands", on: true},
		{args: "gemini --dry-run", says: "lets no other program answer", on: true},
		{args: "claude --no-answer-in-perch", says: "answer_in_perch: false"},
	} {
		m.Run(strings.Fields("setup "+step.args)...).Expect(0, step.says)
		if on := apptest.Must(config.Load(m.Dirs, "")).Hooks.AnswerInPerch; on != step.on {
			t.Errorf("after %s, the setting is %v", step.args, on)
		}
	}
}
