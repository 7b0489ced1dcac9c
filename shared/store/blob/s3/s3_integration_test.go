//go:build integration

package s3_test

import (
	"testing"

	"perch/infra/awstest"
	"perch/shared/store/blob"
	"perch/shared/store/blob/blobtest"
	"perch/shared/store/blob/s3"
)

func TestIntegrationContract(t *testing.T) {
	blobtest.Run(t, func(t *testing.T) blob.Store {
		stack := awstest.NewStack(t)
		return s3.New(stack.Config, stack.Bucket)
	})
}
