package host

import (
	"context"
	"errors"
	"io"
	"iter"

	"perch/shared/store/blob"
)

var (
	errNoBucket   = errors.New("this function has no access to the bucket")
	errNoKeyStore = errors.New("this function has no access to the sealing key")
)

// noBucket is the blob store of a function whose role may not use the bucket.
type noBucket struct{}

func (noBucket) Get(context.Context, string) (io.ReadCloser, error)  { return nil, errNoBucket }
func (noBucket) ReadAt(context.Context, string, []byte, int64) error { return errNoBucket }
func (noBucket) Put(context.Context, string, io.ReadSeeker) error    { return errNoBucket }
func (noBucket) Delete(context.Context, string) error                { return errNoBucket }

func (noBucket) List(context.Context, string, string) iter.Seq2[blob.Info, error] {
	return func(yield func(blob.Info, error) bool) { yield(blob.Info{}, errNoBucket) }
}

func (noBucket) Load(context.Context, string, string) ([]byte, string, error) {
	return nil, "", errNoBucket
}

func (noBucket) Swap(context.Context, string, string, []byte) (string, error) {
	return "", errNoBucket
}

// noKeyStore is the key store of a function whose role may not read the sealing key.
type noKeyStore struct{}

func (noKeyStore) Load(context.Context) (string, error)  { return "", errNoKeyStore }
func (noKeyStore) Create(context.Context, string) error  { return errNoKeyStore }
func (noKeyStore) Replace(context.Context, string) error { return errNoKeyStore }
func (noKeyStore) String() string                        { return "Parameter Store" }
