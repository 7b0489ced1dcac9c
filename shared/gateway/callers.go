package gateway

import (
	"context"
	"maps"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
	"perch/shared/gateway/policy"
	"perch/shared/search/index/terms"
	"perch/shared/store/paging"
)

// A configuration names keys by label and people by address, and may be applied
// before they exist. Such a filter waits under that name, where it binds whoever
// comes to have it, and moves to their ids at the next change of the policy.

// callers are a workspace's keys that are not revoked, and its people.
type callers struct {
	keysByLabel   map[string][]string
	labelByKey    map[string]string
	personByEmail map[string]string
}

func (s *Service) loadCallers(ctx context.Context, workspace string) (callers, error) {
	c := callers{keysByLabel: map[string][]string{}, labelByKey: map[string]string{}, personByEmail: map[string]string{}}
	keys, keysErr := s.Access.Keys(ctx, workspace, paging.Request{Limit: paging.Whole})
	for _, key := range keys.Rows {
		if !key.Revoked {
			c.keysByLabel[key.Label] = append(c.keysByLabel[key.Label], key.KeyID)
			c.labelByKey[key.KeyID] = key.Label
		}
	}
	people, peopleErr := s.Access.People(ctx, workspace)
	for _, person := range people {
		c.personByEmail[person.Email] = person.PersonID
	}
	return c, fault.First(keysErr, peopleErr)
}

// keysNamed returns the places in a policy that an id or a label stands for.
func (c callers) keysNamed(name string) []string {
	name = strings.TrimSpace(name)
	if _, isID := c.labelByKey[name]; isID {
		return []string{name}
	}
	if ids := c.keysByLabel[name]; ids != nil {
		return ids
	}
	return []string{policy.ByLabel + name}
}

func (c callers) labelOf(id string) string {
	if label, exists := c.labelByKey[id]; exists {
		return label
	}
	return strings.TrimPrefix(id, policy.ByLabel)
}

// personNamed returns the place in a policy that an address stands for.
func (c callers) personNamed(email string) string {
	if id, exists := c.personByEmail[email]; exists {
		return id
	}
	return policy.ByEmail + email
}

// bind moves the waiting filters to the keys and people that have come, unless they have their own.
func (c callers) bind(p policy.Policy) {
	move := func(filters map[string]policy.Filter, name string, ids ...string) {
		f, waits := filters[name]
		delete(filters, name)
		for _, id := range ids {
			if waits && filters[id].Empty() {
				filters[id] = f
			}
		}
	}
	for label, ids := range c.keysByLabel {
		move(p.Keys, policy.ByLabel+label, ids...)
	}
	for email, id := range c.personByEmail {
		move(p.People, policy.ByEmail+email, id)
	}
}

// bindWaiting is bind, which reads nothing if no filter waits.
func (s *Service) bindWaiting(ctx context.Context, workspace string, p policy.Policy) error {
	if !p.HasWaiting() {
		return nil
	}
	c, err := s.loadCallers(ctx, workspace)
	if err == nil {
		c.bind(p)
	}
	return err
}

// checkName refuses a filter for a name that is probably mistyped, and notes one that will wait.
func (s storedFilters) checkName(slot filterSlot, f policy.Filter, p *plan.Plan) error {
	var others []string
	switch {
	case slot.title == "":
		return fault.Invalid("", "A filter needs the name of its %s", slot.kind)
	case slot.kind == serverKind:
		return checkFilteredServer(slot.id, f)
	case strings.HasPrefix(slot.id, policy.ByLabel):
		others = slices.DeleteFunc(slices.Sorted(maps.Keys(s.keysByLabel)), func(label string) bool { return !s.Keys[s.keysByLabel[label][0]].Empty() })
		p.Note("No key is labelled %q yet. Its filter binds the keys that are made with that label.", slot.title)
	case strings.HasPrefix(slot.id, policy.ByEmail):
		if access.CheckEmail("", slot.title) != nil {
			return fault.Invalid("", "%.200q is not one plain e-mail address, such as ada@example.com", slot.title)
		}
		others = slices.DeleteFunc(slices.Sorted(maps.Keys(s.personByEmail)), func(email string) bool { return !s.People[s.personByEmail[email]].Empty() })
		p.Note("%s is not in the workspace yet. Their filter binds them when they join.", slot.title)
	}
	if _, waits := slot.filters(s.Policy)[slot.id]; waits {
		return nil
	}
	for _, other := range others {
		if isSlipOf(slot.title, other) {
			return fault.Invalid("", "There is no %s %q; did you mean %q? If not, add that %[1]s first", slot.kind, slot.title, other)
		}
	}
	return fault.MaxChars("", slot.title, policy.MaxPatternChars)
}

// checkFilteredServers refuses a new filter that was probably meant for one of the workspace's servers,
// which it would leave open. Any other name may be that of a stdio server.
func (s storedFilters) checkFilteredServers(filters map[string]policy.Filter, existing []record, wanted []NewServer) error {
	for _, name := range slices.Sorted(maps.Keys(filters)) {
		_, stored := s.Servers[name]
		isServer := slices.ContainsFunc(existing, func(r record) bool { return strings.EqualFold(r.Name, name) }) ||
			slices.ContainsFunc(wanted, func(in NewServer) bool { return strings.EqualFold(in.Name, name) })
		if stored || isServer || strings.Contains(name, "*") {
			continue
		}
		for _, other := range existing {
			if _, filtered := filters[other.Name]; !filtered && isSlipOf(name, other.Name) {
				return plan.At("policy.servers."+name, fault.Invalid("", "There is no server %q; did you mean %q? If not, add %q: {} beside it", name, other.Name, other.Name))
			}
		}
	}
	return nil
}

func isSlipOf(written, name string) bool {
	return strings.EqualFold(name, written) || len(name) >= minTypoBytes && terms.Within(name, written, 1)
}

// minTypoBytes keeps short labels, such as ci1 and ci2, from being taken for typos of each other.
const minTypoBytes = 6
