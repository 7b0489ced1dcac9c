package trace

import (
	"context"
	"fmt"

	"perch/shared/access"
	"perch/shared/store/table"
)

// Settings is a workspace's choices about telemetry.
type Settings struct {
	KeepContent bool `json:"keep_content"`
}

// Settings describes the choices, for an edit's audit entry.
func (s Settings) Settings() access.Settings {
	return access.Settings{{Name: "keep_content", Label: "Keep content", Value: s.KeepContent}}
}

func settingsKey(workspace string) table.Key {
	return table.Key{PK: workspace + "#TELEMETRY", SK: settingsSK}
}

// Settings reads a workspace's settings.
func (s *Service) Settings(ctx context.Context, workspace string) (Settings, error) {
	settings, _, err := table.Load[Settings](ctx, s.table, settingsKey(workspace))
	if err != nil {
		return Settings{}, fmt.Errorf("read telemetry settings: %w", err)
	}
	return settings, nil
}

// Configure replaces a workspace's settings, for the spans that arrive from now on.
func (s *Service) Configure(ctx context.Context, by access.Principal, settings Settings) error {
	return table.Retry(ctx, func() error {
		was, item, err := table.Load[Settings](ctx, s.table, settingsKey(by.Workspace))
		if err != nil || was == settings {
			return err
		}
		audit, err := by.AuditEdit(s.now(), "changed the settings of", "telemetry", was.Settings(), settings.Settings())
		if err != nil {
			return err
		}
		return s.table.Write(ctx, table.Put(item.With(settings)), audit)
	})
}
