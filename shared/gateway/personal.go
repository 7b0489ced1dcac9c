package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/gateway/account"
	"perch/shared/search/index"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// personalLists is what a server has listed to one holder of a personal account.
// Only that holder's requests see it, in place of what the server lists to anyone.
type personalLists struct {
	Holder  string `json:"holder"`
	Binding string `json:"binding"`
	listState
}

func personalKey(workspace, server, holder string) table.Key {
	return table.Key{PK: workspace + "#MCP#personal", SK: table.Hash(server) + "#" + holder}
}

func (r record) seenBy(p personalLists) record {
	r.listState, r.listedTo = p.listState, p.Holder
	return r
}

// withPersonalLists returns the server as the item at a personalKey has it, if there is one.
func (srv Offer) withPersonalLists(it table.Item) (Offer, error) {
	p, err := table.Decode[personalLists](it)
	if err == nil && p.Binding == srv.binding() {
		srv.record = srv.seenBy(p)
	}
	return srv, err
}

// asSeenBy returns the servers with the lists that the caller's own accounts have
// read. It returns table.ErrConflict if those changed meanwhile.
func (s *Service) asSeenBy(ctx context.Context, caller access.Principal, servers []Offer) ([]Offer, error) {
	var personal []int
	for i, srv := range servers {
		if srv.accountKind() == account.Personal {
			personal = append(personal, i)
		}
	}
	if len(personal) == 0 {
		return servers, nil
	}
	holder, err := s.holderOf(ctx, caller, account.Personal)
	if err != nil || holder == "" {
		return servers, err
	}
	keys := make([]table.Key, len(personal))
	for n, i := range personal {
		keys[n] = personalKey(caller.Workspace, servers[i].Name, holder)
	}
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("load personal lists: %w", err)
	}
	seen := slices.Clone(servers)
	var loads errgroup.Group
	loads.SetLimit(parallelReads)
	for n, i := range personal {
		loads.Go(func() (err error) {
			seen[i], err = seen[i].withPersonalLists(items[n])
			if err == nil {
				seen[i].prepared, err = s.offerOf(ctx, seen[i].record)
			}
			return err
		})
	}
	return seen, loads.Wait()
}

// offersFor is loadOffers with the caller's own lists.
func (s *Service) offersFor(ctx context.Context, caller access.Principal) (servers []Offer, c config, err error) {
	err = table.Retry(ctx, func() error {
		servers, c, err = s.loadOffers(ctx, caller.Workspace)
		if err == nil {
			servers, err = s.asSeenBy(ctx, caller, servers)
		}
		return err
	})
	return servers, c, err
}

// allPersonalLists returns the server as each holder has it.
func (s *Service) allPersonalLists(ctx context.Context, server record) (seen []record, err error) {
	first := personalKey(server.Workspace, server.Name, "")
	all, err := table.Records[personalLists](ctx, s.Table, table.Query{PK: first.PK, Prefix: first.SK})
	for _, p := range all {
		if p.Binding == (Offer{record: server}).binding() {
			seen = append(seen, server.seenBy(p))
		}
	}
	return seen, err
}

// updatePersonal is update for a holder's lists. It does nothing once their account is gone.
func (s *Service) updatePersonal(ctx context.Context, server record, holder string, change func(*record) ([]table.Op, error)) error {
	binding := Offer{record: server}.binding()
	return table.Retry(ctx, func() error {
		items, err := s.Table.Get(ctx, accountKeys(server.Workspace, server.Name, holder, account.Personal)...)
		if err != nil {
			return err
		}
		held, err := account.Decode(items[0], binding)
		if err != nil || !held.Exists() {
			return err
		}
		stored, err := table.Decode[personalLists](items[1])
		if err != nil {
			return err
		}
		stored.Holder = holder
		before := server.seenBy(stored)
		after := before
		if stored.Binding != binding {
			after.listState = listState{}
		}
		ops, err := change(&after)
		if err != nil {
			return err
		}
		after.revise(before, s.Now())
		put := table.Put(items[1].With(personalLists{Holder: holder, Binding: binding, listState: after.listState}))
		return s.Table.Write(ctx, slices.Concat(ops, before.dropCopies(after), []table.Op{put, table.Present(items[0].Key)})...)
	})
}

// refreshPersonal is refresh with one holder's account.
func (s *Service) refreshPersonal(ctx context.Context, server record, held account.Account) error {
	if server.Disabled {
		return nil
	}
	srv := Offer{record: server, callerAccount: callerAccount{holder: held.Holder, account: held, loaded: true}}
	read, err := s.timedRead(ctx, srv)
	if vault.IsUnreadable(err) {
		return nil // the server's health says so
	} else if err != nil {
		return err
	}
	return s.storeRead(read, func(read listRead) error {
		return s.updatePersonal(ctx, server, held.Holder, func(r *record) ([]table.Op, error) {
			ops, fresh := s.takeRead(ctx, r, read)
			if !fresh {
				return nil, nil
			}
			more, err := s.approveVetted(ctx, r, read.lists)
			return append(ops, more...), err
		})
	})
}

// dropPersonal returns the writes that delete what a server has listed to an account.
func (s *Service) dropPersonal(ctx context.Context, a account.Account) ([]table.Op, error) {
	p, it, err := table.Load[personalLists](ctx, s.Table, personalKey(a.Workspace, a.Server, a.Holder))
	stored := record{Workspace: a.Workspace, Name: a.Server}.seenBy(p)
	return append(stored.dropCopies(record{}), table.Delete(it)), err
}

// personalIndex has the tools that a holder's own accounts list. It is made by their first search.
func (s *Service) personalIndex(workspace, holder string) *index.Index {
	return s.Indexes.Index("tools/" + workspace + "/" + holder)
}

// searchPersonal ranks the view's tools that are one holder's alone.
func (s *Service) searchPersonal(ctx context.Context, caller access.Principal, view View, query string, limit int) (ToolHits, error) {
	isCommon := func(srv Offer) bool { return srv.listedTo == "" }
	view.servers = slices.DeleteFunc(slices.Clone(view.servers), isCommon)
	if len(view.servers) == 0 {
		return ToolHits{}, nil
	}
	holder := view.servers[0].listedTo
	state := stateOf(slices.DeleteFunc(slices.Clone(view.all), isCommon))
	own := toolSource{name: caller.Workspace + "/" + holder, index: s.personalIndex(caller.Workspace, holder), load: func(ctx context.Context) ([]Offer, error) {
		servers, _, err := s.offersFor(ctx, caller)
		return slices.DeleteFunc(servers, func(srv Offer) bool { return srv.listedTo != holder }), err
	}}
	return view.search(ctx, own.index, query, limit, func() error { return s.keepCurrent(ctx, own, state) })
}

// needsAccount reports whether a failure is one that pressing Connect mends.
func needsAccount(failure error) bool {
	_, dead := errors.AsType[*account.ReconnectError](failure)
	return dead || errors.Is(failure, errNeedsAccount)
}
