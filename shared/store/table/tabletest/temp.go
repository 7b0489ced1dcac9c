// Package tabletest defines what a table must do, in Run, and helps to test
// the code that uses one: a temporary table, wrappers that behave as DynamoDB
// does at its worst, and a meter for what DynamoDB would bill.
package tabletest

import (
	"path/filepath"
	"testing"

	"perch/shared/store/table"
	"perch/shared/store/table/sqlite"
)

// Temp returns an empty table that lasts as long as the test.
func Temp(t testing.TB) table.Table {
	t.Helper()
	opened, err := sqlite.Open(filepath.Join(t.TempDir(), "perch.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := opened.Close(); err != nil {
			t.Error(err)
		}
	})
	return opened
}
