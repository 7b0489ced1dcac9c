package gateway

import (
	"context"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
)

// Filter allows and denies by pattern, in which * stands for any text. A deny
// outranks an allow, and an empty Allow allows all.
type Filter struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Grant is the part of a workspace's policy that binds one key.
type Grant struct {
	// Servers holds, by server, patterns for its tools' own names.
	Servers map[string]Filter `json:"servers,omitempty"`
	// Key holds patterns for server__tool, or for a server as a whole.
	Key Filter `json:"key"`
	// Imported keys come from MCPolly, whose clients approve every tool
	// unasked. For them an empty Key.Allow allows nothing.
	Imported bool `json:"imported,omitempty"`
}

// Allows reports whether the key may call a server's tool, named as the server
// names it. An empty tool stands for the server's resources and prompts, which
// go to the keys that have the server as a whole.
func (g Grant) Allows(server, tool string) bool {
	if g.Imported && len(g.Key.Allow) == 0 {
		return false
	}
	if len(g.Servers)+len(g.Key.Allow)+len(g.Key.Deny) == 0 {
		return true
	}
	whole, prefixed := server+separator+tool, Prefixed(server, tool)
	return g.Key.passes(server, whole, prefixed) && (tool == "" || g.Servers[server].passes(tool, whole, prefixed))
}

// passes judges a thing that goes by several names.
func (f Filter) passes(names ...string) bool {
	matches := func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return match(pattern, name) })
	}
	return !slices.ContainsFunc(f.Deny, matches) && (len(f.Allow) == 0 || slices.ContainsFunc(f.Allow, matches))
}

// match is a glob in which only * is special: names hold slashes, dots and
// brackets, all of which path.Match would read as syntax.
func match(pattern, name string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		var part string
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Reaches reports whether some tool of a server could be allowed, which can be
// known before the server is asked for its tools.
func (g Grant) Reaches(server string) bool {
	prefix := server + separator
	if g.Imported && len(g.Key.Allow) == 0 || !(Filter{Deny: g.Key.Deny}).passes(server, prefix) {
		return false
	}
	return len(g.Key.Allow) == 0 || slices.ContainsFunc(g.Key.Allow, func(pattern string) bool {
		head, _, wild := strings.Cut(pattern, "*")
		return pattern == server || strings.HasPrefix(head, prefix) || wild && strings.HasPrefix(prefix, head)
	})
}

// check is Allows with the reason for a refusal.
func (g Grant) check(server, tool string) error {
	switch {
	case g.Allows(server, tool):
		return nil
	case g.Imported && len(g.Key.Allow) == 0:
		return fault.Forbidden("This key was imported from MCPolly, and may use no other server's tools until an admin allows it on Perch's Policy page")
	case tool == "":
		return fault.Forbidden("The workspace's policy does not allow this key to use server %s", server)
	}
	return fault.Forbidden("The workspace's policy does not allow this key to call %.200s on server %s", tool, server)
}

// Policy says who may call what in a workspace. A call must pass its server's
// filter and its key's.
type Policy struct {
	// Servers can also name those that Perch does not store: the catalog's, and
	// the stdio servers of perch connect.
	Servers map[string]Filter `json:"servers" doc:"By server name. Patterns match a tool's name."`
	Keys    map[string]Filter `json:"keys" doc:"By key id. Patterns match a server's name, or server__tool."`
}

func (p Policy) grant(key access.Principal) Grant {
	return Grant{Servers: p.Servers, Key: p.Keys[key.Via.KeyID], Imported: key.Via.Imported}
}

const (
	maxPatterns     = 500
	maxPatternChars = 300
	maxPolicyBytes  = 256 << 10
)

// Policy returns a workspace's policy.
func (s *Service) Policy(ctx context.Context, workspace string) (Policy, error) {
	policy, _, err := s.loadPolicy(ctx, workspace)
	return policy, err
}

func (s *Service) loadPolicy(ctx context.Context, workspace string) (Policy, table.Item, error) {
	policy, it, err := table.Load[Policy](ctx, s.table, policyKey(workspace))
	if !it.Exists() {
		policy = Policy{Servers: map[string]Filter{}, Keys: map[string]Filter{}}
	}
	return policy, it, err
}

// Grant returns the policy that binds a key.
func (s *Service) Grant(ctx context.Context, key access.Principal) (Grant, error) {
	policy, err := s.Policy(ctx, key.Workspace)
	return policy.grant(key), err
}

// SetServerFilter replaces a server's filter. An empty one removes it.
func (s *Service) SetServerFilter(ctx context.Context, by access.Principal, server string, f Filter) (Policy, error) {
	if server = strings.TrimSpace(server); server == "" {
		return Policy{}, fault.Invalid("server", "server is required")
	}
	if err := fault.MaxChars("server", server, maxPatternChars); err != nil {
		return Policy{}, err
	}
	audit := by.Audit(s.now(), "set the policy of server", server)
	return s.setFilter(ctx, by.Workspace, server, f, audit, func(p Policy) map[string]Filter { return p.Servers })
}

// SetKeyFilter replaces the filter of one of the workspace's keys. An empty
// one removes it.
func (s *Service) SetKeyFilter(ctx context.Context, by access.Principal, keyID string, f Filter) (Policy, error) {
	key, err := s.access.Key(ctx, by.Workspace, keyID) // a mistyped id would leave the intended key unfiltered
	if err != nil {
		return Policy{}, err
	}
	audit := by.Audit(s.now(), "set the policy of key", key.Label)
	return s.setFilter(ctx, by.Workspace, keyID, f, audit, func(p Policy) map[string]Filter { return p.Keys })
}

func (s *Service) setFilter(ctx context.Context, workspace, name string, f Filter, audit table.Op, in func(Policy) map[string]Filter) (policy Policy, err error) {
	if f.Allow, err = cleanPatterns("allow", f.Allow); err != nil {
		return Policy{}, err
	}
	if f.Deny, err = cleanPatterns("deny", f.Deny); err != nil {
		return Policy{}, err
	}
	err = table.Retry(ctx, func() error {
		var it table.Item
		if policy, it, err = s.loadPolicy(ctx, workspace); err != nil {
			return err
		}
		if in(policy)[name] = f; len(f.Allow)+len(f.Deny) == 0 {
			delete(in(policy), name)
		}
		if err := fault.MaxBytes("the whole policy", string(upstream.Encode(policy)), maxPolicyBytes); err != nil {
			return err
		}
		return s.table.Write(ctx, table.Put(it.With(policy)), audit)
	})
	return policy, err
}

func cleanPatterns(field string, patterns []string) (clean []string, err error) {
	if len(patterns) > maxPatterns {
		return nil, fault.Invalid(field, "%s has %d patterns; the limit is %d", field, len(patterns), maxPatterns)
	}
	for _, pattern := range patterns {
		if err := fault.MaxChars(field, pattern, maxPatternChars); err != nil {
			return nil, err
		}
		if pattern = strings.TrimSpace(pattern); pattern != "" && !slices.Contains(clean, pattern) {
			clean = append(clean, pattern)
		}
	}
	return clean, nil
}
