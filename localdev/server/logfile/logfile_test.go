package logfile

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestLogKeepsItsLatestLinesWithinABound(t *testing.T) {
	log := File(filepath.Join(t.TempDir(), "new", "log"))
	for i := range 10 {
		if _, err := fmt.Fprintf(log, "%d%s\n", i, strings.Repeat(".", maxBytes/4)); err != nil {
			t.Fatal(err)
		}
	}
	for n, want := range map[int]string{3: "789", 100: "456789"} {
		lines, err := log.Tail(n, nil)
		if got := strings.ReplaceAll(strings.Join(lines, ""), ".", ""); got != want || err != nil {
			t.Errorf("last %d: %q, %v", n, got, err)
		}
	}
}
