//go:build integration

package cloudtest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/infra/awstest"
)

// call is what IAM is asked about a request.
type call struct{ action, resource string }

// overwriteParameter stands for ssm:PutParameter with the condition key ssm:Overwrite set.
const overwriteParameter = "ssm:PutParameter, overwriting"

type statement struct {
	Effect   string   `yaml:"Effect"`
	Action   []string `yaml:"Action"`
	Resource []string `yaml:"Resource"`
	// Condition has values by operator and key. Only that on ssm:Overwrite is judged.
	Condition map[string]map[string]string `yaml:"Condition"`
}

func (s statement) covers(action string) bool {
	if action == overwriteParameter && s.Condition["StringNotEquals"]["ssm:Overwrite"] != "true" && s.covers("ssm:PutParameter") {
		return true
	}
	return slices.Contains(s.Action, action)
}

type policy struct {
	Statement []statement `yaml:"Statement"`
}

// policyOf gathers the statements of a function's policies.
func policyOf(r awstest.Resolver, f awstest.Function) (all policy) {
	for _, node := range f.Policies {
		var one struct {
			Document policy `yaml:"PolicyDocument"`
		}
		if node.Kind == yaml.ScalarNode {
			r.Properties(node.Value, &one)
		} else {
			r.Decode(node, &one.Document)
		}
		all.Statement = append(all.Statement, one.Document.Statement...)
	}
	return all
}

func allowing(action string, resources ...string) policy {
	return policy{[]statement{{Effect: "Allow", Action: []string{action}, Resource: resources}}}
}

func (p policy) allows(c call) bool {
	return slices.ContainsFunc(p.Statement, func(s statement) bool {
		return s.Effect == "Allow" && s.covers(c.action) && slices.ContainsFunc(s.Resource, func(pattern string) bool {
			prefix, wild := strings.CutSuffix(pattern, "*")
			return c.resource == pattern || (wild && strings.HasPrefix(c.resource, prefix))
		})
	})
}

const (
	account      = "123456789012"
	tableARN     = "arn:aws:dynamodb:" + awstest.Region + ":" + account + ":table/"
	bucketARN    = "arn:aws:s3:::"
	senderARN    = "arn:aws:ses:" + awstest.Region + ":" + account + ":identity/"
	modelARN     = "arn:aws:bedrock:" + awstest.Region + "::foundation-model/"
	parameterARN = "arn:aws:ssm:" + awstest.Region + ":" + account + ":parameter"
	lambdaARN    = "arn:aws:lambda:" + awstest.Region + ":" + account + ":function:"
)

// tableRequest is the part of any DynamoDB request that IAM and the stream see.
type tableRequest struct {
	TableName, IndexName string
	Item                 map[string]json.RawMessage
	RequestItems         map[string]json.RawMessage
	TransactItems        []map[string]tableRequest
}

// callsOf names what a request needs permission for. A request that it does
// not know needs one that no policy gives.
func callsOf(r *http.Request, body []byte) []call {
	scope := strings.Split(r.Header.Get("Authorization"), "/") // key/date/region/service/...
	switch service := scope[min(3, len(scope)-1)]; {
	case service == "dynamodb":
		return tableCalls(r, body)
	case service == "ssm":
		return []call{parameterCall(r, body)}
	case service == "s3" && r.URL.Query().Has("list-type"):
		return []call{{"s3:ListBucket", bucketARN + strings.Trim(r.URL.Path, "/")}}
	case service == "s3":
		verbs := map[string]string{http.MethodGet: "Get", http.MethodPut: "Put", http.MethodDelete: "Delete"}
		return []call{{"s3:" + verbs[r.Method] + "Object", bucketARN + r.URL.Path[1:]}}
	case service == "ses" && r.URL.Path == "/v2/email/outbound-emails":
		return []call{{"ses:SendEmail", senderARN + mailFrom}}
	case service == "bedrock" && strings.HasSuffix(r.URL.Path, "/invoke"):
		return []call{{"bedrock:InvokeModel", modelARN + strings.Split(r.URL.Path, "/")[2]}}
	case service == "lambda" && invoked(r) != "":
		return []call{{"lambda:InvokeFunction", lambdaARN + invoked(r)}}
	default:
		return []call{{service + ":?", r.URL.Path}}
	}
}

// invoked returns the name of the function that a request invokes, if it does.
func invoked(r *http.Request) string {
	if parts := strings.Split(r.URL.Path, "/"); len(parts) == 5 && parts[2] == "functions" && parts[4] == "invocations" {
		return parts[3]
	}
	return ""
}

func tableCalls(r *http.Request, body []byte) (calls []call) {
	var request tableRequest
	_ = json.Unmarshal(body, &request) // an empty request is allowed nothing
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	for _, item := range request.TransactItems { // each part of a transaction is authorised alone
		for verb, part := range item {
			calls = append(calls, call{"dynamodb:" + verb + "Item", tableARN + part.TableName})
		}
	}
	for name := range request.RequestItems {
		calls = append(calls, call{"dynamodb:" + operation, tableARN + name})
	}
	if request.IndexName != "" {
		request.TableName += "/index/" + request.IndexName
	}
	if len(calls) == 0 {
		calls = append(calls, call{"dynamodb:" + operation, tableARN + request.TableName})
	}
	return calls
}

func parameterCall(r *http.Request, body []byte) call {
	var request struct {
		Name      string
		Overwrite bool
	}
	_ = json.Unmarshal(body, &request) // an empty request is allowed nothing
	if request.Overwrite {
		return call{overwriteParameter, parameterARN + request.Name}
	}
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return call{"ssm:" + operation, parameterARN + request.Name}
}
