package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// located is what a report needs to have read.
type located struct {
	agent Agent
	run   storedRun
	// profileVersion is that of the agent's item, if it is known.
	profileVersion string
	// recent is what this instance knew of the run before it was read, or nil.
	recent *recentRun
	// mayStage is set if the write need not be a transaction.
	mayStage bool
	// named is set if the report or its session said which run is meant.
	named bool
	// tracked is set if the sender's session has the run.
	tracked bool
	// marks has the item of each idempotency key that was asked for.
	marks map[string]table.Item
	// guards join the write, so that it fails if the choice of run no longer holds.
	guards []table.Op
	// holder is the item of the run's holder, if that was read. joined is set if it led to another agent.
	holder table.Item
	joined bool
}

// errUnregistered means that a report names an agent by a name that is new.
var errUnregistered = errors.New("no agent has this name")

// locateAsNamed finds the agent that a report names, and the report's run.
func (s *Service) locateAsNamed(ctx context.Context, by access.Principal, r *Report, idempotencyKeys []string) (located, error) {
	workspace := by.Workspace
	t := r.Target
	sessionRead := t.AgentID == "" || t.RunID == ""
	if sessionRead {
		known, err := s.loadSession(ctx, workspace, t.Session)
		if err != nil {
			return located{}, err
		}
		t = known.complete(t)
	}
	agent, err := s.resolve(ctx, workspace, t)
	if err != nil {
		return located{}, err
	}
	keys := []table.Key{agent.key(profileSK), agent.runKey(t.RunID)}
	if t.Session != "" && !sessionRead {
		keys = append(keys, sessionKey(workspace, t.Session))
	}
	firstMark := len(keys)
	for _, key := range idempotencyKeys {
		keys = append(keys, agent.markKey(key))
	}
	recent, _ := s.recent.Get(keys[1])
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return located{}, err
	}
	profile := items[0]
	if !profile.Exists() {
		if t.AgentID == "" && s.ids.Remove(nameKey(workspace, t.AgentName)) {
			if holder, err := s.resolve(ctx, workspace, t); err != nil {
				return located{}, err
			} else if holder == agent { // a backup caught the name without its agent
				return located{}, errUnregistered
			}
			return located{}, table.ErrConflict // the name has passed to a new agent
		}
		return located{}, errNoAgent
	}

	found := located{profileVersion: profile.Version, recent: recent, named: t.RunID != "", tracked: t.route.tracked, marks: map[string]table.Item{}}
	found.agent, err = recent.decodeProfile(profile)
	if err != nil {
		return located{}, err
	}
	for i, key := range idempotencyKeys {
		found.marks[key] = items[firstMark+i]
	}
	if !found.named {
		return s.chooseRun(ctx, by, r, found, profile)
	}
	found.run, err = recent.decodeRun(items[1])
	if err != nil {
		return located{}, err
	}
	found.run.ID = t.RunID
	if !found.run.item.Exists() {
		found.guards = append(found.guards, table.Present(profile.Key))
	}
	if t.Session != "" && !sessionRead {
		if err := s.followRun(ctx, items[2], &found); err != nil {
			return located{}, err
		}
	}
	return found, nil
}

// agentRef checks an id before it enters a key.
func agentRef(workspace, id string) (ref, error) {
	if len(id) != 36 || uuid.Validate(id) != nil {
		return ref{}, errNoAgent
	}
	return ref{workspace, strings.ToLower(id)}, nil
}

// named is the record that gives a name its agent.
type named struct {
	AgentID string `json:"agent_id"`
}

func (s *Service) resolve(ctx context.Context, workspace string, t Target) (ref, error) {
	if t.AgentID != "" {
		return agentRef(workspace, t.AgentID)
	}
	if t.AgentName == "" {
		return ref{}, fault.Invalid("agent_id", "agent_id is required")
	}
	key := nameKey(workspace, t.AgentName)
	if id, ok := s.ids.Get(key); ok {
		return ref{workspace, id}, nil
	}
	name, item, err := table.Load[named](ctx, s.table, key)
	if err != nil {
		return ref{}, err
	}
	if !item.Exists() {
		return ref{}, errUnregistered
	}
	s.ids.Add(key, name.AgentID)
	return ref{workspace, name.AgentID}, nil
}

// chooseRun picks the run of a report that names none, among its sender's runs.
func (s *Service) chooseRun(ctx context.Context, by access.Principal, r *Report, found located, profile table.Item) (located, error) {
	state, err := s.readAgent(ctx, found.agent.ref())
	if err != nil {
		return located{}, err
	}
	now := s.now()
	if r.author != "" {
		// A status set by hand is for the run that the agent shows.
		state.runs = slices.DeleteFunc(state.runs, func(run storedRun) bool { return !run.takesStatusFrom(by) })
		if lead, ok := state.find(state.view(now).Lead.ID); ok && (r.State != Starting || lead.takes(r, now)) && !lead.Imported {
			found.run = lead
			return found, nil
		}
	}
	own, err := s.runsOfOwner(ctx, state, by.Owner.ID)
	if err != nil {
		return located{}, err
	}
	if i := slices.IndexFunc(own, func(run storedRun) bool { return run.takes(r, now) }); i >= 0 {
		found.run = own[i]
		return found, nil
	}
	if len(own) > 0 && r.Kind != KindStatus && r.Kind != KindError && own[0].stillTakesCalls(now) {
		found.run = own[0]
		return found, nil
	}
	// Rewriting the profile lets only one of several first reports begin a run;
	// the others then find it.
	found.run.ID = NewRunID()
	found.run.item.Key = found.agent.ref().runKey(found.run.ID)
	found.guards = []table.Op{table.Put(profile)}
	return found, nil
}

// takes reports whether a report that names no run can belong to this one.
func (r Run) takes(report *Report, now time.Time) bool {
	if !r.Live() { // a run that Perch ended must not slip into a new one
		return r.StopOutstanding(now) && report.State != Starting
	}
	troubled := r.Health(now) == Silent || r.failing()
	return report.State != Starting || !troubled
}

// runsOfOwner returns an owner's most recently active runs of an agent. It
// looks past what was read of the agent only if others' runs may hide them.
func (s *Service) runsOfOwner(ctx context.Context, state *agentState, ownerID string) ([]storedRun, error) {
	own := slices.DeleteFunc(slices.Clone(state.runs), func(run storedRun) bool { return run.Owner.ID != ownerID })
	if !state.more || len(own) == len(state.runs) {
		return own, nil
	}
	agent := state.agent.ref()
	var keys []table.Key
	for it, err := range table.All(ctx, s.table, table.Query{PK: agent.key("").PK, Prefix: openPrefix + classLive, Reverse: true}) {
		if err != nil {
			return nil, err
		}
		m, err := table.Decode[marker](it)
		if err != nil {
			return nil, err
		}
		if _, read := state.find(m.RunID); m.OwnerID == ownerID && !read && len(keys) < runsPerClass {
			keys = append(keys, agent.runKey(m.RunID))
		}
	}
	hidden, err := s.getRuns(ctx, keys)
	return byRecency(append(own, hidden...)), err
}

// stillTakesCalls reports whether a tool call that names no run belongs to
// this ended one. Refused calls keep a stopped run's time from running out.
func (r Run) stillTakesCalls(now time.Time) bool {
	return !r.Imported && !r.Abandoned && now.Before(r.lastCallAt())
}

// lastCallAt is when an ended run takes no more calls that name no run.
func (r Run) lastCallAt() time.Time { return later(r.EndedAt, r.LastSeen).Add(joinFor) }

// NewRunID returns an id that no run has.
func NewRunID() string { return uuid.NewString() }
