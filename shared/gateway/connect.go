package gateway

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"perch/shared/access"
	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/gateway/account"
	"perch/shared/gateway/oauthclient"
)

// accountServer returns a server that can have accounts, without its lists: one of
// the workspace's own, or an approved one of the catalog. Any other is a NotFound fault.
func (s *Service) accountServer(ctx context.Context, workspace, name string) (Offer, error) {
	var srv Offer
	if s.isCatalogName(name) {
		listing, err := s.catalog.Find(ctx, workspace, name)
		if err != nil {
			return Offer{}, err
		}
		srv = listing.offer()
		srv.Workspace = workspace
	} else {
		r, _, err := s.loadServer(ctx, workspace, name)
		if err != nil {
			return Offer{}, err
		}
		srv = Offer{record: r, prepared: &prepared{}}
	}
	if srv.accountKind() == "" {
		return Offer{}, fault.NotFound("Server %s has no accounts: Perch does not sign in to it, or it is a catalog server that is not approved", srv.Name)
	}
	return srv, nil
}

// AccountPage is what someone who follows a Link may do.
type AccountPage struct {
	Account
	// Origin is the server's. Issuer is the authorization server's, if it is known.
	Origin, Issuer string
	// Obstacle, unless empty, is why they cannot press Connect.
	Obstacle string
	// ForKeys is set if the account is for every key that has no owner.
	ForKeys bool
	// Key is the one that Connect confirms, if any. OtherKeys are their others that are not confirmed.
	Key       access.Key
	OtherKeys []access.Key
	// InGateway is false for a catalog server.
	InGateway bool
}

// connection is what pressing Connect would do.
type connection struct {
	server Offer
	// obstacle, unless nil, is the fault that refuses it.
	obstacle error
	key      access.Key
}

func (s *Service) planConnection(ctx context.Context, by access.Principal, link Link) (plan connection, err error) {
	switch {
	case link.Person != "" && (link.Person != by.Owner.ID || !by.IsPerson()):
		return plan, fault.Forbidden("This link is for someone else, or you are signed in with a key. It works only for the person whose agent was given it, signed in as themselves.")
	case link.Workspace != "" && link.Workspace != by.Workspace:
		return plan, fault.NotFound("This link is for the workspace %.63q.", link.Workspace)
	}
	plan.server, err = s.accountServer(ctx, by.Workspace, link.Server)
	if err != nil {
		return plan, err
	}
	plan.server, err = s.withAccount(ctx, by, plan.server)
	if err != nil {
		return plan, err
	}
	if link.KeyID != "" && plan.server.accountKind() == account.Personal {
		key, err := s.Access.Key(ctx, by.Workspace, link.KeyID)
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return plan, err
		}
		if key.Revoked || !by.IsPerson() || key.Owner.ID != by.Owner.ID {
			return plan, fault.Forbidden("This link is for a key that is not yours, or has been revoked.")
		}
		if !key.Confirmed {
			plan.key = key
		}
	}
	plan.obstacle = obstacleTo(by, plan.server)
	return plan, nil
}

// obstacleTo returns the fault that keeps a principal from connecting an account on a server, if any.
func obstacleTo(by access.Principal, srv Offer) error {
	switch {
	case srv.Disabled:
		return fault.Conflict("Server %s is disabled.", srv.Name)
	case srv.accountKind() == account.ClientCredentials:
		return fault.Conflict("Server %s uses client credentials, so there is nothing to connect.", srv.Name)
	case srv.accountKind() == account.Shared && !by.Can(access.Manage):
		return fault.Forbidden("Server %s uses one shared account, which only an admin can connect.", srv.Name)
	case srv.accountKind() == account.Shared:
		return nil
	case !by.Can(access.Act):
		return fault.Forbidden("A viewer calls no tools, and so has no account to connect.")
	case by.IsPerson() || srv.holder == account.SharedHolder:
		return nil
	}
	return fault.Forbidden("Server %s uses each person's own account, and you are signed in with a key. "+
		"Sign in as yourself to connect yours. For keys that have no owner, add the server to the gateway with a shared account.", srv.Name)
}

