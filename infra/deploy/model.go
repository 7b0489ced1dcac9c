package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/aws"

	"perch/shared/base/settings"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/embed/modelfile"
	"perch/shared/store/blob/s3"
)

// placeModel copies the model to the bucket, where the functions look for it,
// from PERCH_MODEL_DIR or the model hub.
func placeModel(ctx context.Context, account aws.Config, bucket string) error {
	blobs := s3.New(account, bucket)
	for info, err := range blobs.List(ctx, minilm.File.Key(), "") {
		if err != nil || info.Size == minilm.File.Size {
			return err
		}
	}
	local, err := settings.Load(os.Getenv)
	if err != nil {
		return err
	}
	dir := cmp.Or(local.ModelDir, filepath.Join(".cache", "model"))
	if err := modelfile.Ensure(ctx, minilm.File, dir, modelfile.Hub(local.ModelHub), func(int64) {}); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(dir, minilm.File.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	return blobs.Put(ctx, minilm.File.Key(), file)
}
