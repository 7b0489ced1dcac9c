package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/account"
	"perch/shared/store/table"
)

// AccountStatus says whether an account can be used.
type AccountStatus string

// The values of AccountStatus.
const (
	Connected      AccountStatus = "connected"
	NotConnected   AccountStatus = "not_connected"
	NeedsReconnect AccountStatus = "needs_reconnect"
	// NeedsScope is an account that works, but not for all that was tried with it.
	NeedsScope AccountStatus = "needs_scope"
	// KeyNotConfirmed is what a key has whose owner has not pressed Connect for it.
	KeyNotConfirmed AccountStatus = "key_not_confirmed"
)

// Account is what may be shown of an account on a server. It holds no secret.
type Account struct {
	Server      string        `json:"server"`
	Kind        account.Kind  `json:"account" enum:"personal,shared,client_credentials"`
	Holder      string        `json:"holder,omitempty" doc:"A person's e-mail address, or shared."`
	Status      AccountStatus `json:"status" enum:"connected,not_connected,needs_reconnect,needs_scope,key_not_confirmed"`
	Reason      string        `json:"reason,omitempty" doc:"Why it has to be connected again."`
	ConnectedBy string        `json:"connected_by,omitempty"`
	ConnectedAt time.Time     `json:"connected_at,omitzero"`
	Scopes      []string      `json:"scopes,omitempty" doc:"Those that were asked for."`
	ConnectURL  string        `json:"connect_url,omitempty" doc:"The page with its Connect button, in your own list."`
}

func (s *Service) describeAccount(ctx context.Context, srv Offer, a account.Account) Account {
	out := Account{Server: srv.Name, Kind: srv.accountKind(), Status: Connected, ConnectedBy: a.ConnectedBy, ConnectedAt: a.ConnectedAt, Scopes: a.Scopes}
	trouble := s.accounts.Trouble(ctx, a)
	switch {
	case a.Grant.IsZero():
		out = Account{Server: srv.Name, Kind: srv.accountKind(), Status: NotConnected}
	case trouble != "" && srv.takesConnect():
		out.Status, out.Reason = NeedsReconnect, trouble
	case len(a.WantedScopes) > 0:
		out.Status, out.Reason = NeedsScope, "it has asked for more access: "+strings.Join(a.WantedScopes, " ")
	}
	return out
}

// ownAccount describes the account that a caller uses on a server, which has it loaded.
func (s *Service) ownAccount(ctx context.Context, caller access.Principal, srv Offer) Account {
	out := s.describeAccount(ctx, srv, srv.account)
	switch {
	case srv.holder == "" && caller.Owner.ID != "":
		out.Status = KeyNotConfirmed
	case srv.holder == account.SharedHolder:
		out.Holder = account.SharedHolder
	default:
		out.Holder = caller.Owner.Email
	}
	if srv.takesConnect() {
		out.ConnectURL = s.addressOf(linkFor(caller, srv))
	}
	return out
}

// Accounts lists the caller's account on each server that Perch signs in to, whether or not it is connected.
// It has those that the caller may use, and any other on which they have an account.
func (s *Service) Accounts(ctx context.Context, caller access.Principal) ([]Account, error) {
	c, err := s.loadConfig(ctx, caller.Workspace)
	if err != nil {
		return nil, err
	}
	var servers []Offer
	for _, r := range c.servers {
		if r.accountKind() != "" {
			servers = append(servers, Offer{record: r, prepared: &prepared{}})
		}
	}
	names, err := s.accounts.Servers(ctx, caller.Workspace)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !s.isCatalogName(name) }) {
		srv, err := s.accountServer(ctx, caller.Workspace, name)
		if err == nil {
			servers = append(servers, srv)
		} else if !fault.Is(err, fault.KindNotFound) {
			return nil, err
		}
	}

	grant, own := c.policy.Grant(caller), []Account{}
	for _, srv := range servers {
		srv, err := s.withAccount(ctx, caller, srv)
		if err != nil {
			return nil, err
		}
		theirs := srv.account.Exists() && srv.holder != account.SharedHolder
		if theirs || grant.Reach(srv.target("")).Listed() {
			own = append(own, s.ownAccount(ctx, caller, srv))
		}
	}
	slices.SortFunc(own, func(a, b Account) int { return cmp.Compare(a.Server, b.Server) })
	return own, nil
}

// holderNames gives the name of each holder that a workspace can have.
func (s *Service) holderNames(ctx context.Context, workspace string) (map[string]string, error) {
	people, err := s.Access.People(ctx, workspace)
	names := map[string]string{"": account.SharedHolder, account.SharedHolder: account.SharedHolder}
	for _, person := range people {
		names[person.PersonID] = person.Email
	}
	return names, err
}

