package cli

import (
	"context"
	"fmt"
	"net/http"

	"perch/localdev/client"
	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/urlpath"
)

type workspacesCommand struct {
	List   listWorkspacesCommand  `cmd:"" default:"1" help:"List the workspaces."`
	Create createWorkspaceCommand `cmd:"" help:"Create a workspace, and show its first admin key once."`
	Key    workspaceKeyCommand    `cmd:"" help:"Give a workspace a new admin key, and show it once."`
	Delete deleteWorkspaceCommand `cmd:"" help:"Delete a workspace and all its data."`
}

type listWorkspacesCommand struct{}

func (listWorkspacesCommand) Help() string { return "Example:\n\n  perch workspaces list" }

func (listWorkspacesCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	workspaces, err := client.Get[[]rest.Workspace](ctx, perch, "/workspaces")
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "CREATED (UTC)"}}
	for _, w := range workspaces {
		created := string(v1.TimestampOf(w.CreatedAt))
		if w.Name == access.DefaultWorkspace {
			created = "built in"
		}
		rows = append(rows, []string{w.Name, created})
	}
	return printTable(env.Stdout, rows)
}

type createWorkspaceCommand struct {
	Name string `arg:"" help:"Letters, digits, - and _."`
}

func (createWorkspaceCommand) Help() string { return "Example:\n\n  perch workspaces create research" }

func (c createWorkspaceCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	created, err := client.Post[rest.CreatedWorkspace](ctx, perch, "/workspaces", rest.WorkspaceOrder{Name: c.Name})
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stderr, "Created the workspace %s. Its admin key is shown only once:\n", created.Name)
	fmt.Fprintln(env.Stdout, created.Key)
	return nil
}

type workspaceKeyCommand struct {
	Name string `arg:"" help:"The workspace."`
}

func (workspaceKeyCommand) Help() string { return "Example:\n\n  perch workspaces key research" }

func (c workspaceKeyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	key, err := client.Post[rest.CreatedKey](ctx, perch, "/workspaces/"+urlpath.Segment(c.Name)+"/keys", nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stderr, "Created an admin key of %s. It is shown only once:\n", c.Name)
	fmt.Fprintln(env.Stdout, key.Secret)
	return nil
}

type deleteWorkspaceCommand struct {
	Name string `arg:"" help:"The workspace."`
	Yes  bool   `help:"Confirm that its data is to be deleted for good."`
}

func (deleteWorkspaceCommand) Help() string {
	return "Example:\n\n  perch workspaces delete research --yes"
}

func (c deleteWorkspaceCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if !c.Yes {
		return fmt.Errorf("this deletes all the agents, history, documents, rules, servers and keys of %s, and cannot be undone: add --yes to go ahead", c.Name)
	}
	if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: "/workspaces/" + urlpath.Segment(c.Name)}); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "Deleted. Its keys stop working within 10 seconds, and its data is being erased.")
	return nil
}
