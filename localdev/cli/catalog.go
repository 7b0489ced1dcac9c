package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"perch/localdev/client"
	"perch/shared/catalog"
)

type catalogCommand struct {
	Sync   syncCommand          `cmd:"" help:"Copy the registry's list now."`
	Search catalogSearchCommand `cmd:"" help:"Find a public server."`
}

type syncCommand struct{}

func (syncCommand) Help() string { return "Example:\n\n  perch catalog sync" }

func (syncCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	status, err := client.Post[catalog.Status](ctx, perch, "/catalog/sync", nil)
	bar := env.progress("Syncing", -1)
	for told := false; err == nil && status.State != catalog.Idle && status.Error == ""; {
		if status.State == catalog.Waiting && !told { // which may be for long
			fmt.Fprintf(env.Stderr, "\n%s The sync goes on if you press Ctrl-C.\n", oneLine(status.Summary))
			told = true
		}
		bar.Describe(status.State)
		_ = bar.Set(status.Fetched())
		time.Sleep(300 * time.Millisecond)
		status, err = client.Get[catalog.Status](ctx, perch, "/catalog")
	}
	_ = bar.Finish()
	if err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, oneLine(status.Summary))
	for _, source := range status.Sources {
		fmt.Fprintf(env.Stdout, "%s: %d entries, %d malformed\n", source.Name, source.Entries, source.Malformed)
		if source.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", source.Name, oneLine(source.Error)))
		}
	}
	if status.Error != "" {
		err = errors.Join(err, errors.New(oneLine(status.Error)))
	}
	return err
}

type catalogSearchCommand struct {
	Query []string `arg:"" help:"What the server should do, or its name."`
	Limit int      `short:"n" default:"10" help:"How many servers."`
	JSON  bool     `help:"Print the API's object."`
}

func (catalogSearchCommand) Help() string {
	return "Example:\n\n  perch catalog search weather forecast"
}

func (c catalogSearchCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	found, err := client.Get[catalog.Found](ctx, perch, "/catalog/search?"+url.Values{"q": {strings.Join(c.Query, " ")}, "limit": {fmt.Sprint(c.Limit)}}.Encode())
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(env.Stdout, found)
	}
	if found.Notice != "" {
		fmt.Fprintln(env.Stderr, oneLine(found.Notice))
	}
	if len(found.Servers) == 0 {
		fmt.Fprintln(env.Stdout, "No server matches.")
		return nil
	}
	rows := [][]string{{"NAME", "CONNECTION", "DESCRIPTION"}}
	for _, server := range found.Servers {
		rows = append(rows, []string{server.Name, strings.ReplaceAll(server.Code, "_", " "), preview(server.Description, 80)})
	}
	return printTable(env.Stdout, rows)
}