// ServerAccounts lists who is connected to a server, which may be the catalog's.
func (s *Service) ServerAccounts(ctx context.Context, workspace, name string) ([]Account, error) {
	connected := []Account{}
	srv, err := s.accountServer(ctx, workspace, name)
	if fault.Is(err, fault.KindNotFound) && !s.isCatalogName(name) {
		_, _, err = s.loadServer(ctx, workspace, name)
		return connected, err
	} else if err != nil {
		return nil, err
	}
	all, err := s.accounts.All(ctx, workspace, srv.Name)
	if err != nil {
		return nil, err
	}
	names, err := s.holderNames(ctx, workspace)
	if err != nil {
		return nil, err
	}
	for _, a := range all {
		stands, err := s.stands(ctx, srv, a)
		if err != nil {
			return nil, err
		}
		if stands && !a.Grant.IsZero() {
			shown := s.describeAccount(ctx, srv, a)
			shown.Holder = names[a.Holder]
			connected = append(connected, shown)
		}
	}
	slices.SortFunc(connected, func(a, b Account) int { return cmp.Compare(a.Holder, b.Holder) })
	return connected, nil
}

// Disconnected is the outcome of disconnecting an account. Its tokens are deleted either way.
type Disconnected struct {
	Revoked bool   `json:"revoked" doc:"Whether the service confirmed that the tokens are revoked."`
	Reason  string `json:"reason,omitempty" doc:"Why not. The access can then be ended in the service's own settings."`
}

// DisconnectOwn ends the account that is the caller's own on a server.
func (s *Service) DisconnectOwn(ctx context.Context, by access.Principal, name string) (Disconnected, error) {
	srv, err := s.accountServer(ctx, by.Workspace, name)
	if err != nil {
		return Disconnected{}, err
	}
	srv, err = s.withAccount(ctx, by, srv)
	if err != nil {
		return Disconnected{}, err
	}
	if srv.holder == account.SharedHolder && srv.account.Exists() {
		if err := by.Require(access.Manage); err != nil {
			return Disconnected{}, err
		}
	}
	return s.disconnect(ctx, by, srv, by.Owner.Email)
}

// Disconnect ends anyone's account on a server, for an admin. holder is a person's address or id, or account.SharedHolder.
func (s *Service) Disconnect(ctx context.Context, by access.Principal, name, holder string) (Disconnected, error) {
	srv, err := s.accountServer(ctx, by.Workspace, name)
	if err != nil {
		return Disconnected{}, err
	}
	var person access.Membership
	if holder != account.SharedHolder {
		person, err = s.Access.FindPerson(ctx, by.Workspace, holder)
		if err != nil {
			return Disconnected{}, err
		}
		holder = person.PersonID
	}
	srv, err = s.withAccountOf(ctx, holder, srv)
	if err != nil {
		return Disconnected{}, err
	}
	return s.disconnect(ctx, by, srv, person.Email)
}

func (s *Service) disconnect(ctx context.Context, by access.Principal, srv Offer, email string) (Disconnected, error) {
	if !srv.account.Exists() {
		return Disconnected{}, fault.NotFound("There is no such account on server %s", srv.Name)
	}
	subject := fmt.Sprintf("%s on server %s", email, srv.Name)
	action := "disconnected the account of"
	if srv.holder == account.SharedHolder {
		action, subject = "disconnected the shared account on server", srv.Name
	}
	unrevoked, err := s.endAccount(ctx, srv, srv.account, by.Audit(s.Now(), action, subject))
	if unrevoked != nil {
		return Disconnected{Reason: unrevoked.Error()}, err
	}
	return Disconnected{Revoked: true}, err
}

// endAccount ends an account with its sessions, its lists and their index. srv is zero if the server is gone.
func (s *Service) endAccount(ctx context.Context, srv Offer, a account.Account, with ...table.Op) (unrevoked, err error) {
	var server account.Server
	if srv.Name != "" {
		// If a secret cannot be read there is no session, and the account has its own copy of the client.
		if endpoint, err := s.endpointOf(ctx, srv.record); err == nil {
			s.poolOf(srv).Drop(sessionOwner(a.Workspace, a.ID), endpoint)
		}
		if opened, err := s.signInServer(ctx, srv); err == nil {
			server = opened
		}
	}
	unrevoked, err = s.accounts.End(ctx, server, a, func() ([]table.Op, error) {
		ops, err := s.dropPersonal(ctx, a)
		return append(ops, with...), err
	})
	if err != nil {
		return nil, err
	}
	return unrevoked, s.personalIndex(a.Workspace, a.Holder).Erase(ctx)
}
