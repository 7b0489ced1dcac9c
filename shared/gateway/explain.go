package gateway

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway/account"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/paging"
)

// Source says where a server comes from.
type Source string

// The sources. Perch is not told which stdio servers people run, so any name
// that it does not know is taken for one.
const (
	FromGateway Source = "gateway"
	FromCatalog Source = "catalog"
	FromStdio   Source = "stdio"
)

// Explanation is what a caller's use of one tool would meet.
type Explanation struct {
	policy.Decision
	Source   Source `json:"source" enum:"gateway,catalog,stdio"`
	Personal bool   `json:"personal,omitempty" doc:"The server lists its tools to each person. Those here are the ones that it lists to you, so the key or the person may have others."`
}

// ExplainQuery narrows a list of explanations.
type ExplainQuery struct {
	// Server may be any name, such as a stdio server's, and Tool any name on it.
	Server, Tool string
	Verdict      policy.Verdict
	Page         paging.Request
}

// ExplainKey returns the decision on each server and tool for one of a workspace's keys.
func (s *Service) ExplainKey(ctx context.Context, by access.Principal, keyID string, q ExplainQuery) (paging.Of[Explanation], error) {
	key, err := s.Access.Key(ctx, by.Workspace, keyID)
	if err != nil {
		return paging.Of[Explanation]{}, err
	}
	caller := key.Principal(access.ViaKey)
	switch {
	case key.Revoked || key.Expired(s.Now()):
		return paging.Of[Explanation]{}, fault.Conflict("Key %s is revoked or has expired, so it has no tools", key.Label)
	case !caller.Can(access.Report):
		return paging.Of[Explanation]{}, fault.Conflict("Key %s has the role %s, which calls no tools", key.Label, key.Role)
	}
	return s.explain(ctx, by, caller, q)
}

// ExplainPerson is ExplainKey for a credential of a person's that has no filter of its own.
func (s *Service) ExplainPerson(ctx context.Context, by access.Principal, email string, q ExplainQuery) (paging.Of[Explanation], error) {
	person, err := s.Access.MembershipByEmail(ctx, by.Workspace, email)
	switch {
	case err != nil:
		return paging.Of[Explanation]{}, err
	case person.State == access.Removed:
		return paging.Of[Explanation]{}, fault.Conflict("%s was removed from this workspace, and so has no tools", person.Email)
	case person.Role == access.Viewer:
		return paging.Of[Explanation]{}, fault.Conflict("%s has the role %s, which calls no tools", person.Email, person.Role)
	}
	return s.explain(ctx, by, person.Principal(access.Credential{}), q)
}

// explain decides for caller, on the tools that by may see: nobody reads another person's lists.
func (s *Service) explain(ctx context.Context, by, caller access.Principal, q ExplainQuery) (paging.Of[Explanation], error) {
	q.Server, q.Tool = strings.TrimSpace(q.Server), strings.TrimSpace(q.Tool)
	if err := q.check(); err != nil {
		return paging.Of[Explanation]{}, err
	}
	servers, c, err := s.offersFor(ctx, by)
	if err != nil {
		return paging.Of[Explanation]{}, err
	}
	listings, err := s.knownListings(ctx, caller.Workspace, c.policy, q.Server)
	if err != nil {
		return paging.Of[Explanation]{}, err
	}
	view := NewView(servers, c.policy.Grant(caller))
	var rows []Explanation
	if q.Server == "" {
		rows = view.explainAll(listings, c.policy.NamedServers())
	} else if rows, err = view.explainServer(listings, q); err != nil {
		return paging.Of[Explanation]{}, err
	}
	personal := map[string]bool{}
	for _, srv := range servers {
		personal[srv.Name] = srv.accountKind() == account.Personal
	}
	for i, row := range rows {
		rows[i].Personal = personal[row.Server]
	}
	if q.Verdict != "" {
		rows = slices.DeleteFunc(rows, func(row Explanation) bool { return row.Verdict != q.Verdict })
	}
	return pageByPosition(rows, q.Page)
}