// AccountPage describes the account that a link is about, to someone signed in.
func (s *Service) AccountPage(ctx context.Context, by access.Principal, link Link) (AccountPage, error) {
	plan, err := s.planConnection(ctx, by, link)
	if err != nil {
		return AccountPage{}, err
	}
	srv := plan.server
	page := AccountPage{
		Account: s.ownAccount(ctx, by, srv), Origin: egress.Mask(srv.Endpoint.ClearURL), Key: plan.key,
		ForKeys: srv.accountKind() == account.Personal && srv.holder == account.SharedHolder, InGateway: srv.public == nil,
	}
	if page.InGateway {
		page.Issuer = egress.Mask(srv.SignIn.Issuer)
	}
	if plan.obstacle != nil {
		page.Obstacle = plan.obstacle.Error()
	} else if by.IsPerson() && srv.accountKind() == account.Personal {
		page.OtherKeys, err = s.Access.KeysOf(ctx, by.Workspace, by.Owner.ID)
		page.OtherKeys = slices.DeleteFunc(page.OtherKeys, func(k access.Key) bool {
			return k.Confirmed || k.Expired(s.Now()) || k.KeyID == plan.key.KeyID
		})
	}
	return page, err
}

// Connect answers the press of Connect with the address of the consent page. It
// returns none if it only had to confirm a key for an account that works.
func (s *Service) Connect(ctx context.Context, by access.Principal, link Link) (string, error) {
	plan, err := s.planConnection(ctx, by, link)
	if err := cmp.Or(err, plan.obstacle); err != nil {
		return "", err
	}
	srv := plan.server
	if plan.key.KeyID != "" && s.ownAccount(ctx, by, srv).Status == Connected {
		return "", s.Access.ConfirmKey(ctx, by, plan.key.KeyID)
	}
	intent := account.Intent{Holder: srv.holder, KeyID: plan.key.KeyID}
	if srv.holder != account.SharedHolder {
		person, err := s.Access.Membership(ctx, by.Workspace, srv.holder)
		if err != nil {
			return "", err
		}
		intent.Term = person.Term
	}
	server, err := s.signInServer(ctx, srv)
	if err != nil {
		return "", err
	}
	return s.accounts.Begin(ctx, by, server, intent)
}

// FinishConnecting takes the query with which an authorization server has sent a
// browser back, stores the account and reads its lists. It returns the link to the account's page.
func (s *Service) FinishConnecting(ctx context.Context, by access.Principal, answer url.Values) (Link, error) {
	attempt, err := s.accounts.Claim(ctx, by, answer.Get("state"))
	if err != nil {
		return Link{}, err
	}
	link := Link{Server: attempt.Server, Workspace: attempt.Workspace, KeyID: attempt.KeyID}
	if attempt.Workspace != by.Workspace { // they have switched meanwhile, in another tab
		by, err = s.Access.PrincipalIn(ctx, by, attempt.Workspace)
		if err != nil {
			return Link{}, err
		}
	}
	plan, err := s.planConnection(ctx, by, link)
	if err := cmp.Or(err, plan.obstacle); err != nil {
		return link, err
	}
	server, err := s.signInServer(ctx, plan.server)
	if err != nil {
		return link, err
	}
	connected, err := s.accounts.Finish(ctx, by, server, attempt, answer)
	if err != nil {
		return link, err
	}
	if plan.key.KeyID != "" {
		if err := s.Access.ConfirmKey(ctx, by, plan.key.KeyID); err != nil {
			return link, err
		}
	}
	link.KeyID = ""
	if plan.server.public != nil {
		return link, nil
	}
	return link, s.refreshWith(ctx, connected)
}

// refreshWith reads the lists that an account of one of the workspace's own servers gets.
func (s *Service) refreshWith(ctx context.Context, a account.Account) error {
	server, _, err := s.loadServer(ctx, a.Workspace, a.Server)
	switch {
	case err != nil || a.Binding != (Offer{record: server}).binding():
		return err
	case server.accountKind() == account.Personal:
		return s.refreshPersonal(ctx, server, a)
	}
	err = s.refresh(ctx, server)
	s.reindex(ctx, a.Workspace)
	return err
}

// ClientDocument is Perch's client ID metadata document, which is served at account.DocumentPath.
func (s *Service) ClientDocument() oauthclient.Metadata { return s.accounts.Document() }
