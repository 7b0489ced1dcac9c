package wrap

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"perch/shared/base/redact"
)

const (
	tailLines = 20
	tailBytes = 8 << 10
	// keptBytes is more than is reported, so that redaction sees a key's first line when only its last ones are shown.
	keptBytes = 64 << 10
	// pipeBytes is the most that a pipe holds, so one read empties it.
	pipeBytes = 1 << 20
	// lingerFor is how long output is awaited from processes that the command left behind.
	lingerFor = 500 * time.Millisecond
)

// output passes a command's output on, and keeps the end of it.
type output struct {
	ends    []*os.File
	exited  chan struct{}
	copying sync.WaitGroup

	mu   sync.Mutex
	kept []byte
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(*os.File); ok {
			info, _ = file.Stat()
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

// attach connects cmd to the two streams. A terminal on stdout is handed over
// as it is, since a program draws otherwise on a pipe.
func attach(cmd *exec.Cmd, stdout, stderr io.Writer) (*output, error) {
	o := &output{exited: make(chan struct{})}
	var err error
	cmd.Stderr, err = o.pipeTo(stderr)
	switch {
	case err != nil:
	case isTerminal(stdout):
		cmd.Stdout = stdout
	case sameFile(stdout, stderr):
		cmd.Stdout = cmd.Stderr // two pipes would reorder the lines
	default:
		cmd.Stdout, err = o.pipeTo(stdout)
	}
	return o, err
}

func (o *output) pipeTo(w io.Writer) (*os.File, error) {
	reader, end, err := os.Pipe()
	if err == nil {
		o.ends = append(o.ends, end)
		o.copying.Go(func() { o.copy(w, reader) })
	}
	return end, err
}

// copy passes on all that the command wrote, however slowly w takes it. When w
// fails it closes the pipe, and the command meets the failure as it would have alone.
func (o *output) copy(w io.Writer, pipe *os.File) {
	defer func() { go pipe.Close() }() // on Windows, closing waits for a pending read
	buffer, read := make([]byte, pipeBytes), make(chan int, 1)
	var until time.Time
	for last := false; !last; {
		last = !until.IsZero() && time.Now().After(until)
		go func() { n, _ := pipe.Read(buffer); read <- n }()
		var n int
		select {
		case n = <-read:
		case <-o.exited:
			select {
			case n = <-read:
			case <-time.After(lingerFor):
			}
		}
		select {
		case <-o.exited:
			if until.IsZero() {
				until = time.Now().Add(lingerFor)
			}
		default:
		}
		if n == 0 {
			return
		}
		o.keep(buffer[:n])
		if _, err := w.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (o *output) keep(chunk []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept = append(o.kept, chunk...)
	if len(o.kept) > 2*keptBytes {
		o.kept = o.kept[:copy(o.kept, o.kept[len(o.kept)-keptBytes:])]
	}
}

var escapeCode = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)

// finish waits for the output of a command that has ended, and returns its last lines without secrets.
func (o *output) finish() string {
	for _, end := range o.ends {
		end.Close()
	}
	close(o.exited)
	o.copying.Wait()
	text := redact.Text(string(escapeCode.ReplaceAll(bytes.ReplaceAll(o.kept, []byte("\r\n"), []byte("\n")), nil)))
	lines := strings.Split(strings.TrimSpace(text), "\n")
	text = strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
	if len(text) > tailBytes {
		text = "…" + text[len(text)-tailBytes:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
