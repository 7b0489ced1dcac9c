// Package vaulttest gives a test a vault, with its key in a throwaway folder.
package vaulttest

import (
	"testing"
	"time"

	"perch/shared/store/table"
	"perch/shared/store/vault"
	"perch/shared/store/vault/keyfile"
)

// New returns a vault on a table. Services that share the table must share the vault too.
func New(t testing.TB, records table.Table) *vault.Vault {
	return vault.New(vault.Config{Table: records, Store: keyfile.In(t.TempDir()), Now: time.Now})
}
