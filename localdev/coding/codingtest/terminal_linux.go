package codingtest

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"perch/localdev/perchtest"
)

// Keys, as a terminal sends them.
const (
	Enter     = "\r"
	Esc       = "\x1b"
	ClearLine = "\x15"
)

// Terminal is a client with a person at it. It keeps what the client wrote, and draws no screen.
type Terminal struct {
	t        testing.TB
	keyboard *os.File
	ended    chan struct{}

	mu sync.Mutex
	// written is all the output, of which seen bytes came before the last key.
	written []byte
	seen    int
}

// Open starts the client in a terminal of its own. It is ended with the test.
func (c Client) Open(args ...string) *Terminal {
	t := c.machine.T
	t.Helper()
	cmd := c.Command(args...)
	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "LANG=C.UTF-8")
	keyboard, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 160})
	must(t, err)
	terminal := &Terminal{t: t, keyboard: keyboard, ended: make(chan struct{})}
	go terminal.read()
	go func() {
		_ = cmd.Wait() // a test asks only whether it has ended
		close(terminal.ended)
	}()
	t.Cleanup(func() {
		if !terminal.Ended() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it leads a group of its own
		}
		if t.Failed() {
			t.Logf("the terminal's last output:\n%s", terminal.text(max(terminal.seen-4000, 0)))
		}
		_ = keyboard.Close()
	})
	return terminal
}

// answers are a terminal's to the questions that a client waits on: where its cursor is, and what it can do.
var answers = map[string]string{"\x1b[6n": "\x1b[1;1R", "\x1b[c": "\x1b[?62c"}

func (t *Terminal) read() {
	buffer := make([]byte, 64<<10)
	for {
		n, err := t.keyboard.Read(buffer)
		t.mu.Lock()
		t.written = append(t.written, buffer[:n]...)
		t.mu.Unlock()
		for question, answer := range answers {
			if bytes.Contains(buffer[:n], []byte(question)) {
				_, _ = t.keyboard.WriteString(answer)
			}
		}
		if err != nil {
			return
		}
	}
}

// undrawn matches escape sequences, and the spaces that a client may draw by moving the cursor.
var undrawn = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\s`)

func (t *Terminal) text(from int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(undrawn.ReplaceAll(t.written[from:], nil))
}

// Await waits until the client has written a text since the last key.
func (t *Terminal) Await(text string) {
	t.t.Helper()
	want := undrawn.ReplaceAllString(text, "")
	perchtest.Eventually(t.t, "the terminal to show "+text, func() bool {
		time.Sleep(50 * time.Millisecond)
		return strings.Contains(t.text(t.seen), want)
	})
}

// Press sends keys, after a pause: clients take a quick Enter for part of a paste, and ignore a quick answer to a question.
func (t *Terminal) Press(keys string) {
	t.t.Helper()
	time.Sleep(500 * time.Millisecond)
	t.mu.Lock()
	t.seen = len(t.written)
	t.mu.Unlock()
	if _, err := t.keyboard.WriteString(keys); !errors.Is(err, syscall.EIO) { // nobody reads the keys of a client that has ended
		must(t.t, err)
	}
}

// Say types a prompt, and sends it.
func (t *Terminal) Say(prompt string) {
	t.t.Helper()
	t.Press(prompt)
	t.Press(Enter)
}

// Ended reports whether the client has exited.
func (t *Terminal) Ended() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}
