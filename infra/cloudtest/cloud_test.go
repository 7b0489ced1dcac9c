//go:build integration

package cloudtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"perch/infra/awstest"
	"perch/shared/api/lambdahttp"
)

const mailFrom = "perch@example.com"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cloud is a stack of template.yaml on this machine.
type cloud struct {
	awstest.Stack
	t         testing.TB
	url       string
	template  awstest.Resolver
	functions map[string]*function
	// background holds invocations that nobody waits for: the stream's and the jobs that it wakes.
	background sync.WaitGroup

	mu     sync.Mutex
	calls  map[string][]call // that each function was allowed
	denied []string
}

// newCloud makes the stack for the functions that SAM builds in a folder.
func newCloud(t testing.TB, built string, parameters map[string]string) *cloud {
	awstest.Need(t, "PERCH_TEST_LAMBDA_EMULATOR")
	c := &cloud{t: t, functions: map[string]*function{}, calls: map[string][]call{}}
	gateway := httptest.NewServer(lambdahttp.Serve(c.route, t.TempDir()))
	c.url, c.Stack = gateway.URL, awstest.NewStack(t, gateway.URL)

	c.template = awstest.Resolver{T: t, Template: awstest.ReadTemplate(t), Values: map[string]string{
		"AWS::StackName": c.Name, "AWS::Partition": "aws", "AWS::Region": awstest.Region, "AWS::AccountId": account,
		"Table": c.Table, "Table.Arn": tableARN + c.Table, "Bucket": c.Bucket, "Bucket.Arn": bucketARN + c.Bucket,
		"Gateway.ApiEndpoint": c.url,
	}}
	maps.Copy(c.template.Values, parameters)
	for name, f := range c.template.Functions() {
		if len(f.Events) > 0 {
			c.template.Values[name+".Arn"] = lambdaARN + f.FunctionName
		}
	}
	for name, f := range c.template.Functions() {
		aws := httptest.NewServer(c.guard(name, policyOf(c.template, f)))
		t.Cleanup(aws.Close)
		c.functions[name] = &function{Function: f, t: t, bootstrap: filepath.Join(built, name, "bootstrap"), endpoint: aws.URL, dir: t.TempDir()}
	}
	t.Cleanup(func() {
		gateway.Close()
		c.background.Wait()
		for _, denial := range c.takeDenied() {
			t.Error(denial)
		}
		for name, f := range c.functions {
			if f.end(); t.Failed() {
				t.Logf("log of %s:\n%s", name, bytes.Join(logLines(f.log()), []byte("\n")))
			}
		}
	})
	return c
}

// logLines leaves out the emulator's own lines about each invocation.
func logLines(log []byte) (lines [][]byte) {
	for line := range bytes.Lines(log) {
		if !bytes.Contains(line, []byte(" RequestId: ")) {
			lines = append(lines, bytes.TrimSpace(line))
		}
	}
	return lines
}

// route does API Gateway's part.
func (c *cloud) route(_ context.Context, event lambdahttp.Event) (reply lambdahttp.Reply, err error) {
	payload, err := json.Marshal(event)
	if err == nil {
		payload, err = c.functions[functionFor(c.template, event.RawPath)].invoke(payload)
	}
	if err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(payload, &reply)
}

// tick does the scheduler's part for one job, and waits for all that follows from it.
func (c *cloud) tick(name string) {
	c.t.Helper()
	if len(c.functions[name].Events) == 0 {
		c.t.Fatalf("%s has no schedule", name)
	}
	_, err := c.functions[name].invoke([]byte(`{"version":"0","detail-type":"Scheduled Event","source":"aws.scheduler","detail":"{}"}`))
	must(c.t, err)
	c.background.Wait()
}

func (c *cloud) invokeLater(f *function, event []byte) {
	c.background.Go(func() {
		if _, err := f.invoke(event); err != nil {
			c.t.Error(err)
		}
	})
}

// guard is AWS as one function sees it: moto, behind that function's policy.
func (c *cloud) guard(name string, allowed policy) http.Handler {
	moto, err := url.Parse(*c.Config.BaseEndpoint)
	must(c.t, err)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil { // the function gave up on the request
			return
		}
		calls := callsOf(r, body)
		if !c.authorise(name, allowed, calls) {
			http.Error(w, `{"__type":"AccessDeniedException"}`, http.StatusForbidden)
			return
		}
		if calls[0].action == "bedrock:InvokeModel" {
			embedLikeBedrock(w, body)
			return
		}
		for _, f := range c.functions {
			if f.FunctionName == invoked(r) && r.Header.Get("X-Amz-Invocation-Type") == "Event" {
				c.invokeLater(f, body)
				w.WriteHeader(http.StatusAccepted)
				return
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy := httputil.ReverseProxy{
			Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(moto) },
			ErrorLog: log.New(io.Discard, "", 0), // a function may stop reading a reply
			ModifyResponse: func(reply *http.Response) error {
				if reply.StatusCode == http.StatusOK && strings.HasPrefix(r.Header.Get("X-Amz-Target"), "DynamoDB") {
					return c.stream(body)
				}
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, err.Error(), http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, r)
	})
}

func (c *cloud) authorise(name string, allowed policy, calls []call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range calls {
		if !allowed.allows(call) {
			c.denied = append(c.denied, fmt.Sprintf("%s may not %s on %s", name, call.action, call.resource))
			return false
		}
	}
	c.calls[name] = append(c.calls[name], calls...)
	return true
}

// takeDenied returns the refusals since it was last called. Any that are left fail the test.
func (c *cloud) takeDenied() (denied []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	denied, c.denied = c.denied, nil
	return denied
}

// callers names the functions that have made a call which a policy covers.
func (c *cloud) callers(p policy) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, calls := range c.calls {
		if slices.ContainsFunc(calls, p.allows) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// embedLikeBedrock gives every text the same vector. Moto has no models.
func embedLikeBedrock(w http.ResponseWriter, body []byte) {
	var request struct{ Dimensions int }
	if err := json.Unmarshal(body, &request); err != nil || request.Dimensions < 1 {
		http.Error(w, `{"__type":"ValidationException"}`, http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, `{"embedding":[1%s]}`, strings.Repeat(",0", request.Dimensions-1))
}

type streamRecord struct {
	Change struct {
		NewImage map[string]json.RawMessage
	} `json:"dynamodb"`
}

// stream does the table stream's part for a write that has succeeded. It
// passes the items that have each attribute that the template's filter names.
func (c *cloud) stream(write []byte) error {
	var mapping struct {
		FunctionName   string `yaml:"FunctionName"`
		FilterCriteria struct {
			Filters []struct {
				Pattern string `yaml:"Pattern"`
			} `yaml:"Filters"`
		} `yaml:"FilterCriteria"`
	}
	c.template.Properties("WakeStream", &mapping)
	var filter streamRecord
	var request tableRequest
	if err := errors.Join(json.Unmarshal([]byte(mapping.FilterCriteria.Filters[0].Pattern), &filter), json.Unmarshal(write, &request)); err != nil {
		return err
	}
	var event struct{ Records []streamRecord }
	for _, part := range append(request.TransactItems, map[string]tableRequest{"Put": request}) {
		var record streamRecord
		record.Change.NewImage = part["Put"].Item
		passes := true
		for attribute := range filter.Change.NewImage {
			passes = passes && record.Change.NewImage[attribute] != nil
		}
		if passes {
			event.Records = append(event.Records, record)
		}
	}
	payload, err := json.Marshal(event)
	if len(event.Records) > 0 {
		c.invokeLater(c.functions[mapping.FunctionName], payload)
	}
	return err
}
