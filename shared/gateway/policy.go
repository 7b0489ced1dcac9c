package gateway

import (
	"context"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

const maxPolicyBytes = 256 << 10

// Policy returns a workspace's policy.
func (s *Service) Policy(ctx context.Context, workspace string) (policy.Policy, error) {
	p, _, err := s.loadPolicy(ctx, workspace)
	return p, err
}

func (s *Service) loadPolicy(ctx context.Context, workspace string) (policy.Policy, table.Item, error) {
	p, it, err := table.Load[policy.Policy](ctx, s.Table, policyKey(workspace))
	if !it.Exists() {
		p = policy.Policy{Servers: map[string]policy.Filter{}, Keys: map[string]policy.Filter{}}
	}
	return p, it, err
}

// Grant returns the policy that applies to a key.
func (s *Service) Grant(ctx context.Context, key access.Principal) (policy.Grant, error) {
	p, err := s.Policy(ctx, key.Workspace)
	return p.Grant(key), err
}

// SetServerFilter replaces a server's filter. An empty one removes it.
func (s *Service) SetServerFilter(ctx context.Context, by access.Principal, server string, f policy.Filter) (policy.Policy, error) {
	server = strings.TrimSpace(server)
	if server == "" {
		return policy.Policy{}, fault.Invalid("server", "server is required")
	}
	if err := fault.MaxChars("server", server, policy.MaxPatternChars); err != nil {
		return policy.Policy{}, err
	}
	return s.setFilter(ctx, by, server, f, "set the policy of server", server, func(p policy.Policy) map[string]policy.Filter { return p.Servers })
}

// SetKeyFilter replaces the filter of one of the workspace's keys. An empty
// one removes it.
func (s *Service) SetKeyFilter(ctx context.Context, by access.Principal, keyID string, f policy.Filter) (policy.Policy, error) {
	key, err := s.Access.Key(ctx, by.Workspace, keyID) // a mistyped id would leave the intended key unfiltered
	if err != nil {
		return policy.Policy{}, err
	}
	return s.setFilter(ctx, by, keyID, f, "set the policy of key", key.Label, func(p policy.Policy) map[string]policy.Filter { return p.Keys })
}

func (s *Service) setFilter(ctx context.Context, by access.Principal, name string, f policy.Filter, action, subject string, filters func(policy.Policy) map[string]policy.Filter) (p policy.Policy, err error) {
	if f, err = f.Clean(); err != nil {
		return p, err
	}
	err = table.Retry(ctx, func() error {
		var it table.Item
		if p, it, err = s.loadPolicy(ctx, by.Workspace); err != nil {
			return err
		}
		audit, err := by.AuditEdit(s.Now(), action, subject, filters(p)[name].Settings(), f.Settings())
		if err != nil {
			return err
		}
		filters(p)[name] = f
		if len(f.Allow)+len(f.Deny) == 0 {
			delete(filters(p), name)
		}
		if err := fault.MaxBytes("the whole policy", string(mcp.Encode(p)), maxPolicyBytes); err != nil {
			return err
		}
		return s.Table.Write(ctx, table.Put(it.With(p)), audit)
	})
	return p, err
}
