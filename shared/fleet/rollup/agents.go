package rollup

import (
	"context"
	"time"

	"perch/shared/store/table"
)

// Deleted is the key under which Attribute adds up the agents that are gone. No agent has it as its id.
const Deleted = "deleted"

// Agent is an agent that exists.
type Agent struct {
	ID, Name     string
	RegisteredAt time.Time
}

// Attribute fills in Names, and leaves in each breakdown by agent only the ids
// of agents, Deleted and Other. agents are those that the series has by id or by name.
func (s *Series) Attribute(ctx context.Context, t table.Table, workspace string, agents []Agent) error {
	s.Names = map[string]string{}
	byName := map[string]Agent{}
	for _, agent := range agents {
		s.Names[agent.ID], byName[agent.Name] = agent.Name, agent
	}
	own, err := s.readDoubtful(ctx, t, workspace, byName)
	if err != nil {
		return err
	}
	s.Total.Agents, s.Total.AgentsByName = nil, nil
	for i := range s.Periods {
		p := &s.Periods[i]
		shares := map[string]Usage{}
		credit := func(id string, u Usage) {
			if _, exists := s.Names[id]; !exists && id != Other {
				id = Deleted
			}
			if u != (Usage{}) {
				shares[id] = shares[id].Plus(u)
			}
		}
		for id, u := range p.Agents {
			credit(id, u)
		}
		for name, u := range p.AgentsByName {
			agent, exists := byName[name]
			ownUsage, doubtful := own[s.keyOf(workspace, agent, *p)]
			switch {
			case name == Other:
				credit(Other, u)
			case !exists:
				credit(Deleted, u)
			case doubtful:
				others := u.less(ownUsage)
				credit(agent.ID, u.less(others))
				credit(Deleted, others)
			default:
				credit(agent.ID, u)
			}
		}
		p.Agents, p.AgentsByName = shares, nil
		s.Total.Agents = merge(s.Total.Agents, shares)
	}
	return nil
}

// readDoubtful reads agents' own usage of format 1 for the periods in which an earlier agent
// may have had their name. An agent's own rollups are deleted with it, so they tell the two apart.
func (s *Series) readDoubtful(ctx context.Context, t table.Table, workspace string, byName map[string]Agent) (map[table.Key]Usage, error) {
	var keys []table.Key
	for _, p := range s.Periods {
		for name := range p.AgentsByName {
			if agent, exists := byName[name]; exists && agent.RegisteredAt.After(p.Start) {
				keys = append(keys, s.keyOf(workspace, agent, p))
			}
		}
	}
	own := map[table.Key]Usage{}
	if len(keys) == 0 {
		return own, nil
	}
	items, err := t.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		sums, err := table.Decode[Sums](item)
		if err != nil {
			return nil, err
		}
		own[item.Key] = sums.Usage.less(sums.Agents[parseKey(item.Key).owner])
	}
	return own, nil
}

func (s *Series) keyOf(workspace string, agent Agent, p Period) table.Key {
	return table.Key{PK: AgentPK(workspace, agent.ID), SK: period(s.Step, p.Start)}
}

// less returns what is left of u without v, which is never below zero.
func (u Usage) less(v Usage) Usage {
	return Usage{
		InputTokens:      max(u.InputTokens-v.InputTokens, 0),
		OutputTokens:     max(u.OutputTokens-v.OutputTokens, 0),
		CacheReadTokens:  max(u.CacheReadTokens-v.CacheReadTokens, 0),
		CacheWriteTokens: max(u.CacheWriteTokens-v.CacheWriteTokens, 0),
		CostUSD:          max(addDollars(u.CostUSD, -v.CostUSD), 0),
		EstimatedUSD:     max(addDollars(u.EstimatedUSD, -v.EstimatedUSD), 0),
		UnpricedTokens:   max(u.UnpricedTokens-v.UnpricedTokens, 0),
	}
}
