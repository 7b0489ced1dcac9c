// Package awstest makes template.yaml's table and bucket on moto, the AWS
// emulator that .ci/env.sh starts, for the tests that need them. It also reads the template.
package awstest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"go.yaml.in/yaml/v3"
)

// Region is where the emulator keeps everything.
const Region = "us-east-1"

// Config returns settings that send every client to endpoint, with dummy credentials.
func Config(endpoint string) aws.Config {
	return aws.Config{
		Region:       Region,
		BaseEndpoint: &endpoint,
		Credentials:  credentials.NewStaticCredentialsProvider("testing", "testing", ""),
		HTTPClient:   http.DefaultClient,
	}
}

// Need returns a variable that .ci/env.sh exports.
func Need(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: run this test with make integration", name)
	}
	return value
}

// Stack is the data of a deployed Perch.
type Stack struct {
	Config              aws.Config
	Name, Table, Bucket string
}

// NewStack creates a stack of only the template's table and bucket.
func NewStack(t testing.TB) Stack {
	t.Helper()
	stack := Stack{Config: Config(Need(t, "PERCH_TEST_AWS_ENDPOINT")), Name: "perch-" + strings.ToLower(rand.Text()[:8])}
	template := ReadTemplate(t)
	body, err := yaml.Marshal(struct {
		Resources map[string]Resource `yaml:"Resources"`
	}{
		map[string]Resource{"Table": template.Resources["Table"], "Bucket": template.Resources["Bucket"]},
	})
	must(t, err)

	client := cloudformation.NewFromConfig(stack.Config)
	_, err = client.CreateStack(t.Context(), &cloudformation.CreateStackInput{StackName: &stack.Name, TemplateBody: new(string(body))})
	must(t, err)
	for name, id := range map[string]*string{"Table": &stack.Table, "Bucket": &stack.Bucket} {
		out, err := client.DescribeStackResource(t.Context(), &cloudformation.DescribeStackResourceInput{StackName: &stack.Name, LogicalResourceId: &name})
		must(t, err)
		*id = aws.ToString(out.StackResourceDetail.PhysicalResourceId)
	}
	t.Cleanup(func() {
		_, err := dynamodb.NewFromConfig(stack.Config).DeleteTable(context.Background(), &dynamodb.DeleteTableInput{TableName: &stack.Table})
		must(t, err)
	})
	return stack
}

// DataSet returns the path of a data set that is not part of the repository.
// Without the folder in PERCH_TEST_DATA, the test that measures on it is skipped.
func DataSet(t testing.TB, name string) string {
	t.Helper()
	folder := Need(t, "PERCH_TEST_DATA")
	if _, err := os.Stat(folder); errors.Is(err, os.ErrNotExist) {
		t.Skipf("needs %s in PERCH_TEST_DATA: %v", name, err)
	}
	return filepath.Join(folder, name)
}
