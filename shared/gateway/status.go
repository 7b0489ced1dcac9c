package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/gateway/account"

	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// Health is how Perch's last contact with a server went, by a refresh or a call.
type Health string

// The values of Health.
const (
	Healthy    Health = "ok"
	Failing    Health = "failing"
	NeedsToken Health = "needs_token"
	Disabled   Health = "disabled"
	// NeedsAccount is a server that Perch can sign in to, once someone presses Connect.
	NeedsAccount Health = "needs_account"
	// NeedsClient is a server that Perch can sign in to, once an admin has registered it there.
	NeedsClient Health = "needs_client"
	// Unverified is a server that lists its tools to anyone, refused its last
	// call, and has had no call since its address or headers changed.
	Unverified Health = "unverified"
)

// Server is what may be shown of a server. It holds no secret.
type Server struct {
	ID           string   `json:"id" doc:"The same as its name."`
	Name         string   `json:"name"`
	URL          string   `json:"url" doc:"Its origin. The rest may be secret."`
	HeaderNames  []string `json:"header_names"`
	Instructions string   `json:"instructions"`
	HoldChanges  bool     `json:"hold_changes"`
	Disabled     bool     `json:"disabled"`
	CatalogName  string   `json:"catalog_name,omitempty" doc:"The catalog entry that it was added from."`

	Account    account.Kind `json:"account,omitempty" enum:"personal,shared,client_credentials" doc:"Whose account its calls use. A server that has not asked for OAuth has none by default."`
	Issuer     string       `json:"authorization_server,omitempty" doc:"Its origin, once Perch has found it."`
	ClientID   string       `json:"client_id,omitempty" doc:"The client that an admin gave."`
	Scopes     string       `json:"scopes,omitempty" doc:"Those that an admin chose."`
	ConnectURL string       `json:"connect_url,omitempty" doc:"The page on which an account is connected."`

	Health    Health `json:"health" enum:"ok,failing,needs_token,needs_account,needs_client,unverified,disabled"`
	Error     string `json:"error,omitempty"`
	Transport string `json:"transport,omitempty"`
	Protocol  string `json:"protocol,omitempty"`

	Tools     int      `json:"tools" doc:"With personal accounts, this and the other counts are of the caller's own lists."`
	Prompts   int      `json:"prompts"`
	Resources int      `json:"resources" doc:"Templates included."`
	Changes   int      `json:"changes" doc:"How many changes no admin has approved."`
	Skipped   []string `json:"skipped,omitempty" doc:"Entries of its lists that clients would refuse."`
	Usage     Usage    `json:"usage"`

	CreatedAt time.Time `json:"created_at"`
	ListedAt  time.Time `json:"listed_at,omitzero" doc:"When its lists were last read."`
}

// contact is the outcome of one attempt to reach a server.
type contact struct {
	At         time.Time `json:"at"`
	Failure    string    `json:"failure,omitempty"`
	NeedsToken bool      `json:"needs_token,omitempty"`
	// Rejected is set if the server was sent credentials and answered 401, or answered 403.
	Rejected bool `json:"rejected,omitempty"`
	// NeedsAccount and NeedsClient say what signing in waits for. SignIn is what went wrong with it.
	NeedsAccount bool   `json:"needs_account,omitempty"`
	NeedsClient  bool   `json:"needs_client,omitempty"`
	SignIn       string `json:"sign_in,omitempty"`
	// EndpointVersion, on a call, is that of the server's record.
	EndpointVersion int `json:"endpoint_version,omitempty"`
}

// unauthorized reports whether the server refused Perch for its credentials.
func (c contact) unauthorized() bool { return c.NeedsToken || c.Rejected }

const (
	maxFailureChars = 500
	maxSkippedShown = 20
)

func contactAt(at time.Time, failure error) contact {
	if failure == nil {
		return contact{At: at}
	}
	c := contact{
		At: at, Failure: preview(redact.Text(failure.Error()), maxFailureChars), NeedsToken: errors.Is(failure, upstream.ErrNeedsToken),
		Rejected:     errors.Is(failure, upstream.ErrTokenRejected) || errors.Is(failure, upstream.ErrForbidden),
		NeedsAccount: needsAccount(failure), NeedsClient: errors.Is(failure, account.ErrNeedsClient),
	}
	if dead, ok := errors.AsType[*account.ReconnectError](failure); ok {
		c.SignIn = preview(redact.Text(dead.Reason), maxFailureChars)
	} else if _, ok := errors.AsType[signInProblem](failure); ok {
		c.SignIn = c.Failure
	}
	return c
}

func (c contact) health() Health {
	switch {
	case c.NeedsAccount:
		return NeedsAccount
	case c.NeedsClient:
		return NeedsClient
	case c.NeedsToken:
		return NeedsToken
	case c.Failure != "":
		return Failing
	}
	return Healthy
}

// explain is the contact's failure as a sentence about a server.
func (c contact) explain(server string) string {
	switch {
	case c.NeedsToken && c.SignIn != "":
		return fmt.Sprintf("Server %s needs a token, and Perch cannot sign in to it: %s", server, c.SignIn)
	case c.NeedsToken && c.Rejected:
		return fmt.Sprintf("Server %s rejected its token: it answered 401. It needs a token that it accepts, which an admin has to enter", server)
	case c.NeedsToken:
		return fmt.Sprintf("Server %s needs a token: it answered 401, and Perch knows of no OAuth for it. An admin has to enter a token, or refresh the server to look again", server)
	}
	return fmt.Sprintf("Server %s %s", server, c.Failure)
}

