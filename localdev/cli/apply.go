package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"perch/localdev/client"
	"perch/localdev/config/teamfile"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/base/figure"
	"perch/shared/declare"
	"perch/shared/declare/plan"
)

type exportCommand struct{}

func (exportCommand) Help() string {
	return `Each secret is written as a variable, such as ${SERVER_GITHUB_AUTHORIZATION}.

Examples:

  perch export > perch.yaml`
}

func (exportCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	// The configuration is not decoded, so it keeps the settings of a Perch that is newer than this program.
	exported, err := client.Get[struct {
		Configuration json.RawMessage `json:"configuration"`
		Notes         []string        `json:"notes"`
	}](ctx, perch, "/configuration")
	if err != nil {
		return err
	}
	file, err := teamfile.FromJSON(exported.Configuration)
	if err != nil {
		return err
	}
	printNotes(env.Stderr, exported.Notes)
	_, err = env.Stdout.Write(file)
	return err
}

type applyCommand struct {
	File        string `arg:"" help:"A file such as perch export writes, or - for standard input."`
	DryRun      bool   `help:"Check the file and show the difference, but change nothing."`
	Prune       bool   `help:"Also delete what the file's sections lack."`
	KeepSecrets bool   `help:"Where a variable is not set, keep the secret that Perch holds."`
}

func (applyCommand) Help() string {
	return `Examples:

  perch apply perch.yaml --dry-run
  perch apply perch.yaml
  perch apply perch.yaml --prune --keep-secrets`
}

const maxConfigurationBytes = 4 << 20

func (c applyCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	file, body, err := c.read(env)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	request := client.Request{Method: http.MethodPost, Path: "/configuration/apply", Body: body, Repeatable: true}
	if c.DryRun {
		request.Path = "/configuration/compare"
	}
	request.Path += fmt.Sprint("?prune=", c.Prune)
	var notes []string
	for made := 0; ; {
		result, err := client.Do[declare.Result](ctx, perch, request)
		if refusal, ok := errors.AsType[*v1.Error](err); ok && refusal.Path != "" {
			return fmt.Errorf("%s: line %d: %w", c.File, file.Line(refusal.Path), err)
		} else if err != nil {
			return err
		}
		changes, kept := splitKept(result.Changes)
		printChanges(env.Stdout, changes)
		made += len(changes)
		notes = append(notes, slices.DeleteFunc(result.Notes, func(note string) bool { return slices.Contains(notes, note) })...)
		if result.Failure != "" {
			return fmt.Errorf("%s. The changes above were made; apply the file again for the rest", strings.TrimSuffix(result.Failure, "."))
		}
		if !result.Unfinished {
			c.summarize(env.Stdout, made, kept)
			printNotes(env.Stderr, notes)
			return nil
		}
	}
}

// read returns the file, and its JSON with the variables filled in.
func (c applyCommand) read(env *Env) (file teamfile.File, body []byte, err error) {
	source := env.Stdin
	if c.File != "-" {
		opened, err := os.Open(c.File)
		if err != nil {
			return file, nil, errors.Unwrap(err) // the caller names the file
		}
		defer opened.Close()
		source = opened
	}
	data, err := io.ReadAll(io.LimitReader(source, maxConfigurationBytes+1))
	if err != nil {
		return file, nil, err
	}
	if len(data) > maxConfigurationBytes {
		return file, nil, fmt.Errorf("it is larger than the limit of %d MiB", maxConfigurationBytes>>20)
	}
	file, err = teamfile.Parse(data)
	if err != nil {
		return file, nil, err
	}
	unset, err := file.Fill(env.Getenv)
	if err != nil {
		return file, nil, err
	}
	if len(unset) > 0 && !c.KeepSecrets {
		return file, nil, unsetError(unset)
	}
	body, err = file.JSON()
	return file, body, err
}

func unsetError(unset []teamfile.Unset) error {
	var lines strings.Builder
	for _, variable := range unset {
		fmt.Fprintf(&lines, "\n  line %d: %s", variable.Line, variable.Name)
	}
	return fmt.Errorf("these variables are unset or empty:%s\nSet them, or add --keep-secrets to keep the secrets that Perch holds", &lines)
}

func splitKept(all []plan.Change) (changes, kept []plan.Change) {
	for _, change := range all {
		if change.Action == plan.Keep {
			kept = append(kept, change)
		} else {
			changes = append(changes, change)
		}
	}
	return changes, kept
}

func printChanges(w io.Writer, changes []plan.Change) {
	signs := map[plan.Action]string{plan.Add: "+", plan.Edit: "~", plan.Delete: "-", plan.Keep: " "}
	for _, change := range changes {
		name := ""
		if change.Name != "" {
			name = fmt.Sprintf(" %q", change.Name)
		}
		fmt.Fprintf(w, "%s %s%s\n", signs[change.Action], change.Kind, name)
		for _, field := range change.Fields {
			switch {
			case field.From == "" && field.To == access.SecretReplaced:
				fmt.Fprintf(w, "    %s: (a new secret)\n", field.Field)
			case change.Action == plan.Add:
				fmt.Fprintf(w, "    %s: %q\n", field.Field, field.To)
			default:
				fmt.Fprintf(w, "    %s: %q -> %q\n", field.Field, field.From, field.To)
			}
		}
	}
}

func (c applyCommand) summarize(w io.Writer, made int, kept []plan.Change) {
	switch {
	case made == 0:
		fmt.Fprintln(w, "No changes.")
	case c.DryRun:
		fmt.Fprintf(w, "%s to make. Nothing was changed.\n", figure.Plural(made, "change"))
	default:
		fmt.Fprintf(w, "%s made.\n", figure.Plural(made, "change"))
	}
	if len(kept) > 0 {
		fmt.Fprintln(w, "Not in the file, and kept without --prune:")
		printChanges(w, kept)
	}
}

func printNotes(w io.Writer, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(w, "note:", note)
	}
}
