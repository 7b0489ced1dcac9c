package tempfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"perch/shared/base/tempfile"
)

func TestOnlyAbandonedFilesOfThePatternAreRemoved(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{".part-old": 2 * time.Hour, ".part-busy": time.Minute, "other": 2 * time.Hour} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
			t.Fatal(err)
		}
	}
	file, err := tempfile.Create(dir, ".part-*")
	if err != nil {
		t.Fatal(err)
	}
	tempfile.Discard(file)
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); !slices.Equal(left, []string{filepath.Join(dir, ".part-busy"), filepath.Join(dir, "other")}) {
		t.Errorf("left: %q", left)
	}
}
