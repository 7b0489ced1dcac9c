package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	mcpclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/coding"
	"perch/localdev/coding/setup"
	"perch/localdev/config"
	perchmcp "perch/shared/mcp"
)

type setupCommand struct {
	Client         string `arg:"" enum:"${clients}" help:"One of ${enum}."`
	Project        bool   `help:"Set up the current folder only."`
	URL            string `help:"A team's Perch (default: PERCH_URL, else the saved one, else this machine's)."`
	Key            string `help:"An agent key for it. With neither that nor a sign-in, setup signs you in."`
	AllTools       bool   `help:"Give the client all of Perch's tools, and not the lean list."`
	AnswerInPerch  *bool  `negatable:"" help:"Send your clients' permission prompts and questions to Perch, so that you can answer them there too."`
	DryRun         bool   `help:"Show each change, and make none."`
	ReplaceMcpolly bool   `help:"Remove the client's mcpolly entry."`
	Undo           bool   `help:"Take Perch out again."`
}

func (*setupCommand) Help() string {
	return `Examples:

  perch setup claude
  perch setup cursor --project --dry-run
  perch setup codex --url https://perch.example.com
  perch setup gemini --all-tools
  perch setup claude --answer-in-perch
  perch setup claude --undo`
}

func (c *setupCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	o, err := c.options(env, dirs)
	if err != nil {
		return err
	}
	if c.Undo {
		plan, err := setup.Undo(o)
		if err != nil {
			return err
		}
		return c.apply(env, plan)
	}
	// A file that cannot be parsed stops setup before it starts or saves anything.
	plan, err := setup.Install(o)
	if err != nil {
		return err
	}
	endpoint, err := c.endpoint(ctx, env, dirs)
	if err != nil {
		return err
	}
	o.URL = endpoint.URL
	if len(plan.MCPolly) > 0 && !o.ReplaceMCPolly {
		o.ReplaceMCPolly = !c.DryRun && confirm(env, "Replace the mcpolly entry with Perch?")
		if !o.ReplaceMCPolly {
			fmt.Fprintf(env.Stdout, "%s has an mcpolly entry. Add --replace-mcpolly to remove it.\n", strings.Join(plan.MCPolly, ", "))
		}
	}
	if plan, err = setup.Install(o); err != nil {
		return err
	}
	if err := c.save(env, dirs, endpoint); err != nil {
		return err
	}
	if err := c.apply(env, plan); err != nil {
		return err
	}
	if err := c.chooseAnswers(env, dirs); err != nil || c.DryRun {
		return err
	}
	if err := checkConnection(ctx, env); err != nil {
		return fmt.Errorf("the files are in place, but a call through `perch connect` failed: %w", err)
	}
	fmt.Fprintf(env.Stdout, "Connected to %s. Restart %s, and its sessions will appear there.\n", endpoint.URL, c.Client)
	return nil
}

func (c *setupCommand) options(env *Env, dirs config.Dirs) (o coding.Options, err error) {
	o = coding.Options{Client: c.Client, ReplaceMCPolly: c.ReplaceMcpolly, AllTools: c.AllTools, Home: dirs.Home, StateDir: dirs.State, OS: runtime.GOOS, Getenv: env.Getenv}
	if o.Program, err = os.Executable(); err != nil || !c.Project {
		return o, err
	}
	// A project's files are shared with people whose perch is elsewhere.
	if _, err := exec.LookPath("perch"); err == nil {
		o.Program = "perch"
	}
	o.Project, err = os.Getwd()
	return o, err
}

func (c *setupCommand) apply(env *Env, plan setup.Plan) error {
	if !c.DryRun {
		if err := plan.Apply(); err != nil {
			return err
		}
	}
	for _, change := range plan.Changes {
		fmt.Fprintf(env.Stdout, "%s %s: %s\n", change.Verb(), change.Path, change.Purpose)
		if c.DryRun {
			fmt.Fprintln(env.Stdout, change.Diff())
		}
	}
	if len(plan.Changes) == 0 {
		fmt.Fprintln(env.Stdout, "Nothing needs to change.")
	} else if c.DryRun {
		fmt.Fprintln(env.Stdout, "This was a dry run: nothing has changed.")
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(env.Stdout, note)
	}
	return nil
}

// chooseAnswers saves the choice of --answer-in-perch, and says how things stand.
func (c *setupCommand) chooseAnswers(env *Env, dirs config.Dirs) error {
	user, err := config.Load(dirs, "")
	if err != nil {
		return err
	}
	on := *cmp.Or(c.AnswerInPerch, &user.Hooks.AnswerInPerch)
	if on != user.Hooks.AnswerInPerch {
		fmt.Fprintf(env.Stdout, "hooks.answer_in_perch: %v goes in %s, for all your clients.\n", on, dirs.SettingsFile())
	}
	switch answerable := coding.Named(c.Client).Answerable(); {
	case on && answerable:
		fmt.Fprintln(env.Stdout, "Permission prompts and questions go to Perch, with their whole commands. Answer them there or at the terminal. --no-answer-in-perch turns that off.")
	case on:
		fmt.Fprintf(env.Stdout, "%s lets no other program answer its prompts, so they stay where they are.\n", c.Client)
	case answerable:
		fmt.Fprintln(env.Stdout, "To answer permission prompts from Perch too, as on your phone, add --answer-in-perch. That sends each whole command there.")
	}
	if on == user.Hooks.AnswerInPerch || c.DryRun {
		return nil
	}
	return config.SaveAnswerInPerch(dirs, on)
}

func confirm(env *Env, question string) bool {
	if !isTerminal(env.Stdin) {
		return false
	}
	fmt.Fprintf(env.Stderr, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(env.Stdin).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// checkConnection does as the client will: it starts the connector with only the saved settings, and calls a tool.
func checkConnection(ctx context.Context, env *Env) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	program, err := os.Executable()
	if err != nil {
		return err
	}
	session, err := mcpclient.NewStdioMCPClient(program, append(slices.Clone(env.Environ), "PERCH_URL=", "PERCH_API_KEY=", "MCPOLLY_URL="), "connect")
	if err != nil {
		return err
	}
	defer session.Close()
	hello := mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: "2025-11-25", ClientInfo: perchmcp.Implementation}}
	if _, err := session.Initialize(ctx, hello); err != nil {
		return err
	}
	result, err := session.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "list_agents", Arguments: map[string]int{"limit": 1}}})
	if err == nil && result.IsError {
		err = errors.New(mcp.GetTextFromContent(result.Content[0]))
	}
	return err
}
