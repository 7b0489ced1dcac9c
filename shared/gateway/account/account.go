// Package account keeps the accounts with which the gateway signs in to upstream
// servers: their sealed tokens, the lease under which those are refreshed, and
// the flow by which a person connects one.
//
// Package oauthclient speaks the protocol. Package gateway decides whose account
// a call uses, and when an account has outlived its server or its holder.
package account

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"perch/shared/base/egress"
	"perch/shared/gateway/oauthclient"
	"perch/shared/store/kind"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// Kind says whose account a server's calls use.
type Kind string

// The kinds of account.
const (
	Personal          Kind = "personal"           // each person connects their own
	Shared            Kind = "shared"             // an admin connects one for everyone
	ClientCredentials Kind = "client_credentials" // the client that an admin gave signs in as itself
)

// Kinds has the default first.
var Kinds = []Kind{Personal, Shared, ClientCredentials}

// SharedHolder holds an account that is no one person's. Any other holder is a person's id.
const SharedHolder = "shared"

// Queue holds the servers whose accounts are to be looked over.
const Queue = "account"

// RecordKinds is what this package stores. None of it is in a backup.
var RecordKinds = kind.Declare("account", kind.List{
	{Name: "upstream account", PK: "{ws}#ACCOUNTS", SK: "{server}#{holder}", Backup: kind.HostOnly, Secret: true, NameSecrets: nameTokens},
	{Name: "upstream registration", PK: "{ws}#ACCOUNTS#servers", SK: "{server}", Backup: kind.HostOnly, Secret: true, NameSecrets: nameRegistration, Queue: Queue},
	{Name: "connection attempt", PK: "CONNECT#{principal}", SK: "{server}#{state}", Backup: kind.HostOnly, Retention: kind.Temporary, Secret: true, NameSecrets: nameAttempt},
})

// Config is what a Service is made of.
type Config struct {
	Table table.Table
	Vault *vault.Vault
	Guard *egress.Guard
	// PublicURL is where authorization servers send people back, and read Perch's metadata.
	PublicURL string
	Now       func() time.Time
	Log       *slog.Logger
}

// Service keeps the accounts of every workspace.
type Service struct {
	Config
	protocol *oauthclient.Protocol
}

// New returns the service.
func New(c Config) *Service { return &Service{Config: c, protocol: oauthclient.New(c.Guard)} }

// Server is an upstream server, as far as signing in goes.
type Server struct {
	Workspace, Name, URL string
	// Binding changes whenever the server's accounts must end, as with its address.
	// An account is used only under the Binding that it was made with.
	Binding string
	Kind    Kind
	// Client is the one that an admin gave, if any. Once ClientIssuer is set, it
	// goes to that authorization server alone.
	Client       oauthclient.Client
	ClientIssuer string
	// Scopes, unless empty, are asked for in place of those that the server names.
	Scopes []string
}

// Account is one holder's sign-in to one server. The zero Account is none.
type Account struct {
	Workspace string `json:"workspace"`
	Server    string `json:"server"`
	Holder    string `json:"holder"`
	// Term is that of the holder's membership.
	Term    string `json:"term,omitempty"`
	Binding string `json:"binding"`
	// ID is new each time that the holder connects.
	ID          string    `json:"id"`
	ConnectedBy string    `json:"connected_by,omitempty"`
	ConnectedAt time.Time `json:"connected_at"`
	// Scopes were asked for. WantedScopes are those that the server has demanded since.
	Scopes       []string `json:"scopes,omitempty"`
	WantedScopes []string `json:"wanted_scopes,omitempty"`
	// Dead, unless empty, says why the holder has to connect again.
	Dead string `json:"dead,omitempty"`

	// Serial counts the access tokens that it has had.
	Serial int `json:"serial"`
	// RefreshAt and ExpiresAt are zero for a token of unknown life.
	RefreshAt time.Time           `json:"refresh_at,omitzero"`
	ExpiresAt time.Time           `json:"expires_at,omitzero"`
	Grant     vault.Secret[grant] `json:"grant,omitzero"`

	Lease lease `json:"lease,omitzero"`
	// Failures counts the refreshes that failed, and Failure is why the last one did.
	Failures int    `json:"failures,omitempty"`
	Failure  string `json:"failure,omitempty"`
}

