package rest

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/fleet"
)

type importRoutes struct {
	fleet  *fleet.Service
	alerts *alert.Service
	access *access.Service
}

// ImportRoutes take records that were made elsewhere, with their own ids and
// times, for perch import. Each can be repeated.
func ImportRoutes(agents *fleet.Service, alerts *alert.Service, keys *access.Service) []Route {
	i := importRoutes{fleet: agents, alerts: alerts, access: keys}
	return []Route{
		route(Spec{Pattern: "POST /import/agents", Need: access.Manage, Summary: "Import an agent"}, i.agent),
		route(Spec{Pattern: "POST /import/agents/{id}/events", Need: access.Manage, Summary: "Import history of an imported agent"}, i.events),
		route(Spec{Pattern: "POST /import/rules", Need: access.Manage, Summary: "Import an alert rule"}, i.rule),
		route(Spec{Pattern: "POST /import/keys", Need: access.Manage, Summary: "Import the hash of a key, as an agent key"}, i.key),
	}
}

// Added counts the records that were not there already.
type Added struct {
	Added   int `json:"added"`
	Expired int `json:"expired,omitempty" doc:"Events left out for being older than PERCH_RETENTION_DAYS"`
}

func addedOne(added bool, err error) (*reply[Added], error) {
	if added {
		return answer(Added{Added: 1}, err)
	}
	return answer(Added{}, err)
}

func (i importRoutes) agent(ctx context.Context, c access.Principal, in *request[fleet.ImportedAgent]) (*reply[Added], error) {
	return addedOne(i.fleet.ImportAgent(ctx, c, in.Body))
}

// ImportedHistory is some of an agent's events.
type ImportedHistory struct {
	Events []fleet.ImportedEvent `json:"events"`
}

func (i importRoutes) events(ctx context.Context, c access.Principal, in *struct {
	ByID
	Body ImportedHistory
}) (*reply[Added], error) {
	added, expired, err := i.fleet.ImportEvents(ctx, c, in.ID, in.Body.Events)
	return answer(Added{added, expired}, err)
}

// ImportedRule is a rule with the id and time that it had elsewhere.
type ImportedRule struct {
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"created_at"`
	alert.Fields
}

func (i importRoutes) rule(ctx context.Context, c access.Principal, in *request[ImportedRule]) (*reply[Added], error) {
	f := in.Body.Fields
	// MCPolly stores any number here, and reads those below 1 as "no window".
	// A silence rule needs one, and gets the default.
	if f.SilenceMinutes != nil && *f.SilenceMinutes < 1 {
		f.SilenceMinutes = new(0)
		if f.Condition != nil && alert.Condition(*f.Condition).Silence() {
			f.SilenceMinutes = nil
		}
	}
	return addedOne(i.alerts.ImportRule(ctx, c, in.Body.ID, in.Body.CreatedAt, f))
}

// ImportedKey is a key of which only the hash is known.
type ImportedKey struct {
	ID         string    `json:"id"`
	Label      string    `json:"label"`
	Hash       string    `json:"key_hash" doc:"SHA-256, in lower-case hex"`
	Suffix     string    `json:"key_prefix"`
	CreatedAt  time.Time `json:"created_at"`
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
	Revoked    bool      `json:"revoked"`
}

func (i importRoutes) key(ctx context.Context, c access.Principal, in *request[ImportedKey]) (*reply[Added], error) {
	k := in.Body
	added, err := i.access.ImportKey(ctx, c, access.Key{
		KeyID: k.ID, Label: k.Label, Hash: k.Hash, Suffix: k.Suffix, CreatedAt: k.CreatedAt, LastUsedAt: k.LastUsedAt, Revoked: k.Revoked,
	})
	return addedOne(added, err)
}
