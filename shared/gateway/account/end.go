package account

import (
	"context"
	"errors"
	"fmt"

	"perch/shared/gateway/oauthclient"
	"perch/shared/store/table"
)

// End revokes an account's tokens and deletes it, in one write with what with
// returns. The account goes even if the revocation fails, and unrevoked then says
// why. srv is zero if the server is gone. An account that has replaced a stays.
func (s *Service) End(ctx context.Context, srv Server, a Account, with func() ([]table.Op, error)) (unrevoked, err error) {
	revokedSerial := -1
	err = table.Retry(ctx, func() error {
		stored, it, err := table.Load[Account](ctx, s.Table, a.key())
		if err != nil || stored.ID != a.ID {
			return err
		}
		if stored.Serial != revokedSerial {
			revokedSerial = stored.Serial
			unrevoked = s.revoke(ctx, srv, stored)
		}
		ops, err := with()
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, append(ops, table.Delete(it))...)
	})
	if err != nil {
		return nil, fmt.Errorf("end account on %s: %w", a.Server, err)
	}
	return unrevoked, nil
}

func (s *Service) revoke(ctx context.Context, srv Server, a Account) error {
	if a.Grant.IsZero() {
		return nil
	}
	g, err := a.Grant.Open(ctx, s.Vault, a.place())
	if err != nil {
		return errors.New("the key that sealed them is missing")
	}
	if srv.Binding == a.Binding {
		g.Client = srv.clientOf(g)
	}
	err = s.protocol.Revoke(ctx, g.Authority, g.Client, oauthclient.Tokens{Access: g.Access, Refresh: g.Refresh})
	if err != nil && !errors.Is(err, oauthclient.ErrNoRevocation) {
		s.Log.WarnContext(ctx, "revoke an upstream account's tokens", "workspace", a.Workspace, "server", a.Server, "err", err)
	}
	return err
}
