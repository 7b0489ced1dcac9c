package config

import (
	"path/filepath"
	"testing"
)

func TestALayerIsReadUnderEitherExtension(t *testing.T) {
	dirs, project := Dirs{Config: t.TempDir()}, t.TempDir()
	user := filepath.Join(dirs.Config, "settings.yaml")
	for path, text := range map[string]string{
		user: "daemon: {port: 4000}",
		filepath.Join(project, ".perch", "settings.yaml"):       "agent: yaml\ntools: {files: false}",
		filepath.Join(project, ".perch", "settings.yml"):        "agent: yml\ntools: {logging: true}",
		filepath.Join(project, ".perch", "settings.local.yaml"): "tools: {logging: false}",
	} {
		if err := WritePrivate(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Load(dirs, project)
	if err != nil || got.Daemon.Port != 4000 || got.Agent != "yml" || got.Tools != (Tools{Documents: true, Evaluate: true, Workflows: true}) {
		t.Errorf("got %+v, %v", got.Settings, err)
	}
	if dirs.SettingsFile() != user {
		t.Errorf("changes would go to %s", dirs.SettingsFile())
	}
}
