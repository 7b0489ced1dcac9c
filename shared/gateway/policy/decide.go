package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// Target is what a caller wants to use, with the facts about it that no filter holds.
type Target struct {
	Server string
	// Aliases are the server's other names, such as its name in the catalog.
	// They can lead to a refusal, and never to an allowance.
	Aliases []string
	// Tool is the server's own name for it. Empty stands for the server's
	// resources and prompts, which go to callers who have the server as a whole.
	Tool string
	// ReadOnly is set if the server is known to mark the tool so.
	ReadOnly bool
	Disabled bool
	// Held is set for what is new on a server whose changes wait for an admin.
	Held bool
	// CatalogRefusal is why the catalog withholds the server, if it does.
	CatalogRefusal string
}

// Verdict is what becomes of a call.
type Verdict string

// The verdicts.
const (
	Allowed Verdict = "allowed"
	// Ask holds each call until a person approves it.
	Ask    Verdict = "ask"
	Denied Verdict = "denied"
)

// Cause is what settled a verdict.
type Cause string

// The causes.
const (
	ByDefault      Cause = "default"
	ByKeyFilter    Cause = "key_filter"
	ByPersonFilter Cause = "person_filter"
	ByServerFilter Cause = "server_filter"
	ByImportedKey  Cause = "imported_key"
	ByDisabling    Cause = "disabled"
	ByHold         Cause = "held"
	ByCatalog      Cause = "catalog"
)

// Decision is a verdict on a target, with its reason. The zero value allows nothing.
type Decision struct {
	Server    string    `json:"server"`
	Tool      string    `json:"tool,omitempty" doc:"Without one, the server as a whole is meant, with its resources and prompts."`
	Verdict   Verdict   `json:"verdict" enum:"allowed,ask,denied"`
	Cause     Cause     `json:"cause" enum:"default,key_filter,person_filter,server_filter,imported_key,disabled,held,catalog"`
	Reason    string    `json:"reason"`
	Approvers Approvers `json:"approvers,omitempty" enum:"owner,admins" doc:"Who may approve a call, if the verdict is ask."`
}

// Listed reports whether the caller is shown the target, in lists and searches.
func (d Decision) Listed() bool { return d.Verdict == Allowed || d.Verdict == Ask }

// Err is nil if a call may go ahead now, with no approval, and otherwise the fault that refuses it.
func (d Decision) Err() error {
	switch {
	case d.Verdict == Allowed:
		return nil
	case d.Verdict == Ask:
		return fault.Forbidden("A call of %.200s on server %s needs a person's approval. %s", d.Tool, d.Server, d.Reason)
	case d.Cause == ByDisabling, d.Cause == ByHold:
		return fault.Conflict("%s", d.Reason)
	case d.Cause == ByImportedKey:
		return fault.Forbidden("%s", d.Reason)
	case d.Cause == ByCatalog:
		return fault.Forbidden("Perch will not connect to %s. %s", d.Server, d.Reason)
	case d.Tool == "":
		return fault.Forbidden("The workspace's policy does not allow this key to use server %s. %s", d.Server, d.Reason)
	}
	return fault.Forbidden("The workspace's policy does not allow this key to call %.200s on server %s. %s", d.Tool, d.Server, d.Reason)
}

