package fleet

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

// This file gives each repository one agent. A repository's key leads to its
// agent just as a name's does, so only its first session pays for the choice.

func repositoryKey(workspace, repository string) table.Key {
	return table.Key{PK: workspace + "#N#" + table.Hash("repository", strings.ToLower(repository)), SK: nameSK}
}

// nameKeys lists every key that leads to the agent.
func (a Agent) nameKeys() []table.Key {
	keys := []table.Key{nameKey(a.Workspace, a.Name)}
	for _, repository := range a.Repositories {
		keys = append(keys, repositoryKey(a.Workspace, repository))
	}
	return keys
}

// NameAsGiven is the name to tell one who registered the agent: the one that they gave, unless that was a checkout.
func (a Agent) NameAsGiven(given string) string {
	if _, isCheckout := vocab.ParseCheckout(strings.TrimSpace(given)); isCheckout {
		return a.Name
	}
	return given
}

// nameHolder is the item of a name or a repository, and the agent that it leads to, if any.
type nameHolder struct {
	item    table.Item
	agent   Agent
	profile table.Item
}

func (h nameHolder) free() bool { return !h.profile.Exists() }

// unclaimed reports whether the name's agent exists, and belongs to no repository.
func (h nameHolder) unclaimed() bool { return !h.free() && len(h.agent.Repositories) == 0 }

func (s *Service) loadHolder(ctx context.Context, workspace string, key table.Key) (nameHolder, error) {
	name, item, err := table.Load[named](ctx, s.table, key)
	if err != nil || !item.Exists() {
		return nameHolder{item: item}, err
	}
	agent, profile, err := s.loadAgent(ctx, ref{workspace, name.AgentID})
	if errors.Is(err, errNoAgent) {
		return nameHolder{item: item}, nil
	}
	return nameHolder{item: item, agent: agent, profile: profile}, err
}

// claimAgent gives an agent to a repository that has none, and stores that in
// repositoryItem. It takes one that has the repository's history before it makes a new one.
func (s *Service) claimAgent(ctx context.Context, by access.Principal, c vocab.Checkout, repositoryItem table.Item) (agent Agent, created bool, err error) {
	holder, name, err := s.chooseAgent(ctx, by.Workspace, c)
	if err != nil {
		return Agent{}, false, err
	}
	agent = holder.agent
	if holder.free() {
		agent = s.newAgent(by.Workspace, name)
	}
	agent.Repositories = append(agent.Repositories, c.Repository)
	ops := []table.Op{table.Put(holder.profile.With(agent))}
	if holder.free() {
		ops = agent.create(holder.item, summary{}, s.now())
	}
	return agent, holder.free(), s.table.Write(ctx, append(ops, table.Put(repositoryItem.With(named{agent.ID})))...)
}

// chooseAgent returns an agent for a repository to take, or else a free name.
func (s *Service) chooseAgent(ctx context.Context, workspace string, c vocab.Checkout) (holder nameHolder, name string, err error) {
	// The working copy had sessions before it had a remote.
	holder, err = s.loadHolder(ctx, workspace, repositoryKey(workspace, c.Clone))
	if err != nil || slices.Equal(holder.agent.Repositories, []string{c.Clone}) {
		return holder, "", err
	}
	// Sessions outside a repository, and those of format 1, go by their folder's name.
	for _, name := range []string{path.Base(c.Repository), path.Base(c.Clone)} {
		holder, err = s.loadHolder(ctx, workspace, nameKey(workspace, name))
		if err != nil || holder.unclaimed() {
			return holder, "", err
		}
	}
	// The shortest end of its address: shop, then acme/shop, then github.com/acme/shop.
	parts := strings.Split(c.Repository, "/")
	for i := range slices.Backward(parts) {
		name = strings.Join(parts[i:], "/")
		holder, err = s.loadHolder(ctx, workspace, nameKey(workspace, name))
		if err != nil || holder.free() || holder.unclaimed() {
			return holder, name, err
		}
	}
	return holder, "", fault.Conflict("The agent '%s' belongs to another repository; name this one's with `agent: NAME` in .perch/settings.yml", name)
}
