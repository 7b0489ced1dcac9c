package demo

import (
	"context"
	"fmt"

	"perch/shared/app"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

// addQuestions has the samples that ask something wait for it. Once answered they are working, and Play goes on with them.
func addQuestions(ctx context.Context, perch *app.App) error {
	agents, err := perch.Fleet.Agents(ctx, workspace, fleet.Filter{Name: prefix}, paging.Request{})
	if err != nil {
		return err
	}
	for _, agent := range agents.Rows {
		asks := partOf(agent.Name).asks
		if asks == nil {
			continue
		}
		request := *asks
		request.Run, request.ExpiresIn = fleet.Target{AgentID: agent.ID, RunID: agent.Run.ID}, day
		if _, err := perch.Ask.Open(ctx, speakingFor(agent.Run.Owner), request); err != nil {
			return fmt.Errorf("ask for %s: %w", agent.Name, err)
		}
	}
	return nil
}
