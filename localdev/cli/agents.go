package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/config"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

type agentsCommand struct {
	Watch  bool   `short:"w" help:"Redraw every two seconds."`
	JSON   bool   `help:"Print the API's objects."`
	Health string `help:"Only failed, looping, silent, waiting, working or done agents."`
	Name   string `help:"Only agents whose name has this in it."`
}

func (agentsCommand) Help() string {
	return `Examples:

  perch agents --watch
  perch agents --health failed --json`
}

func (c agentsCommand) Run(ctx context.Context, env *Env) error {
	if !c.Watch {
		screen, err := c.draw(ctx, env)
		_, _ = env.Stdout.Write(screen)
		return err
	}
	for ctx.Err() == nil {
		screen, err := c.draw(ctx, env)
		if errors.Is(err, context.Canceled) {
			break
		}
		if err != nil && !retry.Passing(err) {
			return err
		}
		if isTerminal(env.Stdout) {
			fmt.Fprint(env.Stdout, "\x1b[H\x1b[2J")
		}
		_, _ = env.Stdout.Write(screen)
		if err != nil {
			fmt.Fprintf(env.Stderr, "perch: %v\n", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(2 * time.Second):
		}
	}
	return nil
}

func (c agentsCommand) draw(ctx context.Context, env *Env) ([]byte, error) {
	perch, err := env.client(config.AsAdmin)
	if err != nil {
		return nil, err
	}
	query := url.Values{"name": {c.Name}}
	if c.Health != "" {
		query.Set("health", strings.ToLower(c.Health))
	}
	agents, err := client.List[v1.Agent](ctx, perch, "/agents?"+query.Encode())
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(agents, func(a, b v1.Agent) int {
		return cmp.Compare(slices.Index(fleet.Healths, a.Health), slices.Index(fleet.Healths, b.Health))
	})
	var screen bytes.Buffer
	switch {
	case c.JSON:
		err = printJSON(&screen, agents)
	case len(agents) == 0 && c.Name+c.Health != "":
		screen.WriteString("No agent matches. `perch agents` lists them all.\n")
	case len(agents) == 0:
		screen.WriteString("No agents. Connect one with `perch setup claude`, or `perch run --name NAME -- COMMAND`.\n")
	default:
		rows := [][]string{{"NAME", "HEALTH", "STATE", "LIVE RUNS", "LAST SEEN", "MESSAGE"}}
		for _, a := range agents {
			rows = append(rows, agentRow(a))
		}
		err = printTable(&screen, rows)
	}
	return screen.Bytes(), err
}

func agentRow(a v1.Agent) []string {
	seen, message := "never", cmp.Or(a.LastMessage, new(""))
	if at, err := time.Parse(time.DateTime, *cmp.Or(a.LastUpdateAt, new(""))); err == nil {
		seen = humanize.Time(at)
	}
	if a.Health == fleet.Failed {
		message = cmp.Or(a.LastErrorMessage, message)
	}
	return []string{preview(a.Name, 40), string(a.Health), string(a.CurrentState), fmt.Sprint(a.LiveRuns), seen, preview(*message, 70)}
}
