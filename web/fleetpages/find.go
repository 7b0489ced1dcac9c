package fleetpages

import (
	"context"

	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/web/frame"
)

func (p pages) findAgents(ctx context.Context, workspace, query string, limit int) (hits []frame.Hit, err error) {
	agents, err := p.fleet.FindAgents(ctx, workspace, query, limit)
	for _, agent := range agents {
		hits = append(hits, frame.Hit{Title: agent.Name, Detail: hitDetail(agent.Health, agent.Lead), URL: agentURL(agent.ID)})
	}
	return hits, err
}

func (p pages) findRuns(ctx context.Context, workspace, query string, limit int) (hits []frame.Hit, err error) {
	runs, err := p.fleet.FindRuns(ctx, workspace, query, limit)
	for _, run := range runs {
		title := run.AgentName + " · " + fleet.RunLabel(run.ID)
		hits = append(hits, frame.Hit{Title: title, Detail: joinFacts(hitDetail(run.Health, run), runFacts(run)), URL: runURL(run.AgentID, run.ID)})
	}
	return hits, err
}

func hitDetail(health fleet.Health, run fleet.RunView) string {
	return joinFacts(string(health), text.Chars(lastWords(run), 120))
}
