package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func checkSAM() error {
	if _, err := exec.LookPath("sam"); err != nil {
		return errors.New("the AWS SAM CLI (sam) is not installed: install it, for example with `pipx install aws-sam-cli`")
	}
	return nil
}

// A function's name is the stack's and ten more characters, and has at most 64.
var stackName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,53}$`)

func checkName(name string) error {
	if !stackName.MatchString(name) {
		return fmt.Errorf("STACK is %q; it must be up to 54 letters, digits and '-', and start with a letter", name)
	}
	return nil
}

// checkParameters refuses what SAM would ignore, or refuse only after the build.
func checkParameters(templatePath string, given []string) error {
	text, err := os.ReadFile(templatePath)
	if err != nil {
		return err
	}
	var template struct {
		Parameters map[string]struct {
			AllowedValues []string `yaml:"AllowedValues"`
		} `yaml:"Parameters"`
	}
	if err := yaml.Unmarshal(text, &template); err != nil {
		return fmt.Errorf("read %s: %w", templatePath, err)
	}
	for _, pair := range given {
		name, value, hasValue := strings.Cut(pair, "=")
		parameter, known := template.Parameters[name]
		switch allowed := parameter.AllowedValues; {
		case !known || !hasValue:
			names := slices.Sorted(maps.Keys(template.Parameters))
			return fmt.Errorf("PARAMS holds %q; write Name=value, where Name is one of %s", pair, strings.Join(names, ", "))
		case len(allowed) > 0 && !slices.Contains(allowed, value):
			return fmt.Errorf("%s is %q; it must be one of %s", name, value, strings.Join(allowed, ", "))
		}
	}
	return nil
}

// withArchitecture always names the processor. Left out, it would be the
// template's default in the build and the stack's last value in the deployment.
func withArchitecture(parameters []string) []string {
	if slices.ContainsFunc(parameters, func(pair string) bool { return strings.HasPrefix(pair, "Architecture=") }) {
		return parameters
	}
	return append(parameters, "Architecture=arm64")
}

// sam runs a SAM command. A parameter that is not given keeps its last value.
func sam(ctx context.Context, parameters []string, args ...string) error {
	args = append(args, "--parameter-overrides")
	for _, pair := range parameters {
		name, value, _ := strings.Cut(pair, "=")
		args = append(args, fmt.Sprintf("%s=%q", name, value)) // SAM reads an empty value only in quotes
	}
	cmd := exec.CommandContext(ctx, "sam", args...)
	// SAM passes no flags to go build, so they go in its environment.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS")+" -ldflags=-s -tags=lambda.norpc")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("sam %s: %w", args[0], err)
	}
	return nil
}
