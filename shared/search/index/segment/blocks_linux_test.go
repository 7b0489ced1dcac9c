package segment

import (
	"errors"
	"os"
	"testing"

	"perch/shared/store/blob/dir"
)

func TestAFullTemporaryDiskIsNamedAndCachesNothing(t *testing.T) {
	store, err := dir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	info, err := Write(t.Context(), store, "index/empty", "", Records{All: func(func(Record, error) bool) {}})
	if err != nil {
		t.Fatal(err)
	}
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close() // not by close, which deletes its file
	b := blocks{store: store, info: info, copy: full, have: make([]bool, len(info.Sums))}
	if err := b.fetch(t.Context(), 0, 1); !errors.Is(err, errFull) || b.have[0] {
		t.Errorf("got %v, and has the block: %v", err, b.have[0])
	}
}
