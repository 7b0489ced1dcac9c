package fleet

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/store/table"
)

// runCredential is the key or token that began a run. Each credential has a list
// of its runs, by which one query places a call that names none. The list is
// written with the run, and only when the run begins, ends or is stopped.
type runCredential struct {
	// ID is empty for a run that a person's sign-in began, and for one of format 1 that has not reported since.
	ID string `json:"id"`
	// Tracked is set if a hook, a wrapper, a header or a session gives the run of its calls.
	Tracked bool `json:"tracked,omitempty"`
	// Label is kept only while the run is not tracked, as only then can its stop hold up the key.
	Label string `json:"label,omitempty"`
	// Fallback is set if the run began with a call that belonged to no other.
	Fallback bool `json:"fallback,omitempty"`
	// Listed is the part of the credential's list that has the run, if one does.
	Listed listPart `json:"in,omitempty"`
}

// listPart begins the sort key of a run in its credential's list.
type listPart string

// The parts, in the order that they are read.
const (
	partHolding  listPart = "1" // its stop holds up the credential's unnamed calls
	partFallback listPart = "2"
	partLive     listPart = "3"
)

// credentialChars of a hash tell a workspace's credentials apart, and keep a run small.
const credentialChars = 12

// credentialOf is empty for a person's own sign-in, and for Perch itself.
func credentialOf(by access.Principal) string {
	if by.Via.KeyID == "" {
		return ""
	}
	return table.Hash(by.Via.KeyID)[:credentialChars]
}

// noteCredential keeps what a report shows of how the run's calls reach Perch.
func (e *edit) noteCredential(by access.Principal, r *Report) {
	known := &e.run.Internal.Credential
	begins := !e.was.item.Exists()
	switch {
	case r.author != "" && !begins:
		return
	case known.ID == "":
		*known = runCredential{ID: credentialOf(by), Label: callerName(by), Fallback: begins && r.route.fallback}
	case e.run.Stop.InForce():
		return // a stopped run cannot free its key by claiming a hook
	}
	if r.route.tracked || (r.Enforced && !r.route.gateway) {
		known.Tracked, known.Label, known.Fallback = true, "", false
	}
}

// listPart is where the run belongs in its credential's list, or "".
func (r Run) listPart(now time.Time) listPart {
	known, outstanding := r.Internal.Credential, r.StopOutstanding(now)
	switch {
	case known.ID == "":
		return ""
	case outstanding && !known.Tracked:
		return partHolding
	case outstanding:
		return partLive
	case !r.Live() || r.Stop.InForce():
		return ""
	case known.Fallback:
		return partFallback
	}
	return partLive
}

func (r Run) heldKey(now time.Time) string {
	if r.listPart(now) != partHolding {
		return ""
	}
	return r.Internal.Credential.Label
}

// runPointer is a run's item in its credential's list.
type runPointer struct {
	AgentID string `json:"agent_id"`
	RunID   string `json:"run_id"`
}

func (r Run) listedKey(agent ref) table.Key {
	known := r.Internal.Credential
	return table.Key{PK: credentialPK(agent.workspace, known.ID), SK: string(known.Listed) + "#" + agent.id + "#" + table.Hash(r.ID)}
}

// unlist returns the write, if any, that takes the run out of its credential's list.
func (r Run) unlist(agent ref) []table.Op {
	if r.Internal.Credential.Listed == "" {
		return nil
	}
	return []table.Op{table.Remove(r.listedKey(agent))}
}

// relist moves the run to where it now belongs in its credential's list.
func (e *edit) relist() {
	run, agent := &e.run, e.agent.ref()
	part := run.listPart(e.now)
	if part == run.Internal.Credential.Listed {
		return
	}
	e.ops = append(e.ops, run.unlist(agent)...)
	run.Internal.Credential.Listed = part
	if part != "" {
		item := table.Item{Key: run.listedKey(agent)}
		e.ops = append(e.ops, table.Overwrite(item.With(runPointer{AgentID: agent.id, RunID: run.ID})))
	}
}

// credentialRuns is as much of a credential's list as an unnamed call needs.
type credentialRuns struct {
	// live has up to two runs. It counts one whose stop is outstanding, and no other fallback run.
	live              []located
	holding, fallback located
}

// runsOfCredential takes two table calls, or one if the list is empty, however long it is.
func (s *Service) runsOfCredential(ctx context.Context, by access.Principal) (credentialRuns, error) {
	const enough = 3 // a fallback run and two others
	var runs credentialRuns
	if credentialOf(by) == "" || by.Via.Kind == access.ViaSignIn { // a call from the dashboard is no agent's
		return runs, nil
	}
	items := table.All(ctx, s.table, table.Query{PK: credentialPK(by.Workspace, credentialOf(by)), Limit: enough})
	load := func(items []table.Item) ([]located, error) { return s.loadListed(ctx, by.Workspace, items) }
	for found, err := range inBatches(items, enough, load) {
		if err != nil {
			return credentialRuns{}, err
		}
		if !found.run.takesReportsFrom(by) {
			continue // the key has had another owner since
		}
		// The run itself decides, as time or a newer write may have moved it.
		switch found.run.listPart(s.now()) {
		case partHolding:
			runs.holding, runs.live = found, append(runs.live, found)
		case partLive:
			runs.live = append(runs.live, found)
		case partFallback:
			runs.fallback = found
		}
		if len(runs.live) == 2 {
			break
		}
	}
	return runs, nil
}

// loadListed reads runs with their agents, and leaves out those of an agent that is being deleted.
func (s *Service) loadListed(ctx context.Context, workspace string, items []table.Item) ([]located, error) {
	listed, err := table.DecodeAll[runPointer](items)
	if err != nil {
		return nil, err
	}
	var keys []table.Key
	recent := make([]*recentRun, len(listed))
	for i, run := range listed {
		agent := ref{workspace, run.AgentID}
		recent[i], _ = s.recent.Get(agent.runKey(run.RunID))
		keys = append(keys, agent.key(profileSK), agent.runKey(run.RunID))
	}
	read, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	var all []located
	for i := range listed {
		profile, run := read[2*i], read[2*i+1]
		if !profile.Exists() || !run.Exists() {
			continue
		}
		found := located{profileVersion: profile.Version, recent: recent[i]}
		found.agent, err = recent[i].decodeProfile(profile)
		if err != nil {
			return nil, err
		}
		found.run, err = recent[i].decodeRun(run)
		if err != nil {
			return nil, err
		}
		all = append(all, found)
	}
	return all, nil
}
