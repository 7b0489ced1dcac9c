package hook_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

// Every hook pays for the start of every package of the program. Allocations
// stand for that time, as they are the same on any machine.
func TestPackagesDoLittleAtTheirStart(t *testing.T) {
	t.Parallel()
	// Two thirds of the libraries' are those of jsonschema, which mcp-go imports.
	const maxOwn, maxLibraries = 3000, 31000
	linked := strings.Fields(string(apptest.Must(exec.Command("go", "list", "-deps", "perch/localdev/cmd/perch").Output())))
	m := perchtest.New(t)
	m.Env = append(m.Env, "GODEBUG=inittrace=1")

	own, libraries, costly := 0, 0, ""
	for line := range strings.Lines(m.Run("--version").Expect(0).Stderr) {
		var name, at, took string
		var size, allocations int
		_, err := fmt.Sscanf(line, "init %s %s ms, %s ms clock, %d bytes, %d allocs", &name, &at, &took, &size, &allocations)
		switch {
		case err != nil || !slices.Contains(linked, name): // the test's own packages start too
			continue
		case strings.HasPrefix(name, "perch/"):
			own += allocations
		default:
			libraries += allocations
		}
		if allocations >= 150 {
			costly += line
		}
	}
	if own == 0 || own > maxOwn || libraries > maxLibraries {
		t.Errorf("Perch's packages allocate %d times at their start, and its libraries %d; the limits are %d and %d. "+
			"Use text.LazyRegexp or sync.OnceValue. The costly ones:\n%s", own, libraries, maxOwn, maxLibraries, costly)
	}
}
