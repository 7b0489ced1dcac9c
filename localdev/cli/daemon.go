package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/daemon"
	"perch/shared/access"
	"perch/shared/restapi"
)

// DataFlag points a command at a daemon that was started with --data.
type DataFlag struct {
	Data string `placeholder:"DIR" type:"path" predictor:"file" help:"The daemon's data folder, if it is not the usual one."`
}

// find returns the Perch in use, and the folder in which a local one has its data.
func (f DataFlag) find(env *Env) (endpoint config.Endpoint, dataDir string, err error) {
	dirs, err := config.Locate(env.Getenv)
	if err != nil {
		return endpoint, "", err
	}
	if f.Data == "" {
		endpoint, err = config.Resolve(env.Getenv, dirs, config.AsAdmin)
		return endpoint, dirs.Data, err
	}
	local, err := config.FindDaemon(f.Data)
	return config.Endpoint{URL: local.URL, Key: local.AdminKey, Source: config.FromDaemon}, f.Data, err
}

// findDaemon passes over a team's Perch in the user's settings, which is no daemon.
func (f DataFlag) findDaemon(env *Env) (config.Endpoint, string, error) {
	endpoint, dataDir, err := f.find(env)
	if endpoint.Source == config.FromSettings {
		return DataFlag{dataDir}.find(env)
	}
	return endpoint, dataDir, err
}

type statusCommand struct{ DataFlag }

func (statusCommand) Help() string { return "Example:\n\n  perch status" }

func (c statusCommand) Run(ctx context.Context, env *Env) error {
	endpoint, _, err := c.find(env)
	if err != nil {
		return err
	}
	perch := client.New(endpoint.URL, endpoint.Key)
	me, err := client.Get[access.Caller](ctx, perch, "/me")
	if err != nil {
		return err
	}
	health, err := client.Get[restapi.Health](ctx, perch, "/health")
	if err != nil {
		return err
	}
	rows := [][]string{{"Perch is running at", endpoint.URL + " (from " + string(endpoint.Source) + ")"}, {"Key", fmt.Sprintf("%s, of workspace %s", me.Role, me.Workspace)}}
	// Only a daemon has a status, and only for an operator.
	if status, err := client.Get[daemon.Status](ctx, perch, "/status"); err == nil {
		rows = append(rows, []string{"Daemon", fmt.Sprintf("version %s, process %d, started %s", status.Version, status.PID, humanize.Time(status.StartedAt))},
			[]string{"Data", status.DataDir}, []string{"Connectors", fmt.Sprint(status.Clients)})
	}
	for _, job := range health.FailingJobs {
		rows = append(rows, []string{"Failing job", job})
	}
	err = printTable(env.Stdout, rows)
	fmt.Fprintf(env.Stdout, "\nTo sign in, open %s/login and paste an admin or viewer key.\n", endpoint.URL)
	if me.Can(access.Manage) {
		fmt.Fprintln(env.Stdout, "This prints a new one:\n\n  perch keys create --role admin --label me")
	}
	return err
}

type logCommand struct {
	Tail int `default:"50" placeholder:"N" help:"How many lines."`
	DataFlag
}

func (logCommand) Help() string { return "Example:\n\n  perch log --tail 200" }

func (c logCommand) Run(ctx context.Context, env *Env) error {
	if c.Tail < 1 {
		return errors.New("--tail must be at least 1")
	}
	var lines []string
	endpoint, dataDir, err := c.findDaemon(env)
	if endpoint.Source == config.FromDaemon || errors.Is(err, config.ErrNoDaemon) { // the log says why it is not running
		lines, err = daemon.Log(dataDir).Tail(c.Tail, nil)
	} else if err == nil {
		lines, err = client.Get[[]string](ctx, client.New(endpoint.URL, endpoint.Key), fmt.Sprint("/logs?tail=", c.Tail))
	}
	for _, line := range lines {
		fmt.Fprintln(env.Stdout, oneLine(line))
	}
	return err
}

type exitCommand struct{ DataFlag }

func (exitCommand) Help() string { return "Example:\n\n  perch exit" }

func (c exitCommand) Run(ctx context.Context, env *Env) error {
	endpoint, dataDir, err := c.findDaemon(env)
	if errors.Is(err, config.ErrNoDaemon) {
		fmt.Fprintln(env.Stdout, "No local Perch is running.")
		return nil
	}
	if err != nil {
		return err
	}
	status, err := client.Do[daemon.Status](ctx, client.New(endpoint.URL, endpoint.Key), client.Request{Method: http.MethodPost, Path: "/exit"})
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		// A folder that cannot be read is on another machine, or another user's.
		if claimed, _ := config.DataClaimed(cmp.Or(status.DataDir, dataDir)); !claimed {
			fmt.Fprintln(env.Stdout, "Perch has stopped.")
			return nil
		}
	}
	return fmt.Errorf("process %d was asked to end, but is still finishing its work", status.PID)
}
