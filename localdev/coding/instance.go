package coding

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Instance is the running client of a session, as far as its hooks tell.
type Instance struct {
	PID int `json:"pid,omitempty"`
	// StatusFile is one that the client rewrites as it works or waits, for Client.readStatus.
	StatusFile string `json:"status_file,omitempty"`
	// Socket is where the client takes requests from other programs.
	Socket string `json:"socket,omitempty"`
	// ExitsOnInterrupt says that an interruption ends the client, and not only its turn.
	ExitsOnInterrupt bool `json:"exits_on_interrupt,omitempty"`
}

// Runs reports whether the client's process is still there.
func (i Instance) Runs() bool {
	if i.PID <= 0 {
		return false
	}
	process, err := os.FindProcess(i.PID)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// Interruption asks a client to end the turns of a stopped session.
type Interruption struct {
	Instance Instance
	Session  string
	// Turns has the Event.Turn of each subagent at work, and that of the session under "".
	Turns map[string]string
	// Message tells the person why.
	Message string
}

// Interruptible reports whether Interrupt ends the client's turn where no reply of a hook can.
func (c Client) Interruptible() bool { return c.interrupt != nil }

// EndsTurnAt reports whether the refusal of a call leaves no turn for Interrupt to end.
func (c Client) EndsTurnAt(call Call) bool { return c.endsTurnAt != nil && c.endsTurnAt(call) }

// Holds reports whether Interrupt is only for the question of a subagent in the background.
func (c Client) Holds() bool { return c.holds }

// EndsHold reports whether the client itself ends a hook that stays for a question, once that is answered.
func (c Client) EndsHold() bool { return c.endsHold }

// Interrupt ends a session's turns from outside.
func (c Client) Interrupt(ctx context.Context, i Interruption) error { return c.interrupt(ctx, i) }

// restoreTerminal undoes the modes in which a client keeps its terminal: the other
// screen, no cursor, and reports of pastes, focus, the mouse and keys.
const restoreTerminal = "\x1b[?1049l\x1b[?25h\x1b[?2004l\x1b[?1004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[<u\x1b[0m"

// keepCursor has a client that then leaves the other screen by itself write on from here.
const keepCursor = "\x1b[?1049h\x1b[?1049l"

// interruptProcess sends SIGINT, if the process is still the client. If that ends it, its terminal is told why.
func interruptProcess(ctx context.Context, i Interruption, isClient func(Process) bool, resume string) error {
	found, _ := findProcess(i.Instance.PID)
	if !isClient(found) {
		return os.ErrProcessDone
	}
	process, err := os.FindProcess(i.Instance.PID)
	if err != nil {
		return err
	}
	if i.Instance.ExitsOnInterrupt && found.Terminal {
		terminal, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", i.Instance.PID), os.O_WRONLY|os.O_APPEND|syscall.O_NOCTTY, 0)
		if err == nil { // only Linux has it
			defer terminal.Close()
			defer fmt.Fprintf(terminal, "%s\r\n%s The client was ended; `%s` brings the session back.\r\n%s", restoreTerminal, i.Message, resume, keepCursor)
		}
	}
	err = process.Signal(os.Interrupt)
	if err == nil {
		<-ctx.Done() // a hook that returned at once would let the next request to the model start
	}
	return err
}

// ReadStatus translates the content of Instance.StatusFile.
func (c Client) ReadStatus(content []byte) Event {
	if c.readStatus == nil {
		return Event{}
	}
	return c.readStatus(content)
}
