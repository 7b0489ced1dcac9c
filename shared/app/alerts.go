package app

import (
	"context"

	"perch/shared/fleet"
	"perch/shared/table"
)

// AlertOptions is what a host supplies for alerts.
type AlertOptions struct{}

type alertParts struct{}

func (a *App) wireAlerts() error {
	a.Job("silence").add(func(ctx context.Context, _ []table.Key) error { return a.Fleet.Sweep(ctx, noRules{}) })
	a.Job("alerts").add(func(ctx context.Context, woken []table.Key) error { return a.Fleet.Drain(ctx, woken, noRules{}) })
	return nil
}

type noRules struct{}

func (noRules) Effects(context.Context, fleet.Change) ([]table.Op, error) { return nil, nil }

func (noRules) Watches(context.Context, fleet.Agent, fleet.Run) ([]fleet.Watch, error) {
	return nil, nil
}
