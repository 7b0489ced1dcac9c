package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/cli/browser"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/login"
	v1 "perch/shared/api/v1"
)

type loginCommand struct {
	URL       string `arg:"" optional:"" help:"The team's Perch (default: PERCH_URL, else the saved one)."`
	NoBrowser bool   `help:"Show a code to enter on another device, as it does over SSH."`
}

func (loginCommand) Help() string {
	return `Afterwards perch setup, hooks, telemetry, perch connect and perch run need no key, and their runs are yours.

Examples:

  perch login https://perch.example.com
  perch login --no-browser`
}

func (c loginCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	user, err := config.Load(dirs, "")
	if err != nil {
		return err
	}
	url, err := namedURL(c.URL, env, user.Settings)
	if err != nil {
		return err
	}
	endpoint, err := signIn(ctx, env, dirs, url, c.NoBrowser)
	if err != nil {
		return err
	}
	if err := config.SaveEndpoint(dirs, url, ""); err != nil {
		return err
	}
	if user.APIKey != "" {
		fmt.Fprintf(env.Stdout, "The sign-in replaces the key that was in %s.\n", dirs.SettingsFile())
	}
	if used, err := config.Resolve(env.Getenv, dirs, config.AsAgent); err != nil || used.Login != endpoint.Login {
		fmt.Fprintln(env.Stderr, "This shell's PERCH_URL or PERCH_API_KEY outranks the sign-in. Unset them, and MCPOLLY_URL, to use it.")
	}
	fmt.Fprintln(env.Stdout, "To connect a coding client, run `perch setup claude`, or name another.")
	return wakeSender(env, dirs) // for events that waited for a credential
}

// namedURL is the Perch that an argument, the environment or the settings name.
func namedURL(argument string, env *Env, saved config.Settings) (string, error) {
	raw := cmp.Or(argument, env.Getenv("PERCH_URL"), env.Getenv("MCPOLLY_URL"), saved.URL)
	if raw == "" {
		return "", errors.New("give the address of your team's Perch, such as https://perch.example.com; the one on this machine needs no sign-in")
	}
	return config.BaseURL(raw)
}

// signIn takes the person through a sign-in, and says who they now are.
func signIn(ctx context.Context, env *Env, dirs config.Dirs, url string, noBrowser bool) (config.Endpoint, error) {
	machine, _ := os.Hostname() // without one, the person's page shows only the client's name
	overSSH := env.Getenv("SSH_CONNECTION")+env.Getenv("SSH_CLIENT")+env.Getenv("SSH_TTY") != ""
	hasDesktop := runtime.GOOS != "linux" || env.Getenv("DISPLAY")+env.Getenv("WAYLAND_DISPLAY")+env.Getenv("BROWSER") != ""
	o := login.Options{URL: url, Machine: machine, WithCode: noBrowser || overSSH || !hasDesktop, Out: env.Stdout}
	if !noBrowser && !overSSH { // WSL and containers have no desktop, and may yet open a browser
		o.Open = env.openBrowser
	}
	endpoint := config.Endpoint{URL: url, Login: dirs.LoginFile(url), Source: config.FromSettings}
	if err := login.SignIn(ctx, endpoint.Login, o); err != nil {
		return endpoint, err
	}
	me, err := client.Get[v1.Me](ctx, client.For(endpoint), "/me")
	if err == nil {
		fmt.Fprintf(env.Stdout, "Signed in to %s %s.\n", url, describeLogin(me))
	}
	return endpoint, err
}

// describeLogin says whom a login stands for, and where.
func describeLogin(me v1.Me) string {
	return oneLine(fmt.Sprintf("as %s, in workspace %s", cmp.Or(me.Owner, "the key “"+me.Label+"”"), me.Workspace))
}

// warnOfLapse says so if the endpoint's login will soon lapse.
func (e *Env) warnOfLapse(endpoint config.Endpoint) {
	if warning := endpoint.SavedLogin().Lapsing(time.Now()); warning != "" {
		fmt.Fprintln(e.Stderr, "perch:", warning)
	}
}

// openBrowser ignores a failure, since the address is on the screen too.
func (e *Env) openBrowser(address string) {
	browser.Stdout, browser.Stderr = io.Discard, io.Discard
	go func() {
		if command := strings.Fields(e.Getenv("BROWSER")); len(command) > 0 {
			_ = exec.Command(command[0], append(command[1:], address)...).Run()
		} else {
			_ = browser.OpenURL(address)
		}
	}()
}

type logoutCommand struct {
	URL string `arg:"" optional:"" help:"The Perch to sign out of (default: PERCH_URL, else the saved one)."`
}

func (logoutCommand) Help() string { return "Example:\n\n  perch logout" }

func (c logoutCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	user, err := config.Load(dirs, "")
	if err != nil {
		return err
	}
	if cmp.Or(c.URL, env.Getenv("PERCH_URL"), env.Getenv("MCPOLLY_URL"), user.URL) == "" {
		fmt.Fprintln(env.Stdout, "This machine is not signed in.")
		return nil
	}
	url, err := namedURL(c.URL, env, user.Settings)
	if err != nil {
		return err
	}
	wasSignedIn, err := login.SignOut(ctx, dirs.LoginFile(url), url)
	if err != nil {
		return err
	}
	if wasSignedIn {
		fmt.Fprintf(env.Stdout, "Signed out of %s.\n", url)
	} else {
		fmt.Fprintf(env.Stdout, "This machine is not signed in to %s.\n", url)
	}
	if used, err := config.Resolve(env.Getenv, dirs, config.AsAgent); err == nil && used.URL == url && used.Key != "" {
		fmt.Fprintf(env.Stdout, "It still has a key for that Perch, in the environment or in %s.\n", dirs.SettingsFile())
	}
	return nil
}
