package chunk_test

import (
	"fmt"
	"strings"
	"testing"

	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
)

func TestEachPieceOfALongTableHasItsHeader(t *testing.T) {
	const header = "| host | owner |\n|:--|--:|\n"
	rows := ""
	for i := range 200 {
		rows += fmt.Sprintf("| web%d | team |\n", i)
	}
	chunks := check(t, "# Hosts\nAll of them:\n"+header+rows+"\nThat is all.")
	if len(chunks) < 6 || chunks[0].Content != "All of them:" || chunks[len(chunks)-1].Content != "That is all." {
		t.Fatalf("got %+v", chunks)
	}
	got, line := "", 5
	for _, c := range chunks[1 : len(chunks)-1] {
		own, found := strings.CutPrefix(c.Content, header)
		if !found || c.Place.First != line {
			t.Fatalf("the piece from line %d is %+v", line, c)
		}
		got, line = got+own+"\n", c.Place.Last+1
	}
	if got != rows {
		t.Errorf("the rows are %q", got)
	}
}

func TestARowThatIsTooWideNamesItsColumns(t *testing.T) {
	header, rule, row := "| id ", "|---", "| order7 "
	for i := range 150 {
		header, rule, row = header+fmt.Sprintf("| field%d ", i), rule+"|---", row+fmt.Sprintf("| value%d ", i)
	}
	all := ""
	for _, c := range check(t, header+"|\n"+rule+"|\n"+row+"|\n") {
		if strings.Contains(c.Content, "value") && (!strings.HasPrefix(c.Content, "id: order7\n") || c.Place.String() != "line 3") {
			t.Errorf("a piece is %+v", c)
		}
		all += c.Content + "\n"
	}
	for i := range 150 {
		if want := fmt.Sprintf("field%d: value%d\n", i, i); !strings.Contains(all, want) {
			t.Errorf("%q is missing", want)
		}
	}
}

func TestCodeIsCutBetweenDeclarations(t *testing.T) {
	function := "# Adds up.\ndef total(items):\n    result = 0\n\n" + strings.Repeat("    result += weigh(items)\n", 6) + "\n    return result\n\n\n"
	chunks := chunk.Split(extract.Text{Content: strings.Repeat(function, 20), Syntax: extract.Code})
	for _, c := range chunks {
		if len(chunks) < 2 || c.Trail != "" || !strings.HasPrefix(c.Content, "# Adds up.") || !strings.HasSuffix(c.Content, "return result") {
			t.Fatalf("one of %d chunks is %+v", len(chunks), c)
		}
	}
}
