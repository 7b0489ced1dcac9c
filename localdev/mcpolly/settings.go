package mcpolly

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"perch/shared/alert"
	"perch/shared/api/rest"
)

func (im *importer) keys(ctx context.Context) error {
	return im.db.each("api_keys", "ORDER BY rowid", func(r row) error {
		im.advance(1)
		created, err := r.time("created_at")
		used, usedErr := r.time("last_used_at")
		if err = errors.Join(err, usedErr); err == nil {
			err = im.send(ctx, &im.Keys, "/keys", 1, rest.ImportedKey{
				ID: r.text("id"), Label: r.text("label"), Hash: r.text("key_hash"), Suffix: r.text("key_prefix"), CreatedAt: created, LastUsedAt: used, Revoked: r.number("revoked") != 0,
			})
		}
		return im.skipRow(&im.Keys, fmt.Sprintf("key %.60q", r.text("label")), err)
	})
}

func (im *importer) rules(ctx context.Context) error {
	return im.db.each("alert_rules", "ORDER BY rowid", func(r row) error {
		im.advance(1)
		what := fmt.Sprintf("rule %.60q", r.text("name"))
		fields := alert.Fields{
			Name: r.optional("name"), Condition: r.optional("condition"), URL: r.optional("webhook_url"), AgentID: r.optional("agent_id"),
			Channel: new(cmp.Or(r.text("channel_type"), "discord")), Enabled: new(r.number("enabled") != 0), SilenceMinutes: new(int(r.number("silence_minutes"))),
		}
		if *fields.SilenceMinutes < 1 && alert.Condition(r.text("condition")).Silence() {
			im.note("%s: its minutes of silence, which were not above 0 and are now %d", what, alert.DefaultMinutes)
		}
		created, err := r.time("created_at")
		if err == nil {
			err = im.send(ctx, &im.Rules, "/rules", 1, rest.ImportedRule{ID: r.text("id"), CreatedAt: created, Fields: fields})
		}
		return im.skipRow(&im.Rules, what, err)
	})
}
