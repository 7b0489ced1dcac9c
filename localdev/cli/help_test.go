package cli

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

var (
	helpCommand = regexp.MustCompile(`\sperch [a-z].*`)
	helpWord    = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
)

// exampleArgs are the arguments of the perch command in a line of help, up to any pipe, redirection or comment.
func exampleArgs(line string) (args []string) {
	for _, word := range helpWord.FindAllString(helpCommand.FindString(line), -1) {
		if strings.ContainsAny(word[:1], "|<>#&") {
			break
		}
		args = append(args, strings.Trim(word, `'"`))
	}
	return args[min(1, len(args)):]
}

func TestEveryCommandsHelpHasExamplesThatParse(t *testing.T) {
	quiet := &Env{Stdout: io.Discard, Stderr: io.Discard}
	var visit func(node *kong.Node, path []string)
	visit = func(node *kong.Node, path []string) {
		var help strings.Builder
		if code := Main(t.Context(), append(path, "--help"), &Env{Getenv: func(string) string { return "" }, Stdout: &help, Stderr: &help}); code != 0 {
			t.Errorf("%s: status %d: %s", path, code, &help)
		}
		_, examples, _ := strings.Cut(help.String(), "Example")
		examples = regexp.MustCompile(`\n\w+:\n`).Split(examples, 2)[0] // up to the next heading
		found := false
		for line := range strings.Lines(examples) {
			args := exampleArgs(line)
			if !strings.HasPrefix(line, "  ") || len(args) == 0 || isHookEvent(args) {
				continue
			}
			found = found || strings.HasPrefix(strings.Join(args, " "), strings.Join(path, " "))
			// Trace checks words and flags, and unlike Parse needs no example file to exist.
			if traced, err := kong.Trace(newParser(quiet, func(int) {}), args); err != nil || traced.Error != nil && !strings.Contains(traced.Error.Error(), "no such file") {
				t.Errorf("%s: %v %v", strings.TrimSpace(line), err, traced.Error)
			}
		}
		if !found {
			t.Errorf("perch %s --help has no example", strings.Join(path, " "))
		}
		for _, child := range node.Children {
			if !child.Hidden {
				visit(child, append(path[:len(path):len(path)], child.Name))
			}
		}
	}
	visit(newParser(quiet, func(int) {}).Model.Node, nil)
}
