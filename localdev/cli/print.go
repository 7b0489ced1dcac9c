package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"perch/shared/base/text"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// printTable lines rows up in columns.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// oneLine keeps other people's text from moving the cursor or commanding the terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// preview is the start of s, on one line.
func preview(s string, chars int) string {
	return text.Chars(strings.Join(strings.Fields(s), " "), chars)
}

func printJSON(w io.Writer, value any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(value)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progress returns a bar, which is drawn only if stderr is a terminal. With a
// total of -1 it is a spinner.
func (e *Env) progress(label string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	screen := io.Discard
	if isTerminal(e.Stderr) {
		screen = e.Stderr
	}
	return progressbar.NewOptions64(total, append(options, progressbar.OptionSetWriter(screen), progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish())...)
}
