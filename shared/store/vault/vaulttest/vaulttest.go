// Package vaulttest gives a test a vault.
package vaulttest

import (
	"testing"
	"time"

	"perch/shared/store/table"
	"perch/shared/store/vault"
	"perch/shared/store/vault/keyfile"
)

// Key is a sealing key for tests.
const Key = "a-sealing-key-that-only-tests-use-0123456789"

// New returns a vault on a table, under Key.
func New(t testing.TB, records table.Table) *vault.Vault {
	return vault.New(vault.Config{Table: records, Store: keyfile.In(t.TempDir()), Given: []string{Key}, Now: time.Now})
}
