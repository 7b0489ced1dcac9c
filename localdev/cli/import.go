package cli

import (
	"context"
	"fmt"

	"perch/localdev/client"
	"perch/localdev/mcpolly"
)

type importCommand struct {
	Mcpolly mcpollyCommand `cmd:"" help:"Import an MCPolly database. The file is not changed, and a repeat adds nothing twice."`
}

type mcpollyCommand struct {
	File string `arg:"" type:"existingfile" help:"The SQLite file."`
}

func (mcpollyCommand) Help() string { return "Example:\n\n  perch import mcpolly /data/mcpolly.db" }

func (c mcpollyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	bar := env.progress("Importing", 1)
	summary, err := mcpolly.Import(ctx, c.File, perch, func(done, total int64) {
		if total > bar.GetMax64() {
			bar.ChangeMax64(total)
		}
		_ = bar.Set64(done)
	})
	if err != nil {
		return err
	}
	row := func(name string, n mcpolly.Count) []string {
		return []string{name, fmt.Sprint(n.Added), fmt.Sprint(n.Present), fmt.Sprint(n.Refused)}
	}
	err = printTable(env.Stdout, [][]string{
		{"", "ADDED", "ALREADY THERE", "NOT TAKEN"},
		row("agents", summary.Agents), row("events", summary.Events), row("rules", summary.Rules), row("keys", summary.Keys), row("documents", summary.Documents),
	})
	if len(summary.Notes) > 0 {
		fmt.Fprintln(env.Stdout, "\nNot taken:")
	}
	for _, note := range summary.Notes {
		fmt.Fprintln(env.Stdout, " ", oneLine(note))
	}
	if summary.MoreNotes > 0 {
		fmt.Fprintf(env.Stdout, "  and %d more\n", summary.MoreNotes)
	}
	fmt.Fprintf(env.Stdout, `
MCPolly's keys keep working, as agent keys: they report, but cannot sign in or call through the gateway.
To sign in at %s/login, use an admin key; "perch status" shows how for a local Perch.
`, perch.URL)
	return err
}
