package cli_test

import (
	"testing"

	"perch/localdev/perchtest"
)

// latin1 is a name that is not UTF-8, which only some systems allow.
const latin1 = "caf\xe9"

func TestIndexNamesAFileWhoseNameIsNotUTF8AndGoesOn(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	m.Write("menu.md", "Soup.")
	m.Write(latin1+".md", "Coffee.")
	m.Write(latin1+"/tea.md", "Tea.")
	const file, folder = `"caf\xe9.md": its name is not UTF-8`, `"caf\xe9": its name is not UTF-8`
	m.Run("index", latin1, latin1+".md", "menu.md").Expect(1, file, folder, "1 indexed, 0 unchanged, 0 deleted, 2 failed")
	m.Run("index", ".").Expect(1, file, folder, "0 indexed, 1 unchanged, 0 deleted, 2 failed")
}

func TestArgumentsKeepTheirBytes(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	m.Run("backup", latin1+".gz").Expect(0)
	m.Run("restore", "--overwrite", latin1+".gz").Expect(0, "Restored")
	m.Run("run", "--name", "check", "--", "test", "-f", latin1+".gz").Expect(0)
	m.Run("run", "--name", "check", "--", "test", "!", "-f", "caf\ufffd.gz").Expect(0)
}
