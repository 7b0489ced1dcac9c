// Package sealing is what people can see of the vault, and do to it: which of a
// workspace's secrets cannot be read, and rotating the key. How secrets are
// sealed belongs to package vault, and which there are to the domains.
package sealing

import (
	"context"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/store/vault"
)

// Service serves every workspace.
type Service struct {
	Vault *vault.Vault
	Now   func() time.Time
}

// Key describes the sealing key. It holds nothing secret.
type Key struct {
	Source    string    `json:"source" doc:"Where the key is kept"`
	Given     bool      `json:"given" doc:"The key is PERCH_SEALING_KEY, which a rotation does not change"`
	RotatedAt time.Time `json:"rotated_at,omitzero"`
	Resealing bool      `json:"resealing" doc:"The migration job has yet to seal the secrets again, after a rotation"`
}

// Key returns the state of the sealing key.
func (s Service) Key(ctx context.Context) (Key, error) {
	status, err := s.Vault.Status(ctx)
	return Key(status), err
}

// Rotate replaces the sealing key, for all workspaces.
func (s Service) Rotate(ctx context.Context, by access.Principal) (Key, error) {
	if err := s.Vault.Rotate(ctx, by.Audit(s.Now(), "rotated", "the sealing key")); err != nil {
		return Key{}, fmt.Errorf("rotate the sealing key: %w", err)
	}
	return s.Key(ctx)
}

// Unreadable names the workspace's secrets that cannot be read now.
func (s Service) Unreadable(ctx context.Context, workspace string) ([]string, error) {
	return s.Vault.Unreadable(ctx, workspace)
}

// Lost counts the workspace's secrets that cannot be read, for a page that is
// built often: while the key is there, it reads none of them.
func (s Service) Lost(ctx context.Context, workspace string) (int, error) {
	lacking, err := s.Vault.LacksKey(ctx)
	if err != nil || !lacking {
		return 0, err
	}
	names, err := s.Unreadable(ctx, workspace)
	return len(names), err
}
