package document

import (
	"strings"

	"perch/shared/base/fault"
)

// These bound what the Markdown parser is given.
const (
	// maxBlockMarks is for the quotes and lists that start on one line. The parser's time grows with their square.
	maxBlockMarks = 200
	// maxBlocks is for lines with text, and the quotes and lists that they start.
	maxBlocks = 500_000
	// maxOpenBlocks is for the blocks that are open at each line, summed. The parser keeps a note of each.
	maxOpenBlocks = 3_000_000
)

func checkSize(source string) error {
	if strings.Contains(source, "\r") && !strings.Contains(source, "\n") {
		return fault.Invalid("path", `The text's lines end in \r alone; save it with \n or \r\n`)
	}
	number, blocks, depth, open := 0, 0, 0, 0
	for line := range strings.Lines(source) {
		number++
		marks, indent := blockMarks(line)
		switch {
		case marks > maxBlockMarks:
			return fault.Invalid("path", "line %d nests more than %d quotes or lists", number, maxBlockMarks)
		case marks > 0:
			depth = max(depth, 2*marks+indent) // a list and its item are two blocks, and indent at least two columns
		case strings.HasPrefix(strings.TrimLeft(line, "#"), " ") && line[0] == '#':
			depth = 0
		}
		if strings.TrimSpace(line) != "" {
			blocks += 1 + 2*marks
		}
		open += 1 + depth
		if blocks > maxBlocks || open > maxOpenBlocks {
			return fault.TooLarge("path", "The text has too many lines and list items to be read as Markdown; the limit of about %d is reached on line %d. read_file, search_files and edit_file work on it", maxBlocks, number)
		}
	}
	return nil
}

// blockMarks counts the quote and list marks that a line starts with, and the columns of space before and between them.
func blockMarks(line string) (marks, indent int) {
	start := line[:len(line)-len(strings.TrimLeft(line, " \t\n>-+*.)0123456789"))]
	for i := range len(start) {
		switch c := start[i]; {
		case c == '>', strings.IndexByte("-+*.)", c) >= 0 && i+1 < len(start) && start[i+1] <= ' ':
			marks++
		case c == ' ' && (i == 0 || start[i-1] <= ' '):
			indent++
		case c == '\t':
			indent += 4
		}
	}
	return marks, indent
}
