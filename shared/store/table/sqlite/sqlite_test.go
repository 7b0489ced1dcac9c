package sqlite_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"perch/shared/store/table"
	"perch/shared/store/table/sqlite"
	"perch/shared/store/table/tabletest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *sqlite.Table {
	t.Helper()
	opened, err := sqlite.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, opened.Close()) })
	return opened
}

func item(sk string) table.Item { return table.Item{Key: table.Key{PK: "p", SK: sk}} }

func TestContract(t *testing.T) {
	tabletest.Run(t, func(t *testing.T) table.Table { return tabletest.Temp(t) })
}

func TestItemsOutliveTheProcessAndAClosedTableRefuses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder?#%", "perch.db")
	first := open(t, path)
	must(t, first.Write(t.Context(), table.Put(item("a").With("kept"))))
	must(t, first.Close())
	if _, err := first.Get(t.Context(), item("a").Key); err == nil || first.Write(t.Context(), table.Put(item("b"))) == nil {
		t.Error("a closed table took a call")
	}
	if text, _, err := table.Load[string](t.Context(), open(t, path), item("a").Key); text != "kept" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestFilesAreForTheirOwnerOnly(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	opened := open(t, filepath.Join(dir, "perch.db"))
	must(t, opened.Write(t.Context(), table.Put(item("a"))))
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	var size int64
	for _, name := range append(files, dir) {
		info, err := os.Stat(name)
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		if !info.IsDir() {
			size += info.Size()
		}
	}
	if len(files) != 3 || opened.Size() != size {
		t.Errorf("Size is %d; %q have %d bytes", opened.Size(), files, size)
	}
}

func TestNewerAndForeignFilesAreRefused(t *testing.T) {
	newer, foreign := filepath.Join(t.TempDir(), "newer.db"), filepath.Join(t.TempDir(), "notes.txt")
	db, err := sqlite3.Open(newer)
	must(t, err)
	must(t, db.Exec(fmt.Sprintf("PRAGMA user_version = %d", table.Format+1)))
	must(t, db.Close())
	must(t, os.WriteFile(foreign, []byte(strings.Repeat("not a database\n", 100)), 0o600))
	for path, want := range map[string]string{newer: "upgrade Perch", foreign: "not a database"} {
		if _, err := sqlite.Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOpeningAnEarlierFormatKeepsOlderProgramsOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perch.db")
	must(t, open(t, path).Close())
	db, err := sqlite3.Open(path)
	must(t, err)
	defer db.Close()
	must(t, db.Exec("PRAGMA user_version = 1"))
	must(t, open(t, path).Close())
	read, _, err := db.Prepare("PRAGMA user_version")
	must(t, err)
	defer read.Close()
	if !read.Step() || read.ColumnInt(0) != table.Format {
		t.Errorf("the file has format %d", read.ColumnInt(0))
	}
}

func TestExpireRemovesOnlyWhatHasExpired(t *testing.T) {
	opened := open(t, filepath.Join(t.TempDir(), "perch.db"))
	now := time.Date(2126, 1, 1, 0, 0, 0, 0, time.UTC)
	for batch := range 12 {
		var ops []table.Op
		for i := range table.MaxOps {
			old := item(fmt.Sprint("old", batch, i))
			old.Expires = now.Add(-time.Second)
			ops = append(ops, table.Put(old))
		}
		must(t, opened.Write(t.Context(), ops...))
	}
	fresh := item("fresh")
	fresh.Expires = now
	must(t, opened.Write(t.Context(), table.Put(fresh), table.Put(item("lasting"))))

	must(t, opened.Expire(t.Context(), now))
	left, err := table.Collect(table.All(t.Context(), opened, table.Query{PK: "p"}), 0)
	must(t, err)
	if len(left) != 2 || left[0].SK != "fresh" || left[1].SK != "lasting" {
		t.Errorf("%d items are left", len(left))
	}
}

const asFormat1 = "PRAGMA application_id = 0; PRAGMA auto_vacuum = NONE; VACUUM"

func TestScrubLeavesNothingOfWhatAFileOfFormat1Held(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perch.db")
	must(t, open(t, path).Close())
	db, err := sqlite3.Open(path)
	must(t, err)
	must(t, errors.Join(db.Exec(asFormat1), db.Close()))
	onDisk := func() (found bool) {
		for _, name := range []string{path, path + "-wal"} {
			data, err := os.ReadFile(name)
			must(t, err)
			found = found || bytes.Contains(data, []byte("hunter2"))
		}
		return found
	}

	opened := open(t, path)
	replaced, deleted := item("replaced"), item("deleted")
	replaced.Data, deleted.Data = []byte("hunter2"), bytes.Repeat([]byte("hunter2"), 9000)
	must(t, opened.Write(t.Context(), table.Put(replaced), table.Put(deleted)))
	must(t, opened.Write(t.Context(), table.Overwrite(item("replaced")), table.Remove(deleted.Key)))
	if !onDisk() {
		t.Fatal("there is nothing to scrub")
	}
	must(t, opened.Scrub(t.Context()))
	if left, err := table.Collect(table.All(t.Context(), opened, table.Query{PK: "p"}), 0); onDisk() || len(left) != 1 {
		t.Errorf("on disk: %v; %d items are left, %v", onDisk(), len(left), err)
	}
}

func TestNothingOfADeletedItemStaysInTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perch.db")
	opened := open(t, path)
	small, large := item("small"), item("large")
	small.Data, large.Data = []byte("hunter2"), bytes.Repeat([]byte("hunter2"), 9000)
	must(t, opened.Write(t.Context(), table.Put(small), table.Put(large), table.Put(item("kept"))))
	must(t, opened.Close())
	opened = open(t, path)
	must(t, opened.Write(t.Context(), table.Remove(small.Key), table.Remove(large.Key)))
	must(t, opened.Close())
	if data, err := os.ReadFile(path); err != nil || bytes.Contains(data, small.Data) {
		t.Errorf("the text is still there, or: %v", err)
	}
}

