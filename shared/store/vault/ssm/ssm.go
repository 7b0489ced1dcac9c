// Package ssm keeps the sealing key of a Perch on AWS, as a SecureString in
// Systems Manager's Parameter Store. Perch makes the parameter itself, so it is
// no resource of the stack, and outlives it as the table does.
package ssm

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

// Parameter is a vault.KeyStore. It holds no client: it is called a few times in
// an instance's life, and the linker would keep all of the service's operations.
type Parameter struct {
	Account aws.Config
	Name    string
}

// Load implements vault.KeyStore.
func (p Parameter) Load(ctx context.Context) (string, error) {
	out, err := ssm.NewFromConfig(p.Account).GetParameter(ctx, &ssm.GetParameterInput{Name: &p.Name, WithDecryption: new(true)})
	if _, absent := errors.AsType[*types.ParameterNotFound](err); absent {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return aws.ToString(out.Parameter.Value), nil
}

// Create implements vault.KeyStore.
func (p Parameter) Create(ctx context.Context, key string) error {
	err := p.put(ctx, key, false)
	_, exists := errors.AsType[*types.ParameterAlreadyExists](err)
	_, raced := errors.AsType[*types.TooManyUpdates](err)
	if exists || raced {
		return nil
	}
	return err
}

// Replace implements vault.KeyStore.
func (p Parameter) Replace(ctx context.Context, key string) error { return p.put(ctx, key, true) }

func (p Parameter) put(ctx context.Context, key string, overwrite bool) error {
	_, err := ssm.NewFromConfig(p.Account).PutParameter(ctx, &ssm.PutParameterInput{
		Name: &p.Name, Value: &key, Type: types.ParameterTypeSecureString, Overwrite: &overwrite,
		Description: new("Perch's sealing key. Without it, the secrets in Perch's table cannot be read."),
	})
	return err
}

func (p Parameter) String() string { return "the SSM parameter " + p.Name }
