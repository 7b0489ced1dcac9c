package dir_test

import (
	"testing"

	"perch/shared/store/blob"
	"perch/shared/store/blob/blobtest"
	"perch/shared/store/blob/dir"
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
