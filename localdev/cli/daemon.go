package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/server/daemon"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
)

// DataFlag points a command at a daemon that was started with --data.
type DataFlag struct {
	Data string `placeholder:"DIR" type:"path" help:"The daemon's data folder, if it is not the usual one."`
}

// dataDir is the folder in which the daemon has its data.
func (f DataFlag) dataDir(env *Env) (string, error) {
	if f.Data != "" {
		return f.Data, nil
	}
	dirs, err := config.Locate(env.Getenv)
	return dirs.Data, err
}

// find returns the Perch in use, which need not be a local one.
func (f DataFlag) find(env *Env) (config.Endpoint, error) {
	if f.Data != "" {
		local, err := config.FindDaemon(f.Data)
		return config.Endpoint{URL: local.URL, Key: local.AdminKey, Source: config.FromDaemon}, err
	}
	return env.endpoint(config.AsAdmin)
}

type logCommand struct {
	Tail int `default:"50" placeholder:"N" help:"How many lines."`
	DataFlag
}

func (logCommand) Help() string { return "Example:\n\n  perch log --tail 200" }

// Run reads the file itself, which also says why a daemon is not running.
func (c logCommand) Run(env *Env) error {
	if c.Tail < 1 {
		return errors.New("--tail must be at least 1")
	}
	dataDir, err := c.dataDir(env)
	if err != nil {
		return err
	}
	lines, err := daemon.Log(dataDir).Tail(c.Tail, nil)
	if err == nil && len(lines) == 0 {
		return fmt.Errorf("no local Perch has logged anything in %s; --data names another folder", dataDir)
	}
	for _, line := range lines {
		fmt.Fprintln(env.Stdout, oneLine(line))
	}
	return err
}

type exitCommand struct{ DataFlag }

func (exitCommand) Help() string { return "Example:\n\n  perch exit" }

// Run goes by the data folder alone, so that PERCH_URL cannot make it end a team's Perch.
func (c exitCommand) Run(ctx context.Context, env *Env) error {
	dataDir, err := c.dataDir(env)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var asked config.Daemon
	for outcome := "No local Perch is running."; ctx.Err() == nil; outcome = "Perch has stopped." {
		claimed, err := config.DataClaimed(dataDir)
		if err != nil {
			return err
		}
		local, _ := config.FindDaemon(dataDir)                                      // zero while it is starting
		if !claimed || asked.PID != 0 && local.PID != 0 && local.PID != asked.PID { // a connector may start the next at once
			fmt.Fprintln(env.Stdout, outcome)
			return nil
		}
		if asked.PID == 0 && local.PID != 0 {
			asked = local
			_, err := client.Do[daemon.Status](ctx, client.New(local.URL, local.AdminKey), client.Request{Method: http.MethodPost, Path: "/exit"})
			if _, refused := errors.AsType[*v1.Error](err); refused {
				return fmt.Errorf("process %d refused to end, so end it with a signal: %w", local.PID, err)
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
	return fmt.Errorf("the Perch on %s (process %d) has not ended yet; wait, or end it with a signal", dataDir, asked.PID)
}

// principalOf is the calling key, to ask what it may do.
func principalOf(me v1.Me) access.Principal {
	return access.Principal{Workspace: me.Workspace, ID: me.KeyID, Name: me.Label, Role: access.Role(me.Role)}
}
