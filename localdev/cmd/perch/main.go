// Perch is the command that runs Perch on one machine, and talks to any Perch.
package main

import (
	"context"
	"os"

	"perch/localdev/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args[1:], &cli.Env{Getenv: os.Getenv, Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
}
