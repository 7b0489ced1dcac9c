//go:build integration

package cloudtest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"perch/infra/awstest"
	"perch/shared/app/apptest"
)

// processor is this machine's, as Lambda names it.
var processor = map[string]string{"amd64": "x86_64", "arm64": "arm64"}[runtime.GOARCH]

// deployer is a person with the SAM CLI and an account. The account is moto,
// which cannot run SAM's transform, so the stack is there beforehand and its
// change set is answered as one with no changes.
type deployer struct {
	t   testing.TB
	env []string

	mu        sync.Mutex
	changeSet url.Values
}

func newDeployer(t testing.TB, c *cloud) *deployer {
	d := &deployer{t: t}
	moto, err := url.Parse(*c.Config.BaseEndpoint)
	must(t, err)
	account := httptest.NewServer(d.account(c.Stack, httputil.NewSingleHostReverseProxy(moto)))
	t.Cleanup(account.Close)
	d.env = append(os.Environ(),
		"PATH="+filepath.Dir(awstest.Need(t, "PERCH_TEST_SAM"))+":"+os.Getenv("PATH"),
		"SAM_CLI_TELEMETRY=0", "SAM_CLI_POLL_DELAY=0.1", "__SAM_CLI_APP_DIR="+t.TempDir(),
		"AWS_ENDPOINT_URL="+account.URL, "AWS_REGION="+awstest.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing",
		"PERCH_MODEL_DIR="+awstest.Need(t, "PERCH_TEST_MODEL_DIR"), "HF_ENDPOINT="+apptest.Down(t))
	return d
}

func (d *deployer) account(stack awstest.Stack, moto http.Handler) http.Handler {
	results := map[string]string{
		// SAM's own stack, for its uploads. Moto would drop its tag.
		"DescribeStacks aws-sam-cli-managed-default": `<Stacks><member><StackStatus>CREATE_COMPLETE</StackStatus>
			<Tags><member><Key>ManagedStackSource</Key><Value>AwsSamCli</Value></member></Tags>
			<Outputs><member><OutputKey>SourceBucket</OutputKey><OutputValue>` + stack.Bucket + `</OutputValue></member></Outputs></member></Stacks>`,
		"GetTemplateSummary " + stack.Name: "<Parameters><member><ParameterKey>RetentionDays</ParameterKey></member></Parameters>",
		"CreateChangeSet " + stack.Name:    "<Id>change</Id>",
		"DescribeChangeSet " + stack.Name:  "<Status>FAILED</Status><StatusReason>No updates are to be performed</StatusReason>",
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var form url.Values
		if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
			body, _ := io.ReadAll(r.Body) // moto refuses a request that was cut
			form, _ = url.ParseQuery(string(body))
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		action := form.Get("Action")
		result, scripted := results[action+" "+form.Get("StackName")]
		if !scripted {
			moto.ServeHTTP(w, r)
			return
		}
		if action == "CreateChangeSet" {
			d.mu.Lock()
			d.changeSet = form
			d.mu.Unlock()
		}
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", action, result)
	})
}

// parameters returns those of the last change set.
func (d *deployer) parameters() map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	found := map[string]string{}
	for field := range d.changeSet {
		if member, ok := strings.CutSuffix(field, "ParameterKey"); ok {
			found[d.changeSet.Get(field)] = d.changeSet.Get(member + "ParameterValue")
			if d.changeSet.Get(member+"UsePreviousValue") == "true" {
				found[d.changeSet.Get(field)] = "(as before)"
			}
		}
	}
	return found
}

// run runs a command at the top of the repository, and returns what it printed.
func (d *deployer) run(name string, args ...string) string {
	d.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = awstest.Root(d.t), d.env
	output, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
