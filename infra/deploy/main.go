// Deploy takes Perch from this checkout to a working stack, and upgrades one.
// "make deploy" runs it, from the top of the repository.
//
//	go run ./infra/deploy STACK [Parameter=value ...]
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"

	"perch/infra/stack"
	"perch/shared/access"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := deploy(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "deploy:", err)
		os.Exit(1)
	}
}

func step(text string) { fmt.Println("==", text) }

func deploy(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("name the stack: make deploy STACK=perch")
	}
	name, parameters := args[0], args[1:]
	if err := errors.Join(checkSAM(), checkName(name), checkParameters("template.yaml", parameters)); err != nil {
		return err
	}
	parameters = withArchitecture(parameters)
	account, err := stack.Account(ctx)
	if err != nil {
		return err
	}

	step("Building bin/perch and the functions")
	if output, err := exec.CommandContext(ctx, "make", "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, output)
	}
	if err := sam(ctx, parameters, "build"); err != nil {
		return err
	}
	step("Deploying stack " + name + " in " + account.Region)
	// With no prefix, stacks would share their uploads, and deleting one would take the code that another rolls back to.
	err = sam(ctx, parameters, "deploy", "--stack-name", name, "--region", account.Region, "--s3-prefix", name,
		"--capabilities", "CAPABILITY_IAM", "--resolve-s3", "--no-confirm-changeset", "--no-fail-on-empty-changeset")
	if err != nil {
		return err
	}
	deployed, err := stack.Find(ctx, account, name)
	if err != nil {
		return err
	}
	if deployed.Embedder == "builtin" {
		step("Putting the embedding model in place")
		if err := placeModel(ctx, account, deployed.Bucket); err != nil {
			return fmt.Errorf("put the model in place: %w", err)
		}
	}

	for _, warning := range limitWarnings(ctx, account, deployed.MailFrom) {
		fmt.Fprintln(os.Stderr, "Warning:", warning)
	}

	keys, err := deployed.Keys(ctx, slog.Default())
	if err != nil {
		return err
	}
	first, err := keys.FirstKey(ctx)
	if err != nil {
		return err
	}
	step("Running the smoke test")
	if err := smokeTest(ctx, keys, deployed.GatewayURL); err != nil {
		showKey(first)
		return fmt.Errorf("the stack is deployed, but its smoke test failed: %w\nThe log groups under /perch/%s/ may say why", err, name)
	}
	welcome(name, deployed, first)
	return nil
}

func showKey(first access.NewKey) {
	if first.Secret != "" {
		fmt.Printf("\nThe admin key, which is not shown again:\n\n  %s\n", first.Secret)
	}
}

func welcome(name string, deployed stack.Stack, first access.NewKey) {
	fmt.Printf("\nPerch is running at %s\n", deployed.URL)
	if deployed.DomainTarget != "" {
		fmt.Printf("Point that name at %s with a CNAME or an alias record. Until then, use %s\n", deployed.DomainTarget, deployed.GatewayURL)
	}
	showKey(first)
	fmt.Printf(`
Sign in there with an admin key, and invite yourself and your team under
Settings, People. Each person then connects their coding client:

  perch login %[2]s
  perch setup claude

docs/team.md goes on from here to your first approval. A program with no person
at it takes PERCH_URL=%[2]s and a key in PERCH_API_KEY:

  bin/perch keys create --stack %[1]s
`, name, deployed.URL)
}
