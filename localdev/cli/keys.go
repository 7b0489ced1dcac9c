package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"perch/infra/stack"
	"perch/localdev/client"
	"perch/localdev/config"
	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/base/urlpath"
)

type keysCommand struct {
	List   listKeysCommand  `cmd:"" default:"1" help:"List the workspace's keys."`
	Create createKeyCommand `cmd:"" help:"Create a key, and show it once."`
	Edit   editKeyCommand   `cmd:"" help:"Change a key's label, owner or expiry."`
	Revoke revokeKeyCommand `cmd:"" help:"Revoke a key."`
}

type listKeysCommand struct{}

func (listKeysCommand) Help() string { return "Example:\n\n  perch keys list" }

func (listKeysCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	keys, err := client.List[rest.Key](ctx, perch, "/keys")
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "LABEL", "ROLE", "ENDS IN", "LAST USED (UTC)", "OWNER", "EXPIRES (UTC)"}}
	for _, k := range keys {
		used := "never"
		if k.Revoked {
			used = "revoked"
		} else if k.LastUsedAt != nil {
			used = *k.LastUsedAt
		}
		expires := ""
		if !k.ExpiresAt.IsZero() {
			expires = k.ExpiresAt.Format(time.DateTime)
		}
		rows = append(rows, []string{k.ID, k.Label, string(k.Role), k.KeyPrefix, used, k.Owner, expires})
	}
	return printTable(env.Stdout, rows)
}

type createKeyCommand struct {
	Label   string      `help:"What the key is for."`
	Role    access.Role `placeholder:"ROLE" help:"agent (the default), viewer or admin."`
	Owner   string      `placeholder:"EMAIL" help:"The person whose key it is. It ends when they are removed."`
	Expires string      `placeholder:"WHEN" help:"A date, a time, or a number of days such as 90d."`
	Quiet   bool        `short:"q" help:"Print only the key."`
	Stack   string      `placeholder:"NAME" help:"Write the key straight into a deployed stack, with your AWS credentials."`
}

func (createKeyCommand) Help() string {
	return `Examples:

  perch keys create --label ci
  perch keys create --label scripts --owner ada@example.com --expires 90d
  perch keys create --label wall-screen --role viewer
  perch keys create --stack perch --role admin    # when every admin key is lost`
}

func (c createKeyCommand) Run(ctx context.Context, env *Env) error {
	key, err := c.create(ctx, env)
	if err != nil {
		return err
	}
	if !c.Quiet {
		fmt.Fprintf(env.Stderr, "Created the %s key %s. It is shown only once:\n", key.Role, key.ID)
	}
	fmt.Fprintln(env.Stdout, key.Secret)
	return nil
}

func (c createKeyCommand) create(ctx context.Context, env *Env) (created rest.CreatedKey, err error) {
	order := access.KeyOrder{Label: c.Label, Role: c.Role, Owner: c.Owner, ExpiresAt: c.Expires}
	if c.Stack == "" {
		perch, err := env.client(config.AsAdmin)
		if err != nil {
			return created, err
		}
		return client.Post[rest.CreatedKey](ctx, perch, "/keys", rest.KeyOrder(order))
	}
	account, err := stack.Account(ctx)
	if err != nil {
		return created, err
	}
	deployed, err := stack.Find(ctx, account, c.Stack)
	if err != nil {
		return created, err
	}
	keys, err := deployed.Keys(ctx, slog.New(slog.NewTextHandler(env.Stderr, nil)))
	if err != nil {
		return created, err
	}
	key, err := keys.OrderKey(ctx, access.System(access.DefaultWorkspace, "perch keys --stack"), order)
	return rest.CreatedKey{Key: rest.Key{ID: key.KeyID, Role: key.Role}, Secret: key.Secret}, err
}

type editKeyCommand struct {
	ID      string  `arg:"" help:"The key's id, from perch keys list."`
	Label   *string `help:"What the key is for."`
	Owner   *string `placeholder:"EMAIL" help:"The person whose key it is. An empty value makes it unowned."`
	Expires *string `placeholder:"WHEN" help:"A date, a time, a number of days such as 90d, or never."`
}

func (editKeyCommand) Help() string {
	return "Example:\n\n  perch keys edit 6f1c0c52-8d0e-4a7b-9a53-2f4f4f0f8f11 --owner ada@example.com"
}

func (c editKeyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	edit := rest.KeyEdit{Label: c.Label, Owner: rest.Clearable{Text: c.Owner}, ExpiresAt: rest.Clearable{Text: c.Expires}}
	if edit == (rest.KeyEdit{}) {
		return errors.New("say what to change, with --label, --owner or --expires")
	}
	if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodPatch, Path: "/keys/" + urlpath.Segment(c.ID), Body: edit}); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "Saved. It takes effect everywhere within 10 seconds.")
	return nil
}

type revokeKeyCommand struct {
	ID string `arg:"" help:"The key's id, from perch keys list."`
}

func (revokeKeyCommand) Help() string {
	return "Example:\n\n  perch keys revoke 6f1c0c52-8d0e-4a7b-9a53-2f4f4f0f8f11"
}

func (c revokeKeyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: "/keys/" + urlpath.Segment(c.ID)}); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "Revoked. The key stops working everywhere within 10 seconds.")
	return nil
}
