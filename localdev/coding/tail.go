package coding

import (
	"bytes"
	"io"
	"iter"
	"os"
	"slices"
)

// lastLines yields the lines at the end of a transcript, the last first. The
// earliest may be cut. A file that cannot be read has none.
func lastLines(path string) iter.Seq[[]byte] {
	const size = 1 << 20
	return func(yield func([]byte) bool) {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return
		}
		file, err := os.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		tail, _ := io.ReadAll(io.NewSectionReader(file, max(info.Size()-size, 0), size))
		for _, line := range slices.Backward(bytes.Split(tail, []byte("\n"))) {
			if !yield(line) {
				return
			}
		}
	}
}

// ending is the end of a command's output, where a client says how the command ended.
func ending(output string) string { return output[max(len(output)-1024, 0):] }