// Decide says whether the caller may use a target, and why. Any refusal
// outranks asking, which outranks every allowance. Filters come first, so that a
// caller learns nothing of a server that it may not use.
func (g Grant) Decide(t Target) Decision {
	decision := func(verdict Verdict, cause Cause, reason string) Decision {
		return Decision{Server: t.Server, Tool: t.Tool, Verdict: verdict, Cause: cause, Reason: reason}
	}
	if g.Closed() {
		return decision(Denied, ByImportedKey, "This key was imported from MCPolly, and may use no other server's tools until an admin allows it on Perch's Policy page.")
	}
	allowed := decision(Allowed, ByDefault, "No filter denies it.")
	filters := g.filtersOn(t)
	for _, f := range filters {
		if pattern, found := f.names.firstDeny(f.Deny); found {
			return decision(Denied, f.cause, fmt.Sprintf("%s denies %q.", f.title, pattern))
		}
		if len(f.Allow) == 0 {
			continue
		}
		pattern, found := f.names.firstAllow(f.Allow)
		if !found {
			return decision(Denied, f.cause, f.title+" has an allow list, and nothing in it matches.")
		}
		allowed = decision(Allowed, f.cause, fmt.Sprintf("%s allows %q.", f.title, pattern))
	}
	switch {
	case t.Disabled:
		return decision(Denied, ByDisabling, fmt.Sprintf("Server %s is disabled; an admin can enable it again.", t.Server))
	case t.Held:
		return decision(Denied, ByHold, fmt.Sprintf("This is new on server %s, and is held until an admin approves it.", t.Server))
	case t.CatalogRefusal != "":
		return decision(Denied, ByCatalog, t.CatalogRefusal)
	}
	if held, found := strictestAsk(filters, t); found {
		return held
	}
	return allowed
}

// strictestAsk returns the decision of the first filter that holds a target for
// the admins, or else of the first that holds it at all.
func strictestAsk(filters []appliedFilter, t Target) (held Decision, found bool) {
	for _, f := range filters {
		reason, asks := f.asks(t)
		if !asks || found && f.Approvers != Admins {
			continue
		}
		held = Decision{Server: t.Server, Tool: t.Tool, Verdict: Ask, Cause: f.cause, Reason: reason, Approvers: cmp.Or(f.Approvers, Owner)}
		found = true
		if held.Approvers == Admins {
			break
		}
	}
	return held, found
}

// asks reports whether the filter holds a target, and why. Only tools are held.
func (f appliedFilter) asks(t Target) (reason string, asks bool) {
	if t.Tool == "" {
		return "", false
	}
	if pattern, found := f.names.firstDeny(f.Ask); found {
		return fmt.Sprintf("%s asks for approval of %q.", f.title, pattern), true
	}
	if f.AskUnlessReadOnly && !t.ReadOnly {
		return f.title + " asks for approval of every tool that is not marked read-only.", true
	}
	return "", false
}

// Reach decides whether some tool of a server could be allowed, which can be
// known before the server is asked for its tools.
func (g Grant) Reach(server Target) Decision {
	server.Tool = ""
	g.Key, g.Person = g.Key.onServer(server.Server), g.Person.onServer(server.Server)
	return g.Decide(server)
}

// onServer returns the filter with the server as a whole allowed, if any tool of it could be.
func (f Filter) onServer(server string) Filter {
	prefix := strings.ToLower(server) + mcp.Separator
	opensPart := func(pattern string) bool {
		head, _, wild := strings.Cut(strings.ToLower(pattern), "*")
		return strings.HasPrefix(head, prefix) || wild && strings.HasPrefix(prefix, head)
	}
	if slices.ContainsFunc(f.Allow, opensPart) {
		f.Allow = append(slices.Clip(f.Allow), server)
	}
	return f
}

// appliedFilter is a filter, with the names by which it knows one target.
type appliedFilter struct {
	Filter
	cause Cause
	title string
	names names
}

// filtersOn returns the filters that have a say on a target, in a fixed order.
func (g Grant) filtersOn(t Target) (filters []appliedFilter) {
	if !g.Person.Empty() {
		filters = append(filters, appliedFilter{Filter: g.Person, cause: ByPersonFilter, title: "The person's filter", names: t.namesForCaller()})
	}
	if !g.Key.Empty() {
		filters = append(filters, appliedFilter{Filter: g.Key, cause: ByKeyFilter, title: "The key's filter", names: t.namesForCaller()})
	}
	if t.Tool == "" {
		return filters
	}
	var servers []string
	for server := range g.Servers {
		if t.IsServer(server) {
			servers = append(servers, server)
		}
	}
	slices.Sort(servers)
	for _, server := range servers {
		filters = append(filters, appliedFilter{Filter: g.Servers[server], cause: ByServerFilter, title: "The filter of server " + server, names: t.namesForServer()})
	}
	return filters
}
