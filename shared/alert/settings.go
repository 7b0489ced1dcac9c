package alert

import (
	"context"
	"strconv"

	"perch/shared/access"
	"perch/shared/alert/delivery"
)

// Settings is what an edit of the rule can change.
func (r Rule) Settings() access.Settings {
	shown := r.masked().Target
	return access.Settings{
		{Name: "name", Label: "Name", Value: r.Name},
		{Name: "condition", Label: "Condition", Value: r.Condition},
		{Name: "enabled", Label: "Enabled", Value: r.Enabled},
		{Name: "muted_until", Label: "Muted until", Value: r.MutedUntil},
		{Name: "agent_id", Label: "Agent", Value: r.AgentID},
		{Name: "agent_pattern", Label: "Agent name pattern", Value: r.AgentPattern},
		{Name: "owner", Label: "Owner", Value: r.Owner.Email},
		{Name: "min_severity", Label: "Minimum severity", Value: r.MinSeverity},
		{Name: "silence_minutes", Label: "Minutes", Value: strconv.Itoa(r.SilenceMinutes)},
		{Name: "include_interactive", Label: "Include interactive sessions", Value: r.Interactive},
		{Name: "after_seconds", Label: "Seconds of waiting", Value: r.AfterSeconds},
		{Name: "permission_only", Label: "Only for questions and permission", Value: r.PermissionOnly},
		{Name: "max_cost_usd", Label: "Cost limit (USD)", Value: r.MaxCostUSD},
		{Name: "max_tokens", Label: "Token limit", Value: r.MaxTokens},
		{Name: "stop_run", Label: "Also stop runs", Value: r.StopRun},
		{Name: "period", Label: "Period", Value: r.Period},
		{Name: "each", Label: "Budget for", Value: r.Each},
		{Name: "webhook_url", Label: "Webhook URL", Value: shown.URL, Secret: r.Target.URL + r.Sealed.URL.Sealed},
		{Name: "recipient", Label: "Recipient", Value: shown.Recipient, Secret: r.Target.Recipient + r.Sealed.Recipient.Sealed},
	}
}

// TestEdit sends a test message to where an edit would send the rule's alerts. It saves nothing.
func (s *Service) TestEdit(ctx context.Context, by access.Principal, id string, f Fields) (delivery.Attempt, error) {
	was, err := s.loadToChange(ctx, by, id)
	if err != nil {
		return delivery.Attempt{}, err
	}
	r, err := s.edit(ctx, by, was, f)
	if err != nil {
		return delivery.Attempt{}, err
	}
	return s.test(ctx, by.Workspace, r)
}
