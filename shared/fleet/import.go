package fleet

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/fleet/errorgroup"
	"perch/shared/fleet/rollup"
	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

// ImportedRunID is the one ended run that holds all of an imported history.
const ImportedRunID = "imported"

// ImportedAgent is an agent as another system left it.
type ImportedAgent struct {
	// Agent needs its ID, Name and RegisteredAt.
	Agent
	State     State  `json:"state"`
	Message   string `json:"message,omitempty"`
	LastError string `json:"last_error,omitempty"`
	// LastSeen is zero if the agent never reported.
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// ImportAgent stores an agent under its own id, and reports false if it was
// there already. Its run keeps its state, but has ended: it never goes silent,
// and no change of it reaches an Observer.
func (s *Service) ImportAgent(ctx context.Context, by access.Principal, in ImportedAgent) (added bool, err error) {
	at, err := agentRef(by.Workspace, in.ID)
	if err != nil {
		return false, fault.Invalid("id", "id must be a UUID")
	}
	agent := Agent{Workspace: by.Workspace, ID: at.id, Name: strings.TrimSpace(in.Name), RegisteredAt: in.RegisteredAt.UTC()}
	err = fault.First(checkProfile(agent.Name, in.Description, in.Metadata), fault.OneOf("state", in.State, States),
		checkTime("registered_at", in.RegisteredAt), checkTime("last_update_at", in.LastSeen))
	if err != nil {
		return false, err
	}
	agent.Description, agent.Metadata = redact.Text(in.Description), cleanMetadata(in.Metadata)
	run := Run{
		ID: ImportedRunID, State: in.State, Message: Preview{Text: text.Bytes(redact.Text(in.Message), previewBytes)}, Imported: true,
		StartedAt: agent.RegisteredAt, LastSeen: in.LastSeen.UTC(), EndedAt: later(agent.RegisteredAt, in.LastSeen.UTC()),
	}
	run.Internal.Told = run.Health(s.now())
	run.Internal.Class = run.class(s.now())
	sum := summary{Health: run.Internal.Told, LastSeen: run.LastSeen, LastRun: run.ID, LatestRun: run.ID}
	if in.LastError != "" {
		sum.LastError = Preview{Text: text.Bytes(redact.Text(in.LastError), previewBytes), At: run.EndedAt}
	}

	err = table.Retry(ctx, func() error {
		items, err := s.table.Get(ctx, at.key(profileSK), nameKey(by.Workspace, agent.Name), s.taskItem(by.Workspace, at.id, purgeTask).Key)
		if err != nil {
			return err
		}
		switch added = !items[0].Exists(); {
		case !added:
			return nil
		case items[1].Exists():
			return fault.Conflict("Another agent is already named '%s'", agent.Name)
		case items[2].Exists():
			return fault.Unavailable("Agent '%s' is still being deleted; try again shortly", agent.Name)
		}
		return s.table.Write(ctx, append(agent.create(items[1], sum, s.now()), by.Audit(s.now(), "imported agent", agent.Name),
			table.Overwrite(table.Item{Key: at.runKey(run.ID)}.With(run)),
			table.Overwrite(table.Item{Key: run.entryKey(at)}.With(entry{RunID: run.ID})),
			table.Overwrite(table.Item{Key: run.markerKey(at)}.With(marker{RunID: run.ID})),
			Change{Kind: ChangeFiled, RunID: run.ID}.put(agent, ordinal(0), s.now()))...)
	})
	if err != nil {
		return false, fmt.Errorf("import agent: %w", err)
	}
	return added, nil
}

// ImportedEvent is an event from another system.
type ImportedEvent struct {
	// Event needs its Kind, At and the fields of its kind. Its ID is the id that
	// it had there. Severities and statuses that Perch does not have are kept.
	Event
	// Order sorts events of the same time.
	Order int64 `json:"order"`
}

// Validate says why an event cannot be imported, if it cannot.
func (e ImportedEvent) Validate() error {
	return fault.First(fault.OneOf("kind", e.Kind, vocab.EventKinds), checkTime("created_at", later(e.At, time.Unix(0, 0))), e.validate(),
		fault.MaxChars("state", string(e.State), MaxName), fault.MaxChars("severity", string(e.Severity), MaxName),
		fault.MaxChars("status", string(e.Call.Status), MaxName))
}

// ImportEvents adds history to an imported agent, with its error groups and
// rollups. It returns how many of the events were new, and how many it left out
// for being past the retention. It refuses all of them if one is not valid.
func (s *Service) ImportEvents(ctx context.Context, by access.Principal, agentID string, in []ImportedEvent) (added, expired int, err error) {
	agent, err := s.Profile(ctx, by.Workspace, agentID)
	if err != nil {
		return 0, 0, err
	}
	events, seen := make([]Event, 0, len(in)), map[string]bool{}
	for _, imported := range in {
		if err := imported.Validate(); err != nil {
			return 0, 0, err
		}
		if imported.At.Before(s.cutoff()) {
			expired++
			continue
		}
		e := imported.Event
		e.ID, e.At = uuid7(e.At, uint64(imported.Order), crc32.ChecksumIEEE([]byte(e.ID))), e.At.UTC()
		e.AgentID, e.AgentName, e.RunID = agent.ID, agent.Name, ImportedRunID
		e.Message, e.StackTrace, e.Call, e.Metadata = redact.Text(e.Message), redact.Text(e.StackTrace), e.Call.redacted(), cleanMetadata(e.Metadata)
		e.Fingerprint, e.Announced = "", false
		if e.Kind == KindError {
			e.Fingerprint = errorgroup.Fingerprint(e.Message)
		}
		if !seen[e.ID] {
			events, seen[e.ID] = append(events, e), true
		}
	}
	for len(events) > 0 {
		var taken, stored int
		err := table.Retry(ctx, func() (err error) {
			taken, stored, err = s.importSome(ctx, agent, events[:min(len(events), table.MaxOps)])
			return err
		})
		if err != nil {
			return added, expired, fmt.Errorf("import events: %w", err)
		}
		events, added = events[taken:], added+stored
	}
	return added, expired, nil
}

// importSome stores as many of the first events as fit in one write.
func (s *Service) importSome(ctx context.Context, agent Agent, events []Event) (taken, stored int, err error) {
	keys := make([]table.Key, len(events))
	for i, e := range events {
		keys[i] = agent.ref().eventKey(e.Kind, e.ID)
	}
	present, err := s.table.Get(ctx, keys...)
	if err != nil {
		return 0, 0, err
	}
	ops := []table.Op{table.Present(agent.ref().key(profileSK))}
	var fresh []Event
	var sums unrolled
	groups, bytes := 0, 0
	for ; taken < len(events) && len(ops)+groups+sums.batch.MaxOps()+rollup.OpsPerEvent+1+errorgroup.OpsPerError <= table.MaxOps && bytes < table.MaxWriteBytes/4; taken++ {
		e := events[taken]
		if present[taken].Exists() {
			continue
		}
		// Its place in the timeline sorts before any event that a report adds.
		item := e.item(agent.Workspace, "#"+e.ID, e.At)
		ops, fresh, bytes = append(ops, table.Put(item)), append(fresh, e), bytes+item.Size()
		sums.add(e)
		if e.Kind == KindError {
			groups += errorgroup.OpsPerError
		}
	}
	if len(fresh) == 0 {
		return taken, 0, nil
	}
	grouped, err := s.regroup(ctx, agent.Workspace, fresh)
	if err != nil {
		return 0, 0, err
	}
	rolled, err := sums.batch.Ops(ctx, s.table, agent.Workspace, agent.ID)
	if err != nil {
		return 0, 0, err
	}
	return taken, len(fresh), s.table.Write(ctx, append(append(ops, grouped...), rolled...)...)
}
