package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/server/daemon"
	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
)

// getenv lays --url and --key over the environment, whose key is not for another URL than its own.
func (c *setupCommand) getenv(env *Env) func(string) string {
	return func(name string) string {
		own, _ := config.BaseURL(env.Getenv("PERCH_URL")) // empty if there is none
		given, _ := config.BaseURL(c.URL)
		switch {
		case name == "PERCH_URL":
			return cmp.Or(c.URL, env.Getenv(name))
		case name == "PERCH_API_KEY" && (c.Key != "" || c.URL != "" && own != "" && own != given):
			return c.Key
		}
		return env.Getenv(name)
	}
}

// endpoint finds the Perch, and a credential for it that can report.
func (c *setupCommand) endpoint(ctx context.Context, env *Env, dirs config.Dirs) (config.Endpoint, error) {
	user, err := config.Load(dirs, "")
	if err != nil {
		return config.Endpoint{}, err
	}
	if c.Key != "" && c.URL == "" { // a new key for the Perch in use
		c.URL = cmp.Or(env.Getenv("PERCH_URL"), user.URL)
		if c.URL == "" {
			return config.Endpoint{}, errors.New("--key needs --url; this machine's Perch needs neither")
		}
	}
	endpoint, err := user.Resolve(c.getenv(env), dirs, config.AsAgent)
	missing, needsSignIn := errors.AsType[*config.NoCredentialError](err)
	switch {
	case errors.Is(err, config.ErrNoDaemon) && c.DryRun:
		return config.Endpoint{URL: fmt.Sprintf("http://127.0.0.1:%d", user.Daemon.Port), Source: config.FromDaemon}, nil
	case errors.Is(err, config.ErrNoDaemon):
		endpoint, err = daemon.Ensure(ctx, c.getenv(env), dirs, config.AsAgent)
	case needsSignIn && c.DryRun:
		return config.Endpoint{URL: missing.URL}, nil
	case needsSignIn && isTerminal(env.Stdin):
		endpoint, err = signIn(ctx, env, dirs, missing.URL, false)
	case needsSignIn:
		err = fmt.Errorf("%w (setup takes a key as --key too)", err)
	}
	if err != nil || c.DryRun {
		return endpoint, err
	}
	return agentEndpoint(ctx, env, endpoint, savedEndpoint(dirs, user.Settings))
}

// savedEndpoint is what the user's settings alone give, or zero.
func savedEndpoint(dirs config.Dirs, user config.Settings) config.Endpoint {
	saved, _ := user.Resolve(func(string) string { return "" }, dirs, config.AsAgent)
	return saved
}

// agentEndpoint checks that a credential can report. It trades an admin key for
// the saved agent's credential or a new one, since an agent can read what setup saves.
func agentEndpoint(ctx context.Context, env *Env, endpoint, saved config.Endpoint) (config.Endpoint, error) {
	perch := client.For(endpoint)
	me, err := client.Get[v1.Me](ctx, perch, "/me")
	switch {
	case err != nil:
		return endpoint, err
	case !principalOf(me).Can(access.Report):
		return endpoint, errors.New("that is a viewer key, which cannot report: use `perch login`, or ask an admin for an agent key")
	case principalOf(me).Role != access.Admin || endpoint.Source == config.FromDaemon:
		return endpoint, nil
	case endpoint.Key == saved.Key && saved.Source == config.FromSettings: // which may be its only copy
		fmt.Fprintln(env.Stderr, "The saved key is an admin key, and your agents can read it. `perch login` replaces it with less.")
		return endpoint, nil
	}
	if saved.URL == endpoint.URL && saved.Source == config.FromSettings {
		if held, err := client.Get[v1.Me](ctx, client.For(saved), "/me"); err == nil && held.Workspace == me.Workspace && held.Role == string(access.Agent) {
			return saved, nil
		}
	}
	machine, _ := os.Hostname() // it is only for the label
	order := rest.KeyOrder{Label: "perch setup on " + machine, Role: access.Agent, Owner: me.Owner}
	created, err := client.Post[rest.CreatedKey](ctx, perch, "/keys", order)
	if err != nil {
		return endpoint, fmt.Errorf("make an agent key to save in place of the admin key: %w", err)
	}
	fmt.Fprintf(env.Stdout, "That is an admin key, which agents should not hold. Setup made the agent key %q in its place.\n", order.Label)
	endpoint.Key = created.Secret
	return endpoint, nil
}

// save puts a team's Perch in the user's settings.
func (c *setupCommand) save(env *Env, dirs config.Dirs, endpoint config.Endpoint) error {
	if endpoint.Source == config.FromDaemon {
		return nil
	}
	if endpoint.Key == "" {
		fmt.Fprintf(env.Stdout, "The URL goes in %s, and your sign-in takes the place of a key.\n", dirs.SettingsFile())
	} else {
		fmt.Fprintf(env.Stdout, "The URL and key go in %s\n", dirs.SettingsFile())
	}
	if c.DryRun {
		return nil
	}
	return config.SaveEndpoint(dirs, endpoint.URL, endpoint.Key)
}
