package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/shared/access"
	"perch/shared/restapi"
)

type keysCommand struct {
	List   listKeysCommand  `cmd:"" default:"1" help:"List the workspace's keys."`
	Create createKeyCommand `cmd:"" help:"Create a key, and show it once."`
	Revoke revokeKeyCommand `cmd:"" help:"Revoke a key."`
}

type listKeysCommand struct{}

func (listKeysCommand) Help() string { return "Example:\n\n  perch keys list" }

func (listKeysCommand) Run(ctx context.Context, env *Env) error {
	perch, err := env.client(config.AsAdmin)
	if err != nil {
		return err
	}
	keys, err := client.List[restapi.Key](ctx, perch, "/keys")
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
}

func (createKeyCommand) Help() string {
	return `Examples:

  perch keys create --label ci
  perch keys create --label wall-screen --role viewer`
}

func (c createKeyCommand) Run(ctx context.Context, env *Env) error {
	perch, err := env.client(config.AsAdmin)
	if err != nil {
		return err
	}
	key, err := client.Do[restapi.CreatedKey](ctx, perch, client.Request{Method: http.MethodPost, Path: "/keys", Body: restapi.KeyOrder{Label: c.Label, Role: c.Role}})
	if err != nil {
		return err
	}
	if !c.Quiet {
		fmt.Fprintf(env.Stderr, "Created the %s key %s. It is shown only once:\n", key.Role, key.ID)
	}
	fmt.Fprintln(env.Stdout, key.Secret)
	return nil
}

type revokeKeyCommand struct {
	ID string `arg:"" help:"The key's id, from perch keys list."`
}

func (revokeKeyCommand) Help() string {
	return "Example:\n\n  perch keys revoke 6f1c0c52-8d0e-4a7b-9a53-2f4f4f0f8f11"
}

func (c revokeKeyCommand) Run(ctx context.Context, env *Env) error {
	perch, err := env.client(config.AsAdmin)
	if err != nil {
		return err
	}
	if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: "/keys/" + url.PathEscape(c.ID)}); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "Revoked. The key stops working everywhere within 10 seconds.")
	return nil
}
