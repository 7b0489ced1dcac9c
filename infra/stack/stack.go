// Package stack reaches a deployed Perch with the deployer's own AWS
// credentials, which is how its first key is made.
package stack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"

	"perch/shared/access"
	"perch/shared/store/table/dynamo"
)

// Stack holds the outputs of a stack made from template.yaml.
type Stack struct {
	URL, GatewayURL, DomainTarget, Table, Bucket, Embedder, MailFrom string

	config aws.Config
}

// Account reads the region and credentials as the AWS CLI does, and says which is missing.
func Account(ctx context.Context) (aws.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return cfg, fmt.Errorf("read the AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return cfg, errors.New("no AWS region is set: set AWS_REGION, or a region in your AWS profile")
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return cfg, fmt.Errorf("no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (%w)", err)
	}
	return cfg, nil
}

// Find reads the outputs of the stack with this name.
func Find(ctx context.Context, cfg aws.Config, name string) (Stack, error) {
	found, err := cloudformation.NewFromConfig(cfg).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	if err != nil {
		return Stack{}, fmt.Errorf("find stack %q in %s: %w", name, cfg.Region, err)
	}
	outputs := map[string]string{}
	for _, stack := range found.Stacks {
		for _, output := range stack.Outputs {
			outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
		}
	}
	if outputs["Table"] == "" || outputs["GatewayUrl"] == "" {
		return Stack{}, fmt.Errorf("stack %q is not a Perch, or has not finished deploying: it lacks Perch's outputs", name)
	}
	return Stack{
		URL: outputs["Url"], GatewayURL: outputs["GatewayUrl"], DomainTarget: outputs["DomainTarget"],
		Table: outputs["Table"], Bucket: outputs["Bucket"], Embedder: outputs["Embedder"], MailFrom: outputs["MailFrom"], config: cfg,
	}, nil
}

// Keys returns the stack's keys, read and written straight in its table.
func (s Stack) Keys(ctx context.Context, log *slog.Logger) (*access.Service, error) {
	t, err := dynamo.Open(ctx, s.config, s.Table)
	if err != nil {
		return nil, err
	}
	return access.New(t, "", func() time.Time { return time.Now().UTC() }, log), nil
}
