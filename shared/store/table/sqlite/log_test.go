package sqlite_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"perch/shared/store/table"
	"perch/shared/store/table/sqlite"
)

func TestTheLogIsCutOnceWritesPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "perch.db")
		records, err := sqlite.Open(path)
		must(t, err)
		defer records.Close()
		for i := range 10 {
			item := table.Item{Key: table.Key{PK: "p", SK: strconv.Itoa(i)}, Data: make([]byte, 100<<10)}
			must(t, records.Write(t.Context(), table.Overwrite(item)))
		}
		logSize := func() int64 {
			info, err := os.Stat(path + "-wal")
			must(t, err)
			return info.Size()
		}
		busy := logSize()
		time.Sleep(2 * time.Second)
		if quiet := logSize(); busy < 1000<<10 || quiet != 0 {
			t.Errorf("the log had %d bytes, and then %d", busy, quiet)
		}
	})
}
