package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"

	"perch/infra/stack"
	"perch/localdev/client"
	"perch/localdev/config"
	"perch/shared/access"
	"perch/shared/api/rest"
)

type keysCommand struct {
	List   listKeysCommand  `cmd:"" default:"1" help:"List the workspace's keys."`
	Create createKeyCommand `cmd:"" help:"Create a key, and show it once."`
	Revoke revokeKeyCommand `cmd:"" help:"Revoke a key."`
}

type listKeysCommand struct{}

func (listKeysCommand) Help() string { return "Example:\n\n  perch keys list" }

func (listKeysCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	keys, err := client.List[rest.Key](ctx, perch, "/keys")
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "LABEL", "ROLE", "ENDS IN", "LAST USED (UTC)"}}
	for _, k := range keys {
		used := "never"
		if k.Revoked {
			used = "revoked"
		} else if k.LastUsedAt != nil {
			used = *k.LastUsedAt
		}
		rows = append(rows, []string{k.ID, k.Label, string(k.Role), k.KeyPrefix, used})
	}
	return printTable(env.Stdout, rows)
}

type createKeyCommand struct {
	Label string      `help:"What the key is for."`
	Role  access.Role `placeholder:"ROLE" help:"agent (the default), viewer or admin."`
	Quiet bool        `short:"q" help:"Print only the key."`
	Stack string      `placeholder:"NAME" help:"Write the key straight into a deployed stack, with your AWS credentials."`
}

func (createKeyCommand) Help() string {
	return `Examples:

  perch keys create --label ci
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
	if c.Stack == "" {
		perch, err := env.client(config.AsAdmin)
		if err != nil {
			return created, err
		}
		return client.Post[rest.CreatedKey](ctx, perch, "/keys", rest.KeyOrder{Label: c.Label, Role: c.Role})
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
	key, err := keys.CreateKey(ctx, access.System(access.DefaultWorkspace, "perch keys --stack"), c.Label, cmp.Or(c.Role, access.Agent))
	return rest.CreatedKey{Key: rest.Key{ID: key.KeyID, Role: key.Role}, Secret: key.Secret}, err
}

type revokeKeyCommand struct {
	ID string `arg:"" help:"The key's id, from perch keys list."`
}

func (revokeKeyCommand) Help() string {
	return "Example:\n\n  perch keys revoke 6f1c0c52-8d0e-4a7b-9a53-2f4f4f0f8f11"
}

func (c revokeKeyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: "/keys/" + url.PathEscape(c.ID)}); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "Revoked. The key stops working everywhere within 10 seconds.")
	return nil
}
