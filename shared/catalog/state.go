package catalog

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/search/index"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

const (
	queue = "catalog"
	// Cooldown is how soon after one sync a caller who is not an operator may start the next.
	Cooldown = time.Minute
	// retryFailed is when a sync in which a source failed is tried again.
	retryFailed = time.Hour
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("catalog", kind.List{
	{Name: "catalog policy", PK: "{ws}#CATALOG", SK: "POLICY"},
	{Name: grantKind, PK: "{ws}#CATALOG", SK: grantPrefix + "{server}", Secret: true, NameSecrets: nameGrantSecrets},
	{Name: "catalog sync", PK: stateKey.PK, SK: stateKey.SK, Backup: kind.HostOnly, Queue: queue},
	{Name: "catalog source", Blob: partPrefix, Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "catalog manifest", Blob: index.Manifests + "catalog.json", Backup: kind.HostOnly},
})

var stateKey = table.Key{PK: "CATALOG", SK: "SYNC"}

// state is all that a sync keeps between steps. While Running, only the holder
// of the lease writes it. It does not exist until the catalog is first used.
type state struct {
	Running bool      `json:"running,omitempty"`
	Lease   time.Time `json:"lease,omitzero"`
	// Setup stands for the settings that the last sync began with.
	Setup   string                  `json:"setup,omitempty"`
	Sources map[string]*sourceState `json:"sources,omitempty"`
	// Dirty means that the index may be behind the listings.
	Dirty bool `json:"dirty,omitempty"`
	// Version is the highest given to the index.
	Version    int64     `json:"version,omitempty"`
	Counts     Counts    `json:"counts,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	NextAt     time.Time `json:"next_at,omitzero"`
	// Error is a failure of Perch's own, which the next turn of the job tries to get past.
	Error string `json:"error,omitempty"`
}

// sourceState is the last good copy of a source, and the pass that will follow it.
type sourceState struct {
	Address string `json:"address,omitempty"`
	// Parts are the keys of blobs whose changes, applied in order, give the listing.
	Parts []string `json:"parts,omitempty"`
	// Since is the time up to which the listing has every change.
	Since     time.Time `json:"since,omitzero"`
	WholeAt   time.Time `json:"whole_at,omitzero"`
	SyncedAt  time.Time `json:"synced_at,omitzero"`
	Entries   int       `json:"entries,omitempty"`
	Malformed int       `json:"malformed,omitempty"`
	Error     string    `json:"error,omitempty"`
	Pass      *pass     `json:"pass,omitempty"`
}

// Counts account for every entry of every source.
type Counts struct {
	Servers int `json:"servers" doc:"Entries that can be found."`
	Merged  int `json:"merged" doc:"Entries that joined another for the same server."`
	Dropped int `json:"dropped" doc:"Entries with no way to connect and no usable description."`
}

// The states of the catalog.
const (
	Unused  = "unused"
	Queued  = "queued"
	Syncing = "syncing"
	// Waiting means that a source has asked for a pause, and the others are done.
	Waiting = "waiting"
	Idle    = "idle"
)

// Status is the state of the catalog and its sync.
type Status struct {
	State string `json:"state" enum:"unused,queued,syncing,waiting,idle"`
	// Summary says the rest in a sentence or two.
	Summary string `json:"summary"`
	Counts
	PendingChunks int            `json:"pending_chunks" doc:"Texts that are found by keyword only, until they have vectors."`
	SyncedAt      time.Time      `json:"synced_at,omitzero"`
	NextSyncAt    time.Time      `json:"next_sync_at,omitzero"`
	Error         string         `json:"error,omitempty"`
	Sources       []SourceStatus `json:"sources"`
}

// SourceStatus is the state of one source.
type SourceStatus struct {
	Name      string    `json:"name"`
	Entries   int       `json:"entries" doc:"In the last good copy."`
	Malformed int       `json:"malformed" doc:"Rows skipped since the whole list was last read."`
	Fetched   int       `json:"fetched,omitempty" doc:"Rows read by the sync under way."`
	SyncedAt  time.Time `json:"synced_at,omitzero"`
	RetryAt   time.Time `json:"retry_at,omitzero" doc:"The source asked not to be called before this."`
	Error     string    `json:"error,omitempty"`
}

// Unfinished reports whether a sync is queued, under way or waiting.
func (s *Service) Unfinished(ctx context.Context) (bool, error) {
	st, _, err := table.Load[state](ctx, s.config.Table, stateKey)
	if err != nil {
		return false, fmt.Errorf("read the catalog's state: %w", err)
	}
	return st.Running, nil
}

// Status reports on the catalog, and starts nothing.
func (s *Service) Status(ctx context.Context) (Status, error) {
	st, item, err := table.Load[state](ctx, s.config.Table, stateKey)
	if err != nil {
		return Status{}, fmt.Errorf("read the catalog's state: %w", err)
	}
	status := s.status(st, item.Exists())
	status.PendingChunks, err = s.Pending(ctx)
	return status, err
}

func (s *Service) status(st state, used bool) Status {
	status := Status{State: Idle, Counts: st.Counts, SyncedAt: st.FinishedAt, Error: st.Error, Sources: []SourceStatus{}}
	switch now := s.now(); {
	case !used:
		status.State = Unused
	case !st.Running:
		status.NextSyncAt = st.NextAt
	case st.Lease.After(now):
		status.State = Syncing
	case st.NextAt.After(now):
		status.State = Waiting
	default:
		status.State = Queued
	}
	for _, source := range s.config.Sources {
		row := SourceStatus{Name: source.Name()}
		if held := st.Sources[row.Name]; held != nil {
			row.Entries, row.Malformed, row.SyncedAt, row.Error = held.Entries, held.Malformed, held.SyncedAt, held.Error
			if held.Pass != nil {
				row.Fetched, row.RetryAt = held.Pass.Rows, held.Pass.RetryAt
			}
		}
		status.Sources = append(status.Sources, row)
	}
	status.Summary = join(status.progress(), status.trouble())
	return status
}

// Fetched is the number of rows that the sync under way has read.
func (s Status) Fetched() (rows int) {
	for _, source := range s.Sources {
		rows += source.Fetched
	}
	return rows
}

func (s Status) progress() string {
	switch s.State {
	case Unused:
		return "The catalog has not been used yet. The first search starts a sync."
	case Queued:
		return "A sync of the catalog is queued; try again shortly."
	case Syncing:
		return fmt.Sprintf("A sync of the catalog is under way, and has read %d rows; try again shortly.", s.Fetched())
	}
	return fmt.Sprintf("The catalog has %d servers (%d more entries were merged, and %d dropped).", s.Servers, s.Merged, s.Dropped)
}

// trouble says what keeps the catalog from being current, if anything does.
func (s Status) trouble() string {
	notes := []string{s.Error}
	for _, source := range s.Sources {
		if !source.RetryAt.IsZero() {
			notes = append(notes, fmt.Sprintf("Source %s asked Perch to wait until %s.", source.Name, source.RetryAt.Format(time.RFC3339)))
		} else if source.Error != "" {
			notes = append(notes, fmt.Sprintf("Source %s failed: %s.", source.Name, source.Error))
		}
	}
	return join(notes...)
}

func join(sentences ...string) string {
	return strings.Join(strings.Fields(strings.Join(sentences, " ")), " ")
}

// Sync queues a sync, unless one is under way. Within Cooldown of the last one
// it refuses all but an operator, and still returns the status.
func (s *Service) Sync(ctx context.Context, by access.Principal) (Status, error) {
	var refusal error
	_, err := s.wakeIf(ctx, func(st state) bool {
		now := s.now()
		if st.Running { // one that was interrupted need not wait for the job's next turn
			return !st.Lease.After(now) && (st.Error != "" || now.Sub(st.NextAt) > Cooldown)
		}
		if wait := st.FinishedAt.Add(Cooldown).Sub(now); wait > 0 && !by.Can(access.Operate) {
			refusal = fault.TooMany("The catalog has just been synced. Another sync can start in %.0f s.", math.Ceil(wait.Seconds()))
		}
		return refusal == nil
	}, by.Audit(s.now(), "started a sync of", "the catalog"))
	if err != nil {
		return Status{}, err
	}
	status, err := s.Status(ctx)
	return status, fault.First(err, refusal)
}

// use notes that the catalog is wanted. It queues a sync on the first use, or
// if the index has lost something, and returns what the user should know.
func (s *Service) use(ctx context.Context, partial bool) (notice string, err error) {
	st, err := s.wakeIf(ctx, func(st state) bool { return !st.Running && (partial || st.FinishedAt.IsZero()) })
	status := s.status(st, true)
	if st.Running && (partial || st.Counts.Servers == 0) {
		return status.Summary, err
	}
	return status.trouble(), err
}

// wakeIf starts the job on a sync: the one that is queued, or a new one.
func (s *Service) wakeIf(ctx context.Context, wanted func(state) bool, more ...table.Op) (st state, err error) {
	err = table.Retry(ctx, func() (err error) {
		var item table.Item
		if st, item, err = table.Load[state](ctx, s.config.Table, stateKey); err != nil || !wanted(st) {
			return err
		}
		if !st.Running {
			s.begin(&st)
		}
		st.NextAt, st.Error = s.now(), ""
		item.Due = table.Due{Queue: queue, At: st.NextAt, Wake: true}
		return s.config.Table.Write(ctx, append(more, table.Put(item.With(st)))...)
	})
	if err != nil {
		return state{}, fmt.Errorf("queue a sync: %w", err)
	}
	return st, nil
}

// begin gives each source a new pass.
func (s *Service) begin(st *state) {
	now, before := s.now(), st.Sources
	st.Dirty = st.Dirty || st.Setup != s.setup()
	st.Running, st.Setup, st.Sources = true, s.setup(), map[string]*sourceState{}
	for _, source := range s.config.Sources {
		held := before[source.Name()]
		if held == nil {
			held = &sourceState{}
		}
		held.Pass = held.nextPass(source, now)
		st.Sources[source.Name()] = held
	}
}

func (s *Service) setup() string {
	parts := []string{docLayout, strconv.Itoa(s.config.MinDescription)}
	for _, source := range s.config.Sources {
		parts = append(parts, source.Name(), source.Address())
	}
	return table.Hash(parts...)
}
