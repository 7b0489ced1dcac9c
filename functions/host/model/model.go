// Package model gives a function the embedder that the settings name.
package model

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"

	"perch/shared/app"
	"perch/shared/search/embed/bedrock"
	"perch/shared/search/embed/modelfile"
)

// Use is a host.Service. The built-in model stays in the bucket until a text needs it.
func Use(o *app.Options, account aws.Config) {
	switch o.Settings.Embedder {
	case "builtin":
		o.Embedder = o.BuiltinModel(func(ctx context.Context, pin modelfile.Pin) (io.ReadCloser, error) {
			return o.Blobs.Get(ctx, pin.Key())
		})
	case "bedrock":
		o.Embedder = bedrock.New(account)
	default:
		o.Embedder = nil // app.New knows the others
	}
}
