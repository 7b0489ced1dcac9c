// Package bucket gives a function the stack's S3 bucket.
package bucket

import (
	"github.com/aws/aws-sdk-go-v2/aws"

	"perch/shared/app"
	"perch/shared/store/blob/s3"
)

// Use is a host.Service.
func Use(o *app.Options, account aws.Config) {
	o.Blobs = s3.New(account, o.Settings.Bucket)
}