func TestShrinkGivesBackTheSpaceOfDeletedItems(t *testing.T) {
	for name, setUp := range map[string]string{"a new file": "", "a file of format 1": asFormat1} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "perch.db")
			must(t, open(t, path).Close())
			db, err := sqlite3.Open(path)
			must(t, err)
			must(t, errors.Join(db.Exec(setUp), db.Close()))

			opened := open(t, path)
			must(t, opened.Scrub(t.Context()))
			for round := range 2 {
				var removals []table.Op
				for i := range 60 {
					large := item(fmt.Sprint("large", i))
					large.Data = make([]byte, 200<<10)
					must(t, opened.Write(t.Context(), table.Put(large)))
					removals = append(removals, table.Remove(large.Key))
				}
				must(t, opened.Write(t.Context(), append(removals, table.Put(item(fmt.Sprint("kept", round))))...))
				full := opened.Size()
				must(t, opened.Shrink(t.Context()))
				if size := opened.Size(); full < 12e6 || size > 1500<<10 {
					t.Errorf("%d bytes became %d", full, size)
				}
			}
			if left, err := table.Collect(table.All(t.Context(), opened, table.Query{PK: "p"}), 0); len(left) != 2 {
				t.Errorf("%d items are left, %v", len(left), err)
			}
		})
	}
}

func FuzzCursor(f *testing.F) {
	f.Add(table.Cursor("a", "1"))
	f.Add("YQ.")
	opened := tabletest.Temp(f)
	must(f, opened.Write(f.Context(), table.Put(item("b")), table.Put(table.Item{Key: table.Key{PK: "q", SK: "c"}})))
	f.Fuzz(func(t *testing.T, cursor string) {
		page, err := opened.Query(t.Context(), table.Query{PK: "p", Cursor: cursor})
		if (err != nil && !errors.Is(err, table.ErrCursor)) || len(page.Items) > 1 {
			t.Errorf("got %+v, %v", page, err)
		}
	})
}
