package gateway

import (
	"context"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

const maxPolicyBytes = 256 << 10

// Policy is a workspace's filters, as admins read them.
type Policy struct {
	Servers map[string]FilterStatus `json:"servers" doc:"By server name. Patterns match a tool's name."`
	Keys    map[string]FilterStatus `json:"keys" doc:"By key id, or as label:NAME for a key that is not made yet. Patterns match a server's name or server__tool, and in a deny or an ask also a tool's name."`
	People  map[string]FilterStatus `json:"people" doc:"By e-mail address, with patterns as for a key. It binds all of that person's keys and tokens."`
}

// FilterStatus is a stored filter, and how it fits the servers that there are today.
type FilterStatus struct {
	policy.Filter
	Unmatched []string `json:"unmatched,omitempty" doc:"Its patterns that match no server or tool that Perch knows of. They still apply to stdio servers, and to what is added later."`
}

// Policy returns the policy of a caller's workspace.
func (s *Service) Policy(ctx context.Context, caller access.Principal) (Policy, error) {
	known, stored, err := s.knownTargets(ctx, caller)
	if err != nil {
		return Policy{}, err
	}
	if err := s.bindWaiting(ctx, caller.Workspace, stored); err != nil {
		return Policy{}, err
	}
	shown := Policy{Servers: map[string]FilterStatus{}, Keys: map[string]FilterStatus{}, People: map[string]FilterStatus{}}
	for server, f := range stored.Servers {
		shown.Servers[server] = FilterStatus{Filter: f, Unmatched: policy.ServerVocabulary(server, known).Unmatched(f)}
	}
	callers := policy.CallerVocabulary(known)
	for id, f := range stored.Keys {
		shown.Keys[id] = FilterStatus{Filter: f, Unmatched: callers.Unmatched(f)}
	}
	if len(stored.People) == 0 {
		return shown, nil
	}
	for id, f := range stored.People {
		if email, waits := strings.CutPrefix(id, policy.ByEmail); waits {
			shown.People[email] = FilterStatus{Filter: f, Unmatched: callers.Unmatched(f)}
		}
	}
	people, err := s.Access.People(ctx, caller.Workspace)
	for _, person := range people {
		if f, filtered := stored.People[person.PersonID]; filtered {
			shown.People[person.Email] = FilterStatus{Filter: f, Unmatched: callers.Unmatched(f)}
		}
	}
	return shown, err
}

// knownTargets returns each server and tool of a workspace that a caller may know of, and its policy.
func (s *Service) knownTargets(ctx context.Context, caller access.Principal) (known []policy.Target, _ policy.Policy, _ error) {
	servers, c, err := s.offersFor(ctx, caller)
	if err != nil {
		return nil, policy.Policy{}, err
	}
	public, err := s.knownListings(ctx, caller.Workspace, c.policy)
	if err != nil {
		return nil, policy.Policy{}, err
	}
	for _, srv := range servers {
		known = append(known, srv.targets()...)
	}
	for _, listing := range public {
		known = append(known, listing.targets()...)
	}
	return known, c.policy, nil
}

func (s *Service) loadPolicy(ctx context.Context, workspace string) (policy.Policy, table.Item, error) {
	p, it, err := table.Load[policy.Policy](ctx, s.Table, policyKey(workspace))
	for _, filters := range []*map[string]policy.Filter{&p.Servers, &p.Keys, &p.People} {
		if *filters == nil {
			*filters = map[string]policy.Filter{}
		}
	}
	return p, it, err
}

// putPolicy is the write that replaces the policy that was read as it.
func putPolicy(it table.Item, p policy.Policy) (table.Op, error) {
	return table.Put(it.With(p)), fault.MaxBytes("the whole policy", string(mcp.Encode(p)), maxPolicyBytes)
}

// Grant returns the policy that applies to a caller.
func (s *Service) Grant(ctx context.Context, caller access.Principal) (policy.Grant, error) {
	p, _, err := s.loadPolicy(ctx, caller.Workspace)
	return p.Grant(caller), err
}

// ServerFilter returns the filter that is stored under a server's name.
func (s *Service) ServerFilter(ctx context.Context, workspace, server string) (policy.Filter, error) {
	p, _, err := s.loadPolicy(ctx, workspace)
	return p.Servers[server], err
}

// SetServerFilter replaces a server's filter. An empty one removes it.
func (s *Service) SetServerFilter(ctx context.Context, by access.Principal, server string, f policy.Filter) (Policy, error) {
	server = strings.TrimSpace(server)
	if err := checkFilteredServer(server, f); err != nil {
		return Policy{}, err
	}
	return s.setFilter(ctx, by, f, serverSlot(server))
}

// SetAskUnlessReadOnly turns that switch in the filter of one of the workspace's servers, and keeps the rest of the filter.
func (s *Service) SetAskUnlessReadOnly(ctx context.Context, by access.Principal, server string, on bool) error {
	if _, _, err := s.loadServer(ctx, by.Workspace, server); err != nil {
		return err
	}
	return s.changeFilter(ctx, by, serverSlot(server), func(f policy.Filter) policy.Filter {
		f.AskUnlessReadOnly = on
		return f
	})
}

func serverSlot(server string) filterSlot {
	return filterSlot{
		kind: serverKind, id: server, title: server,
		filters:    func(p policy.Policy) map[string]policy.Filter { return p.Servers },
		vocabulary: func(known []policy.Target) policy.Vocabulary { return policy.ServerVocabulary(server, known) },
	}
}

func keySlot(id, label string) filterSlot {
	return filterSlot{
		kind: "key", id: id, title: label,
		filters:    func(p policy.Policy) map[string]policy.Filter { return p.Keys },
		vocabulary: policy.CallerVocabulary,
	}
}

func personSlot(id, email string) filterSlot {
	return filterSlot{
		kind: "person", id: id, title: email,
		filters:    func(p policy.Policy) map[string]policy.Filter { return p.People },
		vocabulary: policy.CallerVocabulary,
	}
}

// checkFilteredServer refuses a filter on a name that no server can have.
func checkFilteredServer(server string, f policy.Filter) error {
	if server == "" {
		return fault.Invalid("server", "server is required")
	}
	if err := fault.MaxChars("server", server, policy.MaxPatternChars); err != nil {
		return err
	}
	switch {
	case f.Empty(): // any name's filter can be removed
		return nil
	case strings.ContainsAny(server, " \t\r\n,;"):
		return fault.Invalid("server", "server must be one name without spaces; a stdio server called %q goes by %q", server, ServerName(server))
	case !strings.ContainsAny(server, "/*") && CheckServerName(server) != nil:
		return fault.Invalid("server", "no server can be named %q; a stdio server called that goes by %q", server, ServerName(server))
	}
	return nil
}

// SetKeyFilter replaces the filter of one of the workspace's keys. An empty
// one removes it.
func (s *Service) SetKeyFilter(ctx context.Context, by access.Principal, keyID string, f policy.Filter) (Policy, error) {
	key, err := s.Access.Key(ctx, by.Workspace, keyID) // a mistyped id would leave the intended key unfiltered
	if err != nil {
		return Policy{}, err
	}
	return s.setFilter(ctx, by, f, keySlot(keyID, key.Label))
}

// SetPersonFilter replaces the filter of a person, which binds every credential
// of theirs. It is stored by id, so it outlasts a change of address. An empty one removes it.
func (s *Service) SetPersonFilter(ctx context.Context, by access.Principal, email string, f policy.Filter) (Policy, error) {
	person, err := s.Access.OwnerByEmail(ctx, by.Workspace, email)
	if err != nil {
		return Policy{}, err
	}
	return s.setFilter(ctx, by, f, personSlot(person.ID, person.Email))
}

// filterSlot is the place of one filter in the policy.
type filterSlot struct {
	// kind and title name it in the audit log.
	kind, id, title string
	filters         func(policy.Policy) map[string]policy.Filter
	vocabulary      func(known []policy.Target) policy.Vocabulary
}

func (s *Service) setFilter(ctx context.Context, by access.Principal, f policy.Filter, slot filterSlot) (Policy, error) {
	f, err := f.Clean()
	if err != nil {
		return Policy{}, err
	}
	if err := s.changeFilter(ctx, by, slot, func(policy.Filter) policy.Filter { return f }); err != nil {
		return Policy{}, err
	}
	return s.Policy(ctx, by)
}

func (s *Service) changeFilter(ctx context.Context, by access.Principal, slot filterSlot, change func(policy.Filter) policy.Filter) error {
	known, _, err := s.knownTargets(ctx, by)
	if err != nil {
		return err
	}
	if err := s.storeFilter(ctx, by, slot, change, slot.vocabulary(known).Check); err != nil {
		return err
	}
	return s.recognise(ctx, by.Workspace)
}

// storeChecked stores a filter that a plan has checked.
func (s *Service) storeChecked(ctx context.Context, by access.Principal, slot filterSlot, f policy.Filter) error {
	return s.storeFilter(ctx, by, slot, func(policy.Filter) policy.Filter { return f }, func(_, _ policy.Filter) error { return nil })
}

func (s *Service) storeFilter(ctx context.Context, by access.Principal, slot filterSlot, change func(policy.Filter) policy.Filter, check func(f, before policy.Filter) error) error {
	return table.Retry(ctx, func() error {
		p, it, err := s.loadPolicy(ctx, by.Workspace)
		if err != nil {
			return err
		}
		if err := s.bindWaiting(ctx, by.Workspace, p); err != nil {
			return err
		}
		filters := slot.filters(p)
		before := filters[slot.id]
		f := change(before)
		audit, err := by.AuditEdit(s.Now(), "set the policy of "+slot.kind, slot.title, before.Settings(), f.Settings())
		if err != nil {
			return err
		}
		if err := check(f, before); err != nil {
			return err
		}
		filters[slot.id] = f
		if f.Empty() {
			delete(filters, slot.id)
		}
		put, err := putPolicy(it, p)
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, put, audit)
	})
}

// narrowFilter returns the writes that add f to the filter that a server's name may already have.
func (s *Service) narrowFilter(ctx context.Context, by access.Principal, server string, f policy.Filter) ([]table.Op, error) {
	if f.Empty() {
		return nil, nil
	}
	p, it, err := s.loadPolicy(ctx, by.Workspace)
	if err != nil {
		return nil, err
	}
	stored := p.Servers[server]
	if len(f.Allow) > 0 && len(stored.Allow) > 0 && !slices.Equal(f.Allow, stored.Allow) {
		return nil, fault.Conflict("The policy already has another allow list for a server named %s; remove that first", server)
	}
	p.Servers[server], err = stored.Narrowed(f).Clean()
	if err != nil {
		return nil, err
	}
	put, err := putPolicy(it, p)
	if err != nil {
		return nil, err
	}
	audit, err := by.AuditEdit(s.Now(), "set the policy of server", server, stored.Settings(), p.Servers[server].Settings())
	return []table.Op{put, audit}, err
}
