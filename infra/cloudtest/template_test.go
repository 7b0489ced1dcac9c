package cloudtest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/infra/awstest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/kind"
)

func resolver(t *testing.T) awstest.Resolver {
	return awstest.Resolver{T: t, Template: awstest.ReadTemplate(t), Values: map[string]string{"AWS::StackName": "perch"}}
}

func TestEveryRouteReachesItsFunction(t *testing.T) {
	template := resolver(t)
	want := map[string]string{
		"/mcp": "Mcp", "/health": "Api", "/api/v1/openapi.json": "Api", "/v1/traces": "Api", "/v1/logs": "Api", "/v1/metrics": "Api",
		"/": "Dashboard", "/login": "Dashboard", "/agents/x": "Dashboard", "/assets/x.css": "Dashboard", "/authorize": "Dashboard", "/device": "Dashboard",
		"/.well-known/oauth-protected-resource/mcp": "Api", "/.well-known/oauth-authorization-server": "Api", "/oauth/token": "Api",
	}
	wildcard := regexp.MustCompile(`\{.*?\}`)
	for _, route := range apptest.Start(t).Routes {
		_, path := route.MethodAndPath()
		want[wildcard.ReplaceAllString(path, "x")] = "Api"
	}
	for path, function := range want {
		if got := functionFor(template, path); got != function {
			t.Errorf("template.yaml sends %s to %q, want %s", path, got, function)
		}
	}

	var invocable []string
	for _, name := range template.Template.Names("AWS::Lambda::Permission") {
		var permission struct {
			FunctionName string `yaml:"FunctionName"`
		}
		template.Properties(name, &permission)
		invocable = append(invocable, permission.FunctionName)
	}
	if !slices.Equal(invocable, []string{"Api", "Dashboard", "Mcp"}) {
		t.Errorf("API Gateway may invoke %v", invocable)
	}
}

func TestEveryJobHasAFunctionWithItsScheduleAndTimeout(t *testing.T) {
	functions := resolver(t).Functions()
	rates := map[time.Duration]string{time.Minute: "rate(1 minute)", time.Hour: "rate(1 hour)"}
	for _, job := range apptest.Start(t).Jobs() {
		f := functions[strings.ToUpper(job.Name[:1])+job.Name[1:]]
		if f.FunctionName != "perch-"+job.Name {
			t.Errorf("job %s has the function %q, which wake would not find", job.Name, f.FunctionName)
		}
		if got, want := f.Events["Tick"].Properties.ScheduleExpression, rates[cmp.Or(job.Every, time.Minute)]; got != want || want == "" {
			t.Errorf("job %s runs at %q, want %q", job.Name, got, want)
		}
		if got := time.Duration(f.Timeout) * time.Second; got != job.Timeout {
			t.Errorf("job %s has %s on Lambda, and expects %s", job.Name, got, job.Timeout)
		}
	}
}

func TestDataOutlivesTheStack(t *testing.T) {
	template := resolver(t)
	for _, name := range []string{"Table", "Bucket"} {
		if r := template.Template.Resources[name]; !strings.HasPrefix(r.DeletionPolicy, "Retain") || r.UpdateReplacePolicy != "Retain" {
			t.Errorf("%s has the policies %q and %q", name, r.DeletionPolicy, r.UpdateReplacePolicy)
		}
	}
	var table struct {
		Recovery struct {
			Enabled bool `yaml:"PointInTimeRecoveryEnabled"`
		} `yaml:"PointInTimeRecoverySpecification"`
	}
	if template.Properties("Table", &table); !table.Recovery.Enabled {
		t.Error("the table has no point-in-time recovery")
	}
}

func TestEachFolderOfTheBucketHasOneLifecycleRule(t *testing.T) {
	var bucket struct {
		Lifecycle struct {
			Rules []struct {
				Prefix      string `yaml:"Prefix"`
				OldVersions struct {
					Days int `yaml:"NoncurrentDays"`
				} `yaml:"NoncurrentVersionExpiration"`
			} `yaml:"Rules"`
		} `yaml:"LifecycleConfiguration"`
	}
	resolver(t).Properties("Bucket", &bucket)
	rules := bucket.Lifecycle.Rules
	daysKept := func(key string) (days []int) {
		for _, rule := range rules {
			if strings.HasPrefix(key, rule.Prefix) {
				days = append(days, rule.OldVersions.Days)
			}
		}
		return days
	}
	for _, rule := range rules {
		if len(daysKept(rule.Prefix)) > 1 {
			t.Errorf("the rule for %q overlaps another", rule.Prefix)
		}
	}
	// The table can be rolled back by 35 days, and then needs the files of that time.
	for _, k := range app.RecordKinds {
		if k.Blob == "" {
			continue
		}
		days := daysKept(k.Blob)
		if len(days) != 1 || days[0] < 1 || (k.Backup == kind.Included && days[0] < 35) {
			t.Errorf("template.yaml keeps old versions of %s for %v days; want one lifecycle rule, of 35 days if backups hold it", k.Blob, days)
		}
	}
}

func TestOnlyTheFunctionsThatShowOrDeleteSpansMayReadThem(t *testing.T) {
	template := resolver(t)
	for name, f := range template.Functions() {
		reads := policyOf(template, f).allows("s3:GetObject", "Bucket.Arn/spans/default/x")
		if reads != slices.Contains([]string{"Api", "Dashboard", "Retention"}, name) {
			t.Errorf("that %s may read spans is %v", name, reads)
		}
	}
}

func TestMailMayBeSentWithAConfigurationSet(t *testing.T) {
	template := resolver(t)
	maps.Copy(template.Values, map[string]string{"MailFrom": "perch@example.com", "AWS::Partition": "aws", "AWS::Region": "eu-west-1", "AWS::AccountId": "1"})
	for _, name := range []string{"Alerts", "Api", "Dashboard"} {
		for _, resource := range []string{"identity/example.com", "configuration-set/tracking"} {
			if !policyOf(template, template.Functions()[name]).allows("ses:SendEmail", "arn:aws:ses:eu-west-1:1:"+resource) {
				t.Errorf("%s may not send with %s", name, resource)
			}
		}
	}
}

// functionFor returns the function to which API Gateway sends a path: that of the
// exact route, else of a greedy one, else of the default.
func functionFor(r awstest.Resolver, path string) (function string) {
	best := -1
	for _, name := range r.Template.Names("AWS::ApiGatewayV2::Route") {
		var route struct {
			RouteKey string `yaml:"RouteKey"`
			Target   string `yaml:"Target"`
		}
		r.Properties(name, &route)
		pattern := strings.TrimPrefix(route.RouteKey, "ANY ")
		prefix, greedy := strings.CutSuffix(pattern, "{proxy+}")
		rank := -1
		switch {
		case pattern == path:
			rank = len(path) + 1
		case greedy && strings.HasPrefix(path, prefix) && path != prefix:
			rank = len(prefix)
		case pattern == "$default":
			rank = 0
		}
		if rank > best {
			var integration struct {
				URI string `yaml:"IntegrationUri"`
			}
			r.Properties(strings.TrimPrefix(route.Target, "integrations/"), &integration)
			best, function = rank, strings.TrimSuffix(integration.URI, ".Arn")
		}
	}
	return function
}