// Servers lists the servers of a caller's workspace by name.
func (s *Service) Servers(ctx context.Context, caller access.Principal) ([]Server, error) {
	offers, _, err := s.offersFor(ctx, caller)
	if err != nil {
		return nil, err
	}
	keys := make([]table.Key, len(offers))
	for i, srv := range offers {
		keys[i] = usageKey(caller.Workspace, srv.Name)
	}
	usage, err := s.meter.read(ctx, keys...)
	if err != nil {
		return nil, err
	}
	servers := make([]Server, len(offers))
	for i, srv := range offers {
		servers[i], err = s.describe(ctx, srv, usage[i])
		if err != nil {
			return nil, err
		}
	}
	return servers, nil
}

// Server returns one server, or a NotFound fault.
func (s *Service) Server(ctx context.Context, caller access.Principal, name string) (Server, error) {
	srv, err := s.loadOffer(ctx, caller, name)
	if err != nil {
		return Server{}, err
	}
	usage, err := s.meter.read(ctx, usageKey(caller.Workspace, name))
	if err != nil {
		return Server{}, err
	}
	return s.describe(ctx, srv, usage[0])
}

func (s *Service) describe(ctx context.Context, srv Offer, usage tally) (Server, error) {
	out := Server{
		ID: srv.Name, Name: srv.Name, URL: egress.Mask(srv.Endpoint.ClearURL),
		HeaderNames:  srv.Endpoint.headerNames(),
		Instructions: srv.Instructions, HoldChanges: srv.Hold, Disabled: srv.Disabled, CatalogName: srv.CatalogName,
		Transport: srv.about.Transport, Protocol: srv.about.Protocol,
		Tools: len(srv.tools.entries), Prompts: len(srv.prompts.entries),
		Resources: len(srv.resources.entries) + len(srv.templates.entries),
		Changes:   len(srv.changes), Skipped: srv.skipped, Usage: usage.summary(s.Now()),
		CreatedAt: srv.CreatedAt, ListedAt: srv.ListedAt,
		Account: cmp.Or(srv.accountKind(), srv.SignIn.Kind), Issuer: egress.Mask(srv.SignIn.Issuer), ClientID: srv.SignIn.ClientID, Scopes: srv.SignIn.Scopes,
	}
	if more := len(out.Skipped) - maxSkippedShown; more > 0 {
		out.Skipped = append(out.Skipped[:maxSkippedShown:maxSkippedShown], fmt.Sprintf("and %d more", more))
	}

	out.Health, out.Error = srv.health(usage.Last)
	if srv.takesConnect() {
		out.ConnectURL = s.addressOf(Link{Server: srv.Name, Workspace: srv.Workspace})
		if err := s.weighAccounts(ctx, srv, &out); err != nil {
			return Server{}, err
		}
	}
	_, err := s.endpointOf(ctx, srv.record)
	if err == nil && !srv.hasFixedToken() {
		_, err = s.signInServer(ctx, srv)
	}
	if vault.IsUnreadable(err) && !srv.Disabled {
		unreadable, _ := fault.As(err)
		out.Health, out.Error = Failing, unreadable.Message
	}
	return out, nil
}

// weighAccounts makes the health of a server that otherwise works say whether anyone can use it.
// With personal accounts one that works is enough, though whoever asks may have none.
func (s *Service) weighAccounts(ctx context.Context, srv Offer, out *Server) error {
	ownTrouble := out.Health == NeedsAccount && (srv.listedTo != "" || srv.accountKind() == account.Shared)
	if ownTrouble || out.Health != Healthy && out.Health != NeedsAccount {
		return nil
	}
	best, err := s.accounts.Best(ctx, srv.Workspace, srv.Name)
	switch {
	case err != nil:
		return err
	case !best.Exists():
		out.Health, out.Error = NeedsAccount, fmt.Sprintf("Server %s %s", srv.Name, errNeedsAccount)
	case best.Dead != "" && srv.accountKind() == account.Shared:
		out.Health, out.Error = NeedsAccount, fmt.Sprintf("Server %s %s", srv.Name, &account.ReconnectError{Reason: best.Dead})
	case best.Dead != "": // why is for its holder alone
		out.Health, out.Error = NeedsAccount, fmt.Sprintf("Server %s %s: each of those on it has to be connected again", srv.Name, errNeedsAccount)
	default:
		out.Health, out.Error = Healthy, ""
	}
	return nil
}

// health weighs the last reading of the server's lists against its last call.
// Many servers list their tools to anyone, so only a call clears a call's refusal.
func (srv Offer) health(call contact) (_ Health, problem string) {
	last := srv.Checked
	sameEndpoint := call.EndpointVersion == srv.EndpointVersion
	refusalStands := call.unauthorized() && last.Failure == ""
	switch {
	case srv.Disabled:
		return Disabled, ""
	case srv.lost || last.At.IsZero():
		last = contact{Failure: "has no stored lists; refresh it"}
	case refusalStands && !sameEndpoint:
		return Unverified, fmt.Sprintf("Server %s refused its last call, and lists its tools to anyone, so only a call can show whether it accepts its new settings", srv.Name)
	case refusalStands, sameEndpoint && call.At.After(last.At):
		last = call
	}
	if last.health() == Healthy {
		return Healthy, ""
	}
	return last.health(), last.explain(srv.Name)
}
