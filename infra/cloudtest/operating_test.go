//go:build integration

package cloudtest

import (
	"net/http"
	"strings"
	"testing"
)

func (s *story) metrics(t *testing.T) {
	scrape := s.client(t).Do(s.createKey(t, "viewer"), "GET /metrics", nil).Expect(http.StatusOK,
		`perch_agents{health="failed"} 2`, `perch_alert_deliveries_total{channel="email",state="sent"}`, `perch_job_failing{name="alerts"} 0`)
	says(t, scrape.Header.Get("Content-Type"), "text/plain")
}

func (s *story) exportAndApply(t *testing.T) {
	user := s.user(t)
	user.Env = append(user.Env, "HOOK="+s.hook.URL)
	user.Write("perch.yaml", "instructions: Ask before you change production.\n"+
		"rules:\n  - {name: budget, condition: budget_exceeded, max_cost_usd: 5, channel_type: generic, webhook_url: '${HOOK}'}\n")
	user.Run("apply", "perch.yaml").Expect(0, "2 changes made")
	user.Run("apply", "perch.yaml").Expect(0, "No changes")

	exported := user.Run("export").Expect(0, "Ask before you change production.", "name: budget", "name: weather").Stdout
	if strings.Contains(exported, s.hook.URL) || strings.Contains(exported, serverToken) {
		t.Errorf("a secret was exported:\n%s", exported)
	}
	user.Run("apply", user.Write("exported.yaml", exported), "--keep-secrets", "--prune").Expect(0, "No changes")
}

func (s *story) status(t *testing.T) {
	s.user(t).Run("status").Expect(0, "on time: alerts, catalog, extractor, indexer, migration, retention, silence", "builtin embeds", "the mail service accepts Perch")
}
