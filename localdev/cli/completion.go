package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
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

// complete prints the commands, flags and choices that fit the word at the
// cursor. Where it prints nothing, the shell offers file names.
func complete(env *Env, command *kong.Node, line string) {
	if cursor, err := strconv.Atoi(env.Getenv("COMP_POINT")); err == nil && cursor >= 0 && cursor < utf8.RuneCountInString(line) {
		line = string([]rune(line)[:cursor])
	}
	typing := line[strings.LastIndexAny(line, " \t")+1:]
	arguments, wantsValue := 0, false
	for i, word := range strings.Fields(strings.TrimSuffix(line, typing)) {
		child := slices.IndexFunc(command.Children, func(c *kong.Node) bool { return c.Name == word })
		switch {
		case i == 0 || wantsValue:
			wantsValue = false
		case word == "--":
			return
		case strings.HasPrefix(word, "-"):
			wantsValue = slices.ContainsFunc(command.Flags, func(f *kong.Flag) bool { return "--"+f.Name == word && !f.IsBool() })
		case child >= 0:
			command = command.Children[child]
		default:
			arguments++
		}
	}
	var choices []string
	switch {
	case wantsValue:
	case strings.HasPrefix(typing, "-"):
		for _, flag := range slices.Concat(command.AllFlags(true)...) {
			choices = append(choices, "--"+flag.Name)
		}
	case arguments < len(command.Positional):
		choices = command.Positional[arguments].EnumSlice()
	default:
		for _, child := range command.Children {
			if !child.Hidden {
				choices = append(choices, child.Name)
			}
		}
	}
	for _, choice := range choices {
		if choice != "" && strings.HasPrefix(choice, typing) {
			fmt.Fprintln(env.Stdout, choice)
		}
	}
}
