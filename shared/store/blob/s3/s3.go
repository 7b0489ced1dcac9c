// Package s3 keeps blobs in an S3 bucket. Its role needs s3:GetObject,
// s3:PutObject, s3:DeleteObject and s3:ListBucket: without the last, S3 hides
// a missing key behind 403.
package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"perch/shared/store/blob"
)

// Store is a blob.Store on a bucket.
type Store struct {
	client *s3.Client
	bucket *string
}

// New returns the store in an existing bucket. Where cfg names an endpoint, as
// for an emulator, the bucket goes in the path.
func New(cfg aws.Config, bucket string) *Store {
	return &Store{bucket: &bucket, client: s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		o.DisableLogOutputChecksumValidationSkipped = true // no range has a checksum
	})}
}

// translate turns the SDK's errors into the port's.
func translate(key string, err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.HTTPStatusCode() == http.StatusNotModified {
		return blob.ErrNotModified
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		switch refusal.ErrorCode() {
		case "NoSuchKey":
			err = blob.ErrNotFound
		case "PreconditionFailed", "ConditionalRequestConflict":
			err = blob.ErrConflict
		case "InvalidRange":
			err = blob.ErrShort
		}
	}
	return fmt.Errorf("%s: %w", key, err)
}

func (s *Store) get(ctx context.Context, key string, in s3.GetObjectInput) (*s3.GetObjectOutput, error) {
	if err := blob.CheckKey(key); err != nil {
		return nil, err
	}
	in.Bucket, in.Key = s.bucket, &key
	out, err := s.client.GetObject(ctx, &in)
	return out, translate(key, err)
}

func (s *Store) put(ctx context.Context, key string, in s3.PutObjectInput) (tag string, err error) {
	if err := blob.CheckKey(key); err != nil {
		return "", err
	}
	in.Bucket, in.Key = s.bucket, &key
	out, err := s.client.PutObject(ctx, &in)
	if err != nil {
		return "", translate(key, err)
	}
	return aws.ToString(out.ETag), nil
}

// Get implements blob.Store.
func (s *Store) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	out, err := s.get(ctx, key, s3.GetObjectInput{})
	if err != nil {
		return nil, err
	}
	return out.Body, nil
}

// ReadAt implements blob.Store.
func (s *Store) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	last := offset + int64(max(len(p), 1)) - 1
	out, err := s.get(ctx, key, s3.GetObjectInput{Range: aws.String(fmt.Sprintf("bytes=%d-%d", offset, last))})
	if err != nil {
		return err
	}
	defer out.Body.Close()
	if out.ContentLength != nil && *out.ContentLength < int64(len(p)) {
		return translate(key, blob.ErrShort)
	}
	_, err = io.ReadFull(out.Body, p)
	return translate(key, err)
}

// Put implements blob.Store.
func (s *Store) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	_, err := s.put(ctx, key, s3.PutObjectInput{Body: body})
	return err
}

// Delete implements blob.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := blob.CheckKey(key); err != nil {
		return err
	}
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: s.bucket, Key: &key})
	return translate(key, err)
}

// List implements blob.Store.
func (s *Store) List(ctx context.Context, prefix, after string) iter.Seq2[blob.Info, error] {
	return func(yield func(blob.Info, error) bool) {
		in := s3.ListObjectsV2Input{Bucket: s.bucket, Prefix: &prefix}
		if after != "" {
			in.StartAfter = &after
		}
		pages := s3.NewListObjectsV2Paginator(s.client, &in)
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(blob.Info{}, translate(prefix, err))
				return
			}
			for _, o := range page.Contents {
				if !yield(blob.Info{Key: aws.ToString(o.Key), Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified).UTC()}, nil) {
					return
				}
			}
		}
	}
}

// Load implements blob.Store.
func (s *Store) Load(ctx context.Context, key, known string) ([]byte, string, error) {
	var in s3.GetObjectInput
	if known != "" {
		in.IfNoneMatch = &known
	}
	out, err := s.get(ctx, key, in)
	if err != nil {
		return nil, "", err
	}
	defer out.Body.Close()
	data, err := io.ReadAll(out.Body)
	return data, aws.ToString(out.ETag), translate(key, err)
}

// Swap implements blob.Store.
func (s *Store) Swap(ctx context.Context, key, was string, data []byte) (string, error) {
	in := s3.PutObjectInput{Body: bytes.NewReader(data), IfMatch: &was}
	if was == "" {
		in.IfMatch, in.IfNoneMatch = nil, aws.String("*")
	}
	tag, err := s.put(ctx, key, in)
	if errors.Is(err, blob.ErrNotFound) { // what If-Match gets once the key is deleted
		return "", fmt.Errorf("%s: %w", key, blob.ErrConflict)
	}
	return tag, err
}
