package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// Stats returns the rollups of an agent or, with no id, of the workspace. For
// their breakdown by agent, call StatsByAgent.
func (s *Service) Stats(ctx context.Context, workspace, agentID string, span rollup.Span) (rollup.Series, error) {
	series, err := s.RunStats(ctx, workspace, agentID, span)
	if err != nil {
		return rollup.Series{}, err
	}
	err = series.IncludeDaily(ctx, s.table, workspace, strings.ToLower(agentID))
	return series, err
}

// RunStats is Stats without the usage of days, which takes longer to read.
func (s *Service) RunStats(ctx context.Context, workspace, agentID string, span rollup.Span) (rollup.Series, error) {
	if agentID != "" {
		agent, err := s.Profile(ctx, workspace, agentID)
		if err != nil {
			return rollup.Series{}, err
		}
		agentID = agent.ID
	}
	return rollup.Read(ctx, s.table, workspace, agentID, span, s.now())
}

// StatsByAgent is Stats with each agent's name, and with the usage of agents
// that are gone added up under rollup.Deleted.
func (s *Service) StatsByAgent(ctx context.Context, workspace, agentID string, span rollup.Span) (rollup.Series, error) {
	series, err := s.Stats(ctx, workspace, agentID, span)
	if err != nil {
		return rollup.Series{}, err
	}
	agents, err := s.agentsIn(ctx, workspace, series.Total)
	if err == nil {
		err = series.Attribute(ctx, s.table, workspace, agents)
	}
	if err != nil {
		return rollup.Series{}, fmt.Errorf("read usage by agent: %w", err)
	}
	return series, nil
}

// agentsIn returns the agents that now have the ids or the names in sums.
func (s *Service) agentsIn(ctx context.Context, workspace string, sums rollup.Sums) ([]rollup.Agent, error) {
	var names, profiles []table.Key
	for name := range sums.AgentsByName {
		names = append(names, nameKey(workspace, name))
	}
	holders, err := getAll[named](ctx, s.table, names)
	if err != nil {
		return nil, err
	}
	for id := range sums.Agents {
		holders = append(holders, named{AgentID: id})
	}
	for _, holder := range holders {
		if key := (ref{workspace, holder.AgentID}).key(profileSK); !slices.Contains(profiles, key) {
			profiles = append(profiles, key)
		}
	}
	found, err := getAll[Agent](ctx, s.table, profiles)
	agents := make([]rollup.Agent, len(found))
	for i, agent := range found {
		agents[i] = rollup.Agent{ID: agent.ID, Name: agent.Name, RegisteredAt: agent.RegisteredAt}
	}
	return agents, err
}

// getAll returns the records at those of keys that exist.
func getAll[T any](ctx context.Context, t table.Table, keys []table.Key) (records []T, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := t.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	return table.DecodeAll[T](slices.DeleteFunc(items, func(it table.Item) bool { return !it.Exists() }))
}

// ProfileByIDOrName returns the agent that has an id or, failing that, a name.
func (s *Service) ProfileByIDOrName(ctx context.Context, workspace, idOrName string) (Agent, error) {
	agent, err := s.Profile(ctx, workspace, idOrName)
	if !errors.Is(err, errNoAgent) {
		return agent, err
	}
	holder, _, err := table.Load[named](ctx, s.table, nameKey(workspace, idOrName))
	if err != nil {
		return Agent{}, err
	}
	return s.Profile(ctx, workspace, holder.AgentID)
}