// grant is an account's tokens. It has its own copy of where they came from,
// so nothing that a server later publishes can redirect them.
type grant struct {
	// ServerURL is the one address to which they may be sent, whatever the table says.
	ServerURL string                `json:"server_url"`
	Authority oauthclient.Authority `json:"authority"`
	Client    oauthclient.Client    `json:"client"`
	Access    string                `json:"access"`
	Refresh   string                `json:"refresh,omitempty"`
	// Previous is the access token before this one, which a server may still repeat.
	Previous string `json:"previous,omitempty"`
}

// Exists reports whether there is an account, alive or dead.
func (a Account) Exists() bool { return a.ID != "" }

// Key is where a holder's account on a server is stored.
func Key(workspace, server, holder string) table.Key {
	return table.Key{PK: workspace + "#ACCOUNTS", SK: table.Hash(server) + "#" + holder}
}

func (a Account) key() table.Key { return Key(a.Workspace, a.Server, a.Holder) }

func (a Account) place() vault.Place { return vault.Place{Item: a.key(), Field: "tokens"} }

func nameTokens(it table.Item) (map[string]string, error) {
	a, err := table.Decode[Account](it)
	return map[string]string{a.place().Field: fmt.Sprintf("the account of %s on server %s", a.ConnectedBy, a.Server)}, err
}

// Decode reads the item at a Key. An account that was made under another binding is none.
func Decode(it table.Item, binding string) (Account, error) {
	a, err := table.Decode[Account](it)
	if err != nil || a.Binding != binding {
		return Account{}, err
	}
	return a, nil
}

// Load returns a holder's account on a server.
func (s *Service) Load(ctx context.Context, srv Server, holder string) (Account, error) {
	a, _, err := s.load(ctx, srv, holder)
	return a, err
}

func (s *Service) load(ctx context.Context, srv Server, holder string) (Account, table.Item, error) {
	items, err := s.Table.Get(ctx, Key(srv.Workspace, srv.Name, holder))
	if err != nil {
		return Account{}, table.Item{}, fmt.Errorf("load account on %s: %w", srv.Name, err)
	}
	a, err := Decode(items[0], srv.Binding)
	return a, items[0], err
}

// All returns the accounts on a server, whatever their binding.
func (s *Service) All(ctx context.Context, workspace, server string) ([]Account, error) {
	first := Key(workspace, server, "")
	accounts, err := table.Records[Account](ctx, s.Table, table.Query{PK: first.PK, Prefix: first.SK})
	if err != nil {
		return nil, fmt.Errorf("list accounts on %s: %w", server, err)
	}
	return accounts, nil
}

// Best returns an account on a server that need not be connected again, or else one that must, or else none.
func (s *Service) Best(ctx context.Context, workspace, server string) (best Account, err error) {
	const perPage = 2 // the first usually works
	first := Key(workspace, server, "")
	for it, err := range table.All(ctx, s.Table, table.Query{PK: first.PK, Prefix: first.SK, Limit: perPage}) {
		if err == nil {
			best, err = table.Decode[Account](it)
		}
		if err != nil {
			return Account{}, fmt.Errorf("find an account on %s: %w", server, err)
		}
		if best.Dead == "" {
			break
		}
	}
	return best, nil
}

// setTokens gives the account new tokens, beside the rest of g.
func (s *Service) setTokens(ctx context.Context, a *Account, g grant, tokens oauthclient.Tokens, at time.Time) (err error) {
	g.Previous, g.Access, g.Refresh = g.Access, tokens.Access, tokens.Refresh
	a.Serial++
	a.Dead, a.Failure, a.Lease = "", "", lease{}
	a.RefreshAt, a.ExpiresAt = time.Time{}, time.Time{}
	if tokens.Lasts > 0 {
		a.ExpiresAt = at.Add(tokens.Lasts).UTC()
		a.RefreshAt = a.ExpiresAt.Add(-min(refreshAhead, tokens.Lasts/4))
	}
	a.Grant, err = vault.Seal(ctx, s.Vault, a.place(), g)
	return err
}
