package cli_test

import (
	"strings"
	"testing"

	"perch/localdev/perchtest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

func TestKeysAreCreatedListedAndRevoked(t *testing.T) {
	m := perchtest.New(t)
	m.Run("keys").Expect(1, "perch serve")
	m.Serve()
	created := m.Run("keys", "create", "--label", "wall", "--role", "viewer").Expect(0, "viewer key")
	id := strings.TrimSuffix(strings.Fields(created.Stderr)[4], ".")
	m.Run("keys").Expect(0, id, "wall", "never")
	m.Run("keys", "revoke", id).Expect(0)
	m.Run("keys").Expect(0, "revoked")
}
