package gateway

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
)

// ExportServers returns the workspace's servers, by name.
func (s *Service) ExportServers(ctx context.Context, by access.Principal, export *plan.Export) ([]NewServer, error) {
	c, err := s.loadConfig(ctx, by.Workspace)
	servers := make([]NewServer, len(c.servers))
	for i, r := range c.servers {
		servers[i] = NewServer{
			Name: r.Name, URL: r.Endpoint.ClearURL, Headers: map[string]string{}, Instructions: r.Instructions, HoldChanges: r.Hold, Disabled: r.Disabled,
			SignInSettings: SignInSettings{Account: r.SignIn.Kind, ClientID: r.SignIn.ClientID, Scopes: r.SignIn.Scopes},
		}
		if !r.Endpoint.SealedURL.IsZero() || mayHoldSecret(r.Endpoint.ClearURL) {
			export.Secret(func(variable string) { servers[i].URL = variable }, "server", r.Name, "url")
		}
		for _, name := range r.Endpoint.headerNames() {
			export.Secret(func(variable string) { servers[i].Headers[name] = variable }, "server", r.Name, name)
		}
		if !r.SignIn.ClientSecret.IsZero() {
			export.Secret(func(variable string) { servers[i].ClientSecret = variable }, "server", r.Name, "client_secret")
		}
	}
	return servers, err
}

// serverPlanner plans the servers of one configuration.
type serverPlanner struct {
	*Service
	by   access.Principal
	plan *plan.Plan
	// unread are the servers whose lists are to be read once the steps are taken.
	unread []string
	// changed is set once any step has been taken.
	changed bool
}

// PlanServers checks the servers of a configuration, and plans what makes the
// workspace's match them. It contacts none of them.
func (s *Service) PlanServers(ctx context.Context, by access.Principal, wanted []NewServer, p *plan.Plan) error {
	if wanted == nil {
		return nil
	}
	c, err := s.loadConfig(ctx, by.Workspace)
	if err != nil {
		return err
	}
	planner := &serverPlanner{Service: s, by: by, plan: p}
	var remaining []record
	for _, r := range c.servers {
		isWanted := slices.ContainsFunc(wanted, func(in NewServer) bool { return strings.TrimSpace(in.Name) == r.Name })
		if !isWanted {
			p.Delete(serverKind, r.Name, func(ctx context.Context) error { return s.Remove(ctx, by, r.Name) })
		}
		if isWanted || !p.Prune {
			remaining = append(remaining, r)
		}
	}
	named := map[string]bool{}
	for i, in := range wanted {
		in.Name = strings.TrimSpace(in.Name)
		at := slices.IndexFunc(remaining, func(r record) bool { return r.Name == in.Name })
		switch {
		case named[in.Name]:
			err = fault.Invalid("name", "The server %s is further up too", in.Name)
		case at >= 0:
			err = planner.planEdit(ctx, remaining[at], in)
		default:
			err = fault.First(CheckServerName(in.Name), checkRoom(remaining, in.Name), planner.planAddition(ctx, in))
			remaining = append(remaining, record{Name: in.Name})
		}
		if err != nil {
			return plan.At(plan.Item("servers", i), err)
		}
		named[in.Name] = true
	}
	p.FollowUps = append(p.FollowUps, func(ctx context.Context) error {
		if !planner.changed {
			return nil
		}
		return s.readAll(ctx, by.Workspace, planner.unread)
	})
	return nil
}

func (p *serverPlanner) planAddition(ctx context.Context, in NewServer) error {
	blank := record{Workspace: p.by.Workspace, Name: in.Name}
	edit, after, err := p.rehearse(ctx, blank, in)
	if err != nil {
		return err
	}
	if edit.URL == nil {
		return fault.Invalid("url", "url is required")
	}
	p.plan.Add(serverKind, in.Name, blank.settings(), after.settings(), func(ctx context.Context) error {
		if err := p.create(ctx, p.by, in); err != nil {
			return err
		}
		p.changed, p.unread = true, append(p.unread, in.Name)
		return nil
	})
	return nil
}