func (q ExplainQuery) check() error {
	if q.Tool != "" && q.Server == "" {
		return fault.Invalid("server", "server is required to check a tool")
	}
	if q.Verdict != "" {
		if err := fault.OneOf("verdict", q.Verdict, []policy.Verdict{policy.Allowed, policy.Ask, policy.Denied}); err != nil {
			return err
		}
	}
	return fault.First(fault.MaxChars("server", q.Server, policy.MaxPatternChars), fault.MaxChars("tool", q.Tool, policy.MaxPatternChars))
}

// explainAll covers the gateway's servers, these catalog servers, and the stdio servers among named.
func (v View) explainAll(listings []Listing, named []string) (rows []Explanation) {
	for _, srv := range v.all {
		rows = append(rows, v.explainEach(FromGateway, srv.targets())...)
	}
	for _, listing := range listings {
		if !v.InGateway(listing) {
			rows = append(rows, v.explainEach(FromCatalog, listing.targets())...)
		}
	}
	for _, name := range named {
		stored := slices.ContainsFunc(v.all, func(srv Offer) bool { return strings.EqualFold(srv.Name, name) })
		if !stored && CheckServerName(name) == nil {
			rows = append(rows, v.explainEach(FromStdio, []policy.Target{{Server: name}})...)
		}
	}
	return rows
}

// explainServer covers one server, or one tool of it, under the name that a call would give.
func (v View) explainServer(listings []Listing, q ExplainQuery) ([]Explanation, error) {
	srv, source := NewOffer(q.Server, upstream.Lists{}), FromStdio
	stored := slices.IndexFunc(v.all, func(srv Offer) bool { return srv.Name == q.Server })
	listed := slices.IndexFunc(listings, func(l Listing) bool { return slices.Contains(l.names(), q.Server) })
	switch {
	case stored >= 0:
		srv, source = v.all[stored], FromGateway
	case listed >= 0:
		srv, source = v.resolve(listings[listed].usable()), FromGateway
	case CheckServerName(q.Server) != nil:
		return nil, fault.NotFound("Neither the gateway nor the catalog has a server named %q, and no stdio server can have that name", q.Server)
	}
	targets := srv.targets()
	if srv.public != nil {
		targets, source = srv.public.targets(), FromCatalog
	}
	if q.Tool != "" {
		tool := q.Tool
		if at := slices.IndexFunc(targets, func(t policy.Target) bool { return t.Tool != "" && mcp.Prefixed(t.Server, t.Tool) == tool }); at >= 0 {
			tool = targets[at].Tool
		}
		targets = []policy.Target{srv.target(tool)}
	}
	return v.explainEach(source, targets), nil
}

func (v View) explainEach(source Source, targets []policy.Target) []Explanation {
	rows := make([]Explanation, len(targets))
	for i, t := range targets {
		rows[i] = Explanation{Decision: v.grant.Decide(t), Source: source}
		rows[i].Tool = text.Chars(t.Tool, policy.MaxPatternChars)
	}
	return rows
}

// pageByPosition returns a page of a list that is made anew for each request.
func pageByPosition[T any](rows []T, r paging.Request) (paging.Of[T], error) {
	position, err := r.Position()
	if err != nil {
		return paging.Of[T]{}, err
	}
	last := -1
	if position != "" {
		if last, err = strconv.Atoi(position); err != nil || last < 0 {
			return paging.Of[T]{}, errBadCursor
		}
	}
	places := func(yield func(int, error) bool) {
		for i := min(last, len(rows)) + 1; i < len(rows); i++ {
			if !yield(i, nil) {
				return
			}
		}
	}
	return paging.Take(r, places, strconv.Itoa, func(i int) (T, bool, error) { return rows[i], true, nil })
}
