package demo

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/app"
)

// The addresses of the sample people, who own some of the runs.
const ada, bob = prefix + "ada@example.com", prefix + "bob@example.com"

// invite adds the sample people, who never sign in, and returns them by their addresses.
func invite(ctx context.Context, people *access.Service) (map[string]access.Owner, error) {
	owners := map[string]access.Owner{}
	for _, email := range []string{ada, bob} {
		if _, err := people.Invite(ctx, author, email, "", access.Member); err != nil {
			return nil, err
		}
		owner, err := people.OwnerByEmail(ctx, workspace, email)
		if err != nil {
			return nil, err
		}
		owners[email] = owner
	}
	return owners, nil
}

// speakingFor is the principal that reports for an owner's runs.
func speakingFor(owner access.Owner) access.Principal {
	by := author
	by.Owner = owner
	return by
}

// addBudgets gives a demo two budgets. They stop nothing, and are muted, since their address is made up.
func addBudgets(ctx context.Context, perch *app.App) error {
	rules := alert.New(perch.Table, perch.Vault, perch.Fleet, perch.Access, anyAddress{}, channel.NewSender(&http.Client{}, nil, perch.Now), delivery.Config{}, perch.Now, perch.Log)
	for _, f := range []alert.Fields{
		{Name: new("Sample budget for each person"), Period: new("day"), Each: new("person"), MaxCostUSD: new(10.0)},
		{Name: new("Sample budget for the team"), Period: new("month"), MaxCostUSD: new(50.0)},
	} {
		f.Condition, f.Channel, f.URL = new(string(alert.OnBudget)), new("slack"), new("https://sample.invalid/webhook")
		f.MutedUntil = new(perch.Now().AddDate(1, 0, 0).Format(time.RFC3339))
		if _, _, err := rules.CreateRule(ctx, author, f); err != nil {
			return fmt.Errorf("add a budget: %w", err)
		}
	}
	return nil
}

// anyAddress spares the made-up address a lookup. Sending still passes the real guard.
type anyAddress struct{}

func (anyAddress) Check(context.Context, string, string) error { return nil }
