package otlp_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"perch/shared/app/apptest"
)

// linesOfCode leaves out indentation, blank lines and comments.
func linesOfCode(code string) (lines []string) {
	for line := range strings.Lines(code) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "//") {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestEachRecipeInTheManualIsPartOfAProgramThatIsRun(t *testing.T) {
	var programs [][]string
	for _, name := range apptest.Must(filepath.Glob("testdata/frameworks/*.*")) {
		programs = append(programs, linesOfCode(string(apptest.Must(os.ReadFile(name)))))
	}
	manual := string(apptest.Must(os.ReadFile("../../../docs/telemetry.md")))
	recipes := regexp.MustCompile("(?s)```(?:python|js)\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(recipes) == 0 {
		t.Fatal("the manual has no recipes")
	}
	for _, recipe := range recipes {
		hasRecipe := func(program []string) bool {
			return !slices.ContainsFunc(linesOfCode(recipe[1]), func(line string) bool { return !slices.Contains(program, line) })
		}
		if !slices.ContainsFunc(programs, hasRecipe) {
			t.Errorf("no program has this:\n%s", recipe[1])
		}
	}
}