func (p *serverPlanner) planEdit(ctx context.Context, was record, in NewServer) error {
	edit, after, err := p.rehearse(ctx, was, in)
	if err != nil {
		return err
	}
	p.plan.Edit(serverKind, in.Name, was.settings(), after.settings(), func(ctx context.Context) error {
		unread, err := p.storeEdit(ctx, p.by, in.Name, edit)
		p.changed = true
		if unread {
			p.unread = append(p.unread, in.Name)
		}
		return err
	})
	return nil
}

// rehearse returns the edit that makes a server as it is declared, and what the edit makes of it.
func (p *serverPlanner) rehearse(ctx context.Context, was record, in NewServer) (Edit, record, error) {
	edit := in.asEdit()
	// unfilled has the values that stand for stored ones, by field.
	unfilled := map[string]string{}
	for field, value := range map[string]**string{"url": &edit.URL, "client_id": &edit.ClientID, "client_secret": &edit.ClientSecret} {
		if plan.Unfilled(**value) {
			unfilled[field], *value = **value, nil
		}
	}
	// What cannot be read is taken to differ.
	storedURL, _ := p.urlOf(ctx, was)
	if address := strings.TrimSpace(in.URL); address == "" || address == storedURL {
		edit.URL = nil
	}
	storedSecret, _ := was.SignIn.ClientSecret.Open(ctx, p.Vault, was.clientSecretPlace())
	sameClient := (edit.ClientID == nil || plainSpaces(in.ClientID) == was.SignIn.ClientID) && (edit.URL == nil || sameOrigin(*edit.URL, was.Endpoint.ClearURL))
	if secret := plainSpaces(in.ClientSecret); secret == "" || secret == storedSecret && sameClient {
		edit.ClientSecret = nil
	}
	var err error
	edit.Headers, err = p.editHeaders(was, in, unfilled)
	if err != nil {
		return edit, was, err
	}

	after := was
	if err := p.checkEdit(ctx, edit); err != nil {
		return edit, was, err
	}
	err = p.apply(ctx, &after, edit)
	held := map[string]bool{"url": after.Endpoint.ClearURL != "", "client_id": after.SignIn.ClientID != "", "client_secret": !after.SignIn.ClientSecret.IsZero()}
	for _, name := range after.Endpoint.headerNames() {
		held["headers."+name] = true
	}
	for _, field := range slices.Sorted(maps.Keys(unfilled)) {
		if !held[field] && (err == nil || was.Endpoint.ClearURL == "") {
			return edit, was, plan.NothingStored(field, unfilled[field])
		}
	}
	return edit, after, err
}

// editHeaders returns the headers of a server's edit, and adds to unfilled those that it leaves as they are.
func (p *serverPlanner) editHeaders(was record, in NewServer, unfilled map[string]string) (map[string]string, error) {
	headers, named := map[string]string{}, map[string]bool{}
	for _, written := range slices.Sorted(maps.Keys(in.Headers)) {
		name, value := http.CanonicalHeaderKey(strings.TrimSpace(written)), plainSpaces(in.Headers[written])
		field := "headers." + name
		switch {
		case !headerName().MatchString(name):
			return nil, checkHeader(name, value)
		case named[name]:
			return nil, fault.Invalid(field, "the header %s is given twice", name)
		case value == "":
			return nil, fault.Invalid(field, "the header %s has no value", name)
		case plan.Unfilled(value):
			unfilled[field] = value
		default:
			if f, refused := fault.As(checkHeader(name, value)); refused {
				return nil, fault.Invalid(field, "%s", f.Message)
			}
			headers[name] = value
		}
		named[name] = true
	}
	for _, name := range was.Endpoint.headerNames() {
		switch {
		case named[name]:
		case p.plan.Prune:
			headers[name] = ""
		case in.URL == "" || plan.Unfilled(in.URL) || sameOrigin(strings.TrimSpace(in.URL), was.Endpoint.ClearURL):
			p.plan.Keep("header of "+was.Name, name)
		}
	}
	return headers, nil
}
