package dir_test

import (
	"testing"

	"perch/shared/blob"
	"perch/shared/blob/blobtest"
	"perch/shared/blob/dir"
)

func TestContract(t *testing.T) {
	blobtest.Run(t, func(t *testing.T) blob.Store {
		s, err := dir.Open(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		return s
	})
}
