//go:build integration

package cloudtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"perch/infra/awstest"
	"perch/shared/app/apptest"
	"perch/shared/base/text"
)

const (
	accountID = "000000000000"
	// concurrencyQuota is low enough for a warning, and more than the tests need.
	concurrencyQuota = "50"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// account is one region of an AWS account, on MiniStack.
type account struct {
	Config aws.Config
	// dir has what emulator.py records.
	dir string
}

func newAccount(t *testing.T) *account {
	a := &account{dir: t.TempDir()}
	emulator := exec.Command(awstest.Need(t, "PERCH_TEST_MINISTACK_PYTHON"), apptest.Must(filepath.Abs("emulator.py")))
	// The functions inherit this environment, so it has nothing of the test's.
	emulator.Env = []string{
		"HOME=" + a.dir, "TMPDIR=" + a.dir, "LAMBDA_ACCOUNT_CONCURRENCY=" + concurrencyQuota,
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_EC2_METADATA_DISABLED=true",
	}
	var log bytes.Buffer
	emulator.Dir, emulator.Stderr = a.dir, &log
	input, output := apptest.Must(emulator.StdinPipe()), apptest.Must(emulator.StdoutPipe())
	must(t, emulator.Start())
	t.Cleanup(func() {
		must(t, input.Close())
		if err := emulator.Wait(); err != nil || t.Failed() {
			t.Logf("MiniStack ended with %v, and logged:\n%s", err, &log)
		}
	})
	url, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	a.Config = awstest.Config(strings.TrimSpace(url))
	return a
}

// variables send the AWS calls of a program to this account.
func (a *account) variables() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + *a.Config.BaseEndpoint, "AWS_REGION=" + awstest.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing",
	}
}

// call is what IAM was asked about a function's request, and its answer.
type call struct {
	Function, Action, Resource string
	Denied                     bool
}

// calls returns each distinct call that a function has made.
func (a *account) calls(t *testing.T) (calls []call) {
	for line := range bytes.Lines(apptest.Must(os.ReadFile(filepath.Join(a.dir, "calls.jsonl")))) {
		if !bytes.HasSuffix(line, []byte("\n")) { // it is still being written
			break
		}
		var c call
		must(t, json.Unmarshal(line, &c))
		calls = append(calls, c)
	}
	return calls
}

// environment returns the variables that a function was last started with.
func (a *account) environment(t *testing.T, function string) (variables map[string]string) {
	must(t, json.Unmarshal(apptest.Must(os.ReadFile(filepath.Join(a.dir, function+".json"))), &variables))
	return variables
}

// as returns settings with the credentials of a function that has run.
func (a *account) as(t *testing.T, function string) aws.Config {
	env, config := a.environment(t, function), a.Config.Copy()
	config.Credentials = credentials.NewStaticCredentialsProvider(env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"], env["AWS_SESSION_TOKEN"])
	return config
}

// logLines returns what functions wrote to a log group, without Lambda's lines about each invocation.
// It makes the request itself, to spare the module a dependency on that service's SDK.
func (a *account) logLines(t *testing.T, group string) (lines []string) {
	body := fmt.Sprintf(`{"logGroupName":%q,"filterPattern":"-RequestId:"}`, group)
	r := apptest.Must(http.NewRequest(http.MethodPost, *a.Config.BaseEndpoint, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/x-amz-json-1.1")
	r.Header.Set("X-Amz-Target", "Logs_20140328.FilterLogEvents")
	root := apptest.Must(a.Config.Credentials.Retrieve(r.Context()))
	must(t, v4.NewSigner().SignHTTP(r.Context(), root, r, text.SHA256(body), "logs", awstest.Region, time.Now()))
	reply, err := http.DefaultClient.Do(r)
	must(t, err)
	defer reply.Body.Close()

	answer := apptest.Must(io.ReadAll(reply.Body))
	var found struct{ Events []struct{ Message string } }
	if err := json.Unmarshal(answer, &found); err != nil || reply.StatusCode != http.StatusOK {
		t.Errorf("read the log group %s: %s: %s", group, reply.Status, answer)
	}
	for _, event := range found.Events {
		lines = append(lines, event.Message)
	}
	return lines
}
