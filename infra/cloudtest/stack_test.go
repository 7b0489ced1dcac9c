//go:build integration

package cloudtest

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"perch/infra/stack"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/shared/store/blob/s3"
	"perch/shared/store/table"
	"perch/shared/store/table/dynamo"
)

// deployed is a stack in an account. Its methods name a function without the stack's prefix, as "mcp".
type deployed struct {
	*account
	stack.Stack
	name         string
	admin, agent string // keys
}

func (a *account) find(t *testing.T, name, adminKey string) *deployed {
	return &deployed{account: a, Stack: apptest.Must(stack.Find(t.Context(), a.Config, name)), name: name, admin: adminKey}
}

func (d *deployed) createKey(t *testing.T, role string) string {
	operator := perchtest.New(t)
	operator.Env = append(operator.Env, d.variables()...)
	return strings.TrimSpace(operator.Run("keys", "create", "--stack", d.name, "--role", role, "--quiet").Expect(0).Stdout)
}

func (d *deployed) client(t *testing.T) *apptest.Perch {
	return &apptest.Perch{T: t, URL: d.URL, Admin: d.admin, Agent: d.agent}
}

// user is a machine whose perch commands are an admin's.
func (d *deployed) user(t *testing.T) *perchtest.Machine { return perchtest.New(t).Use(d.URL, d.admin) }

// eventually waits for what the stream or a schedule brings about. It asks
// less often than perchtest.Eventually, as the emulator is slow to answer.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	perchtest.Eventually(t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(300 * time.Millisecond)
		return false
	})
}

// await returns once what an admin reads at a path holds each part.
func (d *deployed) await(t *testing.T, path string, parts ...string) {
	t.Helper()
	var body string
	defer func() {
		if t.Failed() {
			t.Logf("%s last showed %s", path, body)
		}
	}()
	eventually(t, path+" to show "+strings.Join(parts, " and "), func() bool {
		body = string(d.client(t).Do(d.admin, "GET "+path, nil).Expect(http.StatusOK).Body)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(body, part) })
	})
}

// runJob runs a job to its end. No test waits for an hourly schedule.
func (d *deployed) runJob(t *testing.T, job string) {
	t.Helper()
	result, err := lambda.NewFromConfig(d.Config).Invoke(t.Context(), &lambda.InvokeInput{FunctionName: new(d.name + "-" + job), Payload: []byte("{}")})
	must(t, err)
	if result.FunctionError != nil {
		t.Fatalf("%s failed: %s", job, result.Payload)
	}
}

// coldStart ends a function's instances, by a change to its configuration.
func (d *deployed) coldStart(t *testing.T, function string) {
	functions, name := lambda.NewFromConfig(d.Config), d.name+"-"+function
	change := &lambda.UpdateFunctionConfigurationInput{FunctionName: &name}
	change.MemorySize = new(*apptest.Must(functions.GetFunctionConfiguration(t.Context(), &lambda.GetFunctionConfigurationInput{FunctionName: &name})).MemorySize + 1)
	apptest.Must(functions.UpdateFunctionConfiguration(t.Context(), change))
}

// callers names the functions that have taken an action on a resource which fits one of the patterns.
func (d *deployed) callers(t *testing.T, action string, resources ...string) (names []string) {
	for _, c := range d.calls(t) {
		name, isOurs := strings.CutPrefix(c.Function, d.name+"-")
		if isOurs && !c.Denied && c.Action == action && matches(resources, c.Resource) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (d *deployed) bucketARN() string { return "arn:aws:s3:::" + d.Bucket }

// files returns the keys in the bucket that have a prefix.
func (d *deployed) files(t *testing.T, prefix string) (keys []string) {
	for info, err := range s3.New(d.Config, d.Bucket).List(t.Context(), prefix, "") {
		must(t, err)
		keys = append(keys, info.Key)
	}
	return keys
}

// items returns all that the table holds.
func (d *deployed) items(t *testing.T) []table.Item {
	records := apptest.Must(dynamo.Open(t.Context(), d.Config, d.Table))
	page := apptest.Must(records.Scan(t.Context(), ""))
	items := page.Items
	for page.Next != "" {
		page = apptest.Must(records.Scan(t.Context(), page.Next))
		items = append(items, page.Items...)
	}
	return items
}

func (d *deployed) logs(t *testing.T) []string {
	return append(d.logLines(t, "/perch/"+d.name+"/requests"), d.logLines(t, "/perch/"+d.name+"/jobs")...)
}

func (d *deployed) parameters(t *testing.T) map[string]string {
	found := apptest.Must(cloudformation.NewFromConfig(d.Config).DescribeStacks(t.Context(), &cloudformation.DescribeStacksInput{StackName: &d.name}))
	values := map[string]string{}
	for _, p := range found.Stacks[0].Parameters {
		values[*p.ParameterKey] = *p.ParameterValue
	}
	return values
}

func (d *deployed) template(t *testing.T, stage types.TemplateStage) string {
	input := &cloudformation.GetTemplateInput{StackName: &d.name, TemplateStage: stage}
	return *apptest.Must(cloudformation.NewFromConfig(d.Config).GetTemplate(t.Context(), input)).TemplateBody
}

// copyWith makes another stack of the same template and code, which spares SAM's packaging.
func (d *deployed) copyWith(t *testing.T, name string, parameters map[string]string) *deployed {
	input := &cloudformation.CreateStackInput{
		StackName: &name, TemplateBody: new(d.template(t, types.TemplateStageOriginal)),
		Capabilities: []types.Capability{types.CapabilityCapabilityIam, types.CapabilityCapabilityAutoExpand},
	}
	for key, value := range parameters {
		input.Parameters = append(input.Parameters, types.Parameter{ParameterKey: &key, ParameterValue: &value})
	}
	stacks := cloudformation.NewFromConfig(d.Config)
	apptest.Must(stacks.CreateStack(t.Context(), input))
	waiter := cloudformation.NewStackCreateCompleteWaiter(stacks, func(o *cloudformation.StackCreateCompleteWaiterOptions) {
		o.MinDelay, o.MaxDelay = 300*time.Millisecond, time.Second
	})
	must(t, waiter.Wait(t.Context(), &cloudformation.DescribeStacksInput{StackName: &name}, 3*time.Minute))
	copied := d.find(t, name, "")
	copied.admin, copied.agent = copied.createKey(t, "admin"), copied.createKey(t, "agent")
	return copied
}
