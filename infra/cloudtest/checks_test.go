//go:build integration

package cloudtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/infra/awstest"
	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/alert/channel/ses"
	"perch/shared/search/embed/minilm"
	"perch/shared/store/blob/s3"
	keystore "perch/shared/store/vault/ssm"
)

const (
	tableARN     = "arn:aws:dynamodb:" + awstest.Region + ":" + accountID + ":table/"
	parameterARN = "arn:aws:ssm:" + awstest.Region + ":" + accountID + ":parameter"
	lambdaARN    = "arn:aws:lambda:" + awstest.Region + ":" + accountID + ":function:"
)

// resolver reads template.yaml with the stack's own parameters and resources.
func (d *deployed) resolver(t *testing.T) awstest.Resolver {
	r := awstest.Resolver{T: t, Template: awstest.ReadTemplate(t), Values: d.parameters(t)}
	maps.Copy(r.Values, map[string]string{
		"AWS::StackName": d.name, "AWS::Partition": "aws", "AWS::Region": awstest.Region, "AWS::AccountId": accountID,
		"Table": d.Table, "Table.Arn": tableARN + d.Table, "Bucket.Arn": d.bucketARN(),
	})
	for id, f := range r.Functions() {
		r.Values[id+".Arn"] = lambdaARN + f.FunctionName
	}
	return r
}

func (s *story) logsAreClean(t *testing.T) {
	var alarm struct {
		Pattern string `yaml:"FilterPattern"`
	}
	s.resolver(t).Properties("GivenUpDeliveries", &alarm)
	counted := 0
	for _, line := range s.logs(t) {
		var entry struct{ Msg, Level, RequestID string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" {
			t.Errorf("a line is not structured: %s", line)
		}
		for _, secret := range append([]string{s.admin, s.agent, channeltest.Token}, s.secrets...) {
			if strings.Contains(line, secret) {
				t.Errorf("a secret was logged: %s", line)
			}
		}
		if entry.Msg == "job failed" {
			t.Errorf("the alarm JobsFailing would ring: %s", line)
		}
		if alarm.Pattern == fmt.Sprintf(`{ $.msg = %q }`, entry.Msg) && entry.RequestID != "" {
			counted++
		}
	}
	if counted != 1 {
		t.Errorf("%d lines with a request id match %s, want 1", counted, alarm.Pattern)
	}
}

func (s *story) grantsAreUsed(t *testing.T) {
	// Lambda itself reads the stream. Old files are deleted after an hour, which no test waits for.
	// Retention reads a file only to save it for a backup that is under way.
	// A writer deletes index files only when the indexer has fallen behind.
	unseen := regexp.MustCompile(`^wake dynamodb:(DescribeStream|GetRecords|GetShardIterator|ListStreams) |^(indexer|catalog) s3:DeleteObject |` +
		`^retention s3:GetObject | s3:DeleteObject \S+/index/files/\*$`)
	// These come as a set, of which one day's story need not use all in each function.
	shared := regexp.MustCompile(`^dynamodb:(DeleteItem|ConditionCheckItem)$|^s3:ListBucket$|^ssm:(Get|Put)Parameter$`)
	template := s.resolver(t)
	for id, f := range template.Functions() {
		name := strings.ToLower(id)
		for _, granted := range policyOf(template, f).Statement {
			for _, action := range granted.Action {
				users := s.callers(t, action, granted.Resource...)
				isUsed := slices.Contains(users, name) || (len(users) > 0 && shared.MatchString(action))
				if !isUsed && !unseen.MatchString(name+" "+action+" "+strings.Join(granted.Resource, " ")) {
					t.Errorf("%s may %s on %v, and never did", name, action, granted.Resource)
				}
			}
		}
	}
}

// noCallWasRefused covers every stack, and also the calls whose failure a function passed over.
func (s *story) noCallWasRefused(t *testing.T) {
	for _, c := range s.aws.calls(t) {
		if c.Denied {
			t.Errorf("%s may not %s on %s", c.Function, c.Action, c.Resource)
		}
	}
}

func (s *story) forbiddenCalls(t *testing.T) {
	asMCP := s.as(t, s.name+"-mcp")
	err := s3.New(asMCP, s.Bucket).Put(t.Context(), minilm.File.Key(), strings.NewReader("not a model"))
	says(t, fmt.Sprint(err), "AccessDenied")
	refusal := call{Function: s.name + "-mcp", Action: "s3:PutObject", Resource: s.bucketARN() + "/" + minilm.File.Key(), Denied: true}
	if !slices.Contains(s.calls(t), refusal) {
		t.Errorf("%+v was not recorded", refusal)
	}

	// A function that only seals can neither replace the key, nor lose a race to make it.
	key := keystore.Parameter{Account: asMCP, Name: s.keyParameter()}
	must(t, key.Create(t.Context(), "a key that comes too late"))
	says(t, fmt.Sprint(key.Replace(t.Context(), "another key")), "AccessDenied")

	impostor := ses.New(sesv2.NewFromConfig(s.as(t, s.name+"-alerts")), "boss@example.com")
	says(t, fmt.Sprint(impostor.Mail(t.Context(), channel.Mail{To: "ops@example.com", Subject: "Hello", Text: "Hello"})), "AccessDenied")
}

func (s *story) badSettings(t *testing.T) {
	for _, c := range []struct{ function, setting, want string }{
		{"mcp", "PERCH_TABLE=", "PERCH_TABLE is not set"},
		{"api", "PERCH_BUCKET=", "PERCH_BUCKET is not set"},
		{"dashboard", "PERCH_PUBLIC_URL=", "PERCH_PUBLIC_URL is not set"},
		{"silence", "AWS_REGION=", "AWS_REGION is not set"},
		{"alerts", "PERCH_RETENTION_DAYS=soon", ""},
		{"indexer", "PERCH_EMBEDDER=magic", ""},
		{"catalog", "PERCH_ALLOW_HOSTS=10.0.0.0/99", ""},
		{"migration", "PERCH_SEALING_KEY=secret", "PERCH_SEALING_KEY has 6 characters"},
		{"wake", "PERCH_STACK=", "PERCH_STACK is not set"},
	} {
		env := s.environment(t, s.name+"-"+c.function)
		delete(env, "AWS_LAMBDA_RUNTIME_API") // or one that did start would take the real instance's events
		cmd := exec.Command(filepath.Join(env["LAMBDA_TASK_ROOT"], "bootstrap"))
		cmd.Env = append(environ(env), c.setting)
		log, err := cmd.CombinedOutput()
		if err == nil {
			t.Errorf("%s started with %s", c.function, c.setting)
		}
		name, _, _ := strings.Cut(c.setting, "=")
		says(t, string(log), `"cannot start"`, cmp.Or(c.want, name))
	}
}

func environ(variables map[string]string) (env []string) {
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}
