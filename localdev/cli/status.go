package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"perch/localdev/checkup"
	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/server/daemon"
	"perch/shared/access"
)

type statusCommand struct {
	JSON bool `help:"Print the findings as JSON."`
	DataFlag
}

func (statusCommand) Help() string {
	return "Stores nothing, and sends nobody anything. An admin's key allows every check. The exit status is 1 if one fails.\n\nExample:\n\n  perch status"
}

func (c statusCommand) Run(ctx context.Context, env *Env) error {
	endpoint, err := c.find(env)
	if err != nil {
		return err
	}
	perch := client.For(endpoint)
	report := checkup.Run(ctx, perch)
	if c.JSON {
		return errors.Join(printJSON(env.Stdout, report), report.Err())
	}
	err = printTable(env.Stdout, describePerch(ctx, perch, endpoint, report))
	fmt.Fprintln(env.Stdout)
	err = errors.Join(err, printTable(env.Stdout, findingRows(report)))
	env.warnOfLapse(endpoint)
	if endpoint.Login == "" && report.Me.Role != "" {
		fmt.Fprintf(env.Stdout, "\nTo sign in, open %s/login and paste an admin or viewer key.\n", endpoint.URL)
		if principalOf(report.Me).Can(access.Manage) {
			fmt.Fprintln(env.Stdout, "This prints a new one:\n\n  perch keys create --role admin --label me")
		}
	}
	for _, finding := range report.Findings {
		if finding.Level == checkup.Failed {
			err = errors.Join(err, errors.New(oneLine(finding.Subject+": "+finding.Detail)))
		}
	}
	return err
}

// describePerch says which Perch is in use.
func describePerch(ctx context.Context, perch *client.Client, endpoint config.Endpoint, report checkup.Report) [][]string {
	rows := [][]string{{"Perch", endpoint.URL + " (from " + string(endpoint.Source) + ")"}}
	if endpoint.Login != "" && report.Me.Role != "" {
		rows = append(rows, []string{"Signed in", describeLogin(report.Me)})
	}
	if !principalOf(report.Me).Can(access.Operate) {
		return rows
	}
	status, err := client.Get[daemon.Status](ctx, perch, "/status")
	if err != nil { // only a daemon has this route
		return rows
	}
	return append(rows,
		[]string{"Daemon", fmt.Sprintf("version %s, process %d, started %s", status.Version, status.PID, humanize.Time(status.StartedAt))},
		[]string{"Data", status.DataDir},
		[]string{"Connectors", fmt.Sprintf("%d in the last hour", status.Clients)})
}

func findingRows(report checkup.Report) (rows [][]string) {
	for _, finding := range report.Findings {
		rows = append(rows, []string{string(finding.Level), finding.Subject, finding.Detail})
		if finding.Remedy != "" {
			rows = append(rows, []string{"", "", finding.Remedy})
		}
	}
	return rows
}
