package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
)

type completionCommand struct {
	Shell string `arg:"" optional:"" help:"bash, zsh or fish (default: that of SHELL)."`
}

func (completionCommand) Help() string { return "Example:\n\n  perch completion bash >> ~/.bashrc" }

// completionLines have the shell ask perch itself, with the line so far in COMP_LINE.
var completionLines = map[string]string{
	"bash": "complete -o default -C perch perch",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit && complete -o default -C perch perch",
	"fish": "complete -c perch -a '(env COMP_LINE=(commandline -cp) perch)'",
}

func (c completionCommand) Run(env *Env) error {
	shell := cmp.Or(c.Shell, filepath.Base(env.Getenv("SHELL")))
	line, ok := completionLines[shell]
	if !ok {
		return fmt.Errorf("there is no completion for %q: name bash, zsh or fish", shell)
	}
	fmt.Fprintln(env.Stdout, line)
	return nil
}
