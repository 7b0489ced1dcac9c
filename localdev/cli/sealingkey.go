package cli

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"perch/localdev/client"
	"perch/shared/sealing"
)

type sealingKeyCommand struct {
	Show   showSealingKeyCommand   `cmd:"" default:"1" help:"Say where the key is, and when it was rotated."`
	Rotate rotateSealingKeyCommand `cmd:"" help:"Replace the key, and seal every secret again."`
}

type showSealingKeyCommand struct{}

func (showSealingKeyCommand) Help() string { return "Example:\n\n  perch sealing-key show" }

func (showSealingKeyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	key, err := client.Get[sealing.Key](ctx, perch, "/sealing-key")
	if err != nil {
		return err
	}
	rotated := "never"
	if !key.RotatedAt.IsZero() {
		rotated = humanize.Time(key.RotatedAt)
	}
	if key.Resealing {
		rotated += "; the secrets are being sealed again"
	}
	return printTable(env.Stdout, [][]string{{"Kept in", key.Source}, {"Rotated", rotated}})
}

type rotateSealingKeyCommand struct{}

func (rotateSealingKeyCommand) Help() string {
	return `Perch keeps serving. If a rotation is interrupted nothing is lost: run it again.

Example:

  perch sealing-key rotate`
}

func (rotateSealingKeyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	key, err := client.Post[sealing.Key](ctx, perch, "/sealing-key/rotate", nil)
	if err != nil {
		return err
	}
	if key.Given {
		fmt.Fprintln(env.Stdout, "Only the first key in PERCH_SEALING_KEY opens the secrets now, and you can remove any other.\nPerch cannot change that key: to replace it, put a new one before it, with a comma, and rotate again.")
	} else {
		fmt.Fprintf(env.Stdout, "The new key is in %s. If you keep a copy of the key, replace it.\n", key.Source)
	}
	fmt.Fprintln(env.Stdout, "The secrets are being sealed again; perch sealing-key show says when that is done.")
	return nil
}
