//go:build integration

package cloudtest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	sestypes "github.com/aws/aws-sdk-go-v2/service/sesv2/types"

	"perch/infra/awstest"
	"perch/shared/app/apptest"
)

// architecture is the parameter for this machine's processor.
var architecture = "Architecture=" + map[string]string{"amd64": "x86_64", "arm64": "arm64"}[runtime.GOARCH]

// deployer is a person with a checkout, the SAM CLI and an account. Their builds
// have the test's own Go settings, and so use what it has compiled.
type deployer struct {
	t        *testing.T
	checkout string
	env      []string
}

func newDeployer(t *testing.T, a *account, checkout string) *deployer {
	return &deployer{t: t, checkout: checkout, env: slices.Concat(os.Environ(), a.variables(), []string{
		"PATH=" + filepath.Dir(awstest.Need(t, "PERCH_TEST_SAM")) + ":" + os.Getenv("PATH"),
		"SAM_CLI_TELEMETRY=0", "SAM_CLI_POLL_DELAY=0.3", "__SAM_CLI_APP_DIR=" + t.TempDir(),
		"PERCH_MODEL_DIR=" + awstest.Need(t, "PERCH_TEST_MODEL_DIR"), "HF_ENDPOINT=" + apptest.Down(t),
	})}
}

// keepLastBuild makes "sam build" do nothing, as it would link the same functions again.
func (d *deployer) keepLastBuild() {
	tools := d.t.TempDir()
	script := "#!/bin/sh\n[ \"$1\" = build ] || exec \"$PERCH_TEST_SAM\" \"$@\"\n"
	must(d.t, os.WriteFile(filepath.Join(tools, "sam"), []byte(script), 0o700))
	d.env = append(d.env, "PATH="+tools+":"+os.Getenv("PATH"))
}

// run runs a command in the checkout, and returns what it printed.
func (d *deployer) run(name string, args ...string) string {
	d.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = d.checkout, d.env
	output, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func (d *deployer) deploy(stack string, parameters ...string) string {
	d.t.Helper()
	return d.run("make", "deploy", "STACK="+stack, "PARAMS="+strings.Join(append(parameters, architecture), " "))
}

func adminKeyIn(t *testing.T, printed string) string {
	key := regexp.MustCompile(`not shown again:\s+(\S+)`).FindStringSubmatch(printed)
	if key == nil {
		t.Fatalf("no key in:\n%s", printed)
	}
	return key[1]
}

// deploy makes the team's stack, in a new account.
func (s *story) deploy(t *testing.T) {
	mail := sesv2.NewFromConfig(s.aws.Config)
	for _, address := range []string{mailFrom, "ops@example.com"} { // the sandbox needs the recipient too
		apptest.Must(mail.CreateEmailIdentity(t.Context(), &sesv2.CreateEmailIdentityInput{EmailIdentity: &address}))
	}
	apptest.Must(mail.PutAccountDetails(t.Context(), &sesv2.PutAccountDetailsInput{
		MailType: sestypes.MailTypeTransactional, WebsiteURL: new("https://example.com"), ProductionAccessEnabled: new(false),
	}))

	d := newDeployer(t, s.aws, awstest.Root(t))
	d.run(awstest.Need(t, "PERCH_TEST_SAM"), "validate", "--lint")
	printed := d.deploy("team", "AlarmEmail=ops@example.com", "AllowHosts=127.0.0.1,a.example", "MailFrom="+mailFrom,
		"RegistryUrl="+s.registry.URL, "RetentionDays=30", "DomainName=")
	s.deployed = s.aws.find(t, "team", adminKeyIn(t, printed))
	s.agent = s.createKey(t, "agent")
	says(t, printed, "Perch is running at "+s.URL, "perch login "+s.URL)
	says(t, printed, "Warning: Lambda runs only "+concurrencyQuota+" invocations", "Warning: SES is in its sandbox")
	says(t, printed, "Read it by its name, which has a slash", "Deliver the alert", "Model: builtin embeds", "Mail: the mail service accepts Perch")
	if got := s.parameters(t); got["AllowHosts"] != "127.0.0.1,a.example" || got["DomainName"] != "" {
		t.Errorf("CloudFormation was given %v", got)
	}
}

func (s *story) smokeTestLeftNothing(t *testing.T) {
	s.awaitErasure(t, "smoke-test-")
	p := s.client(t)
	for path, want := range map[string]int{"/workspaces": 1, "/keys": 2, "/agents": 0, "/alerts": 0, "/alerts/history": 0, "/embeddings/sources": 0} {
		if got := apptest.Get[[]json.RawMessage](p, path); len(got) != want {
			t.Errorf("%s has %s", path, got)
		}
	}
}

// namesAreTheStacks reads the template as SAM's transform left it, since the
// emulator lets two stacks have the same name for a resource.
func (s *story) namesAreTheStacks(t *testing.T) {
	var transformed struct {
		Resources map[string]struct {
			Type       string
			Properties map[string]json.RawMessage
		}
	}
	must(t, json.Unmarshal([]byte(s.template(t, types.TemplateStageProcessed)), &transformed))
	// These are unique only within their API, or say what an alarm watches.
	notOfTheRegion := []string{"AWS::ApiGatewayV2::Stage StageName", "AWS::CloudWatch::Alarm MetricName"}
	named := map[string]bool{}
	for id, resource := range transformed.Resources {
		for property, value := range resource.Properties {
			if !strings.HasSuffix(property, "Name") || slices.Contains(notOfTheRegion, resource.Type+" "+property) {
				continue
			}
			named[resource.Type] = true
			var reference struct{ Ref string }
			_ = json.Unmarshal(value, &reference) // a plain name is no reference
			_, isResource := transformed.Resources[reference.Ref]
			if !isResource && reference.Ref != "DomainName" && !strings.Contains(string(value), "AWS::StackName") {
				t.Errorf("%s has the %s %s in every stack", id, property, value)
			}
		}
	}
	if !named["AWS::Scheduler::Schedule"] {
		t.Errorf("no schedule was checked, only %v", named)
	}
}
