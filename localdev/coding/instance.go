package coding

import (
	"context"
	"errors"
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
	// ExitsOnInterrupt says that a person is at the client, and that only ending it would end its turn.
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

// Interruptible reports whether the client's turn is ended by Interrupt, as no reply of a hook can.
func (c Client) Interruptible() bool { return c.interrupt != nil }

// Interrupt ends a session's turns from outside.
func (c Client) Interrupt(ctx context.Context, i Interruption) error { return c.interrupt(ctx, i) }

// ReadStatus translates the content of Instance.StatusFile.
func (c Client) ReadStatus(content []byte) Event {
	if c.readStatus == nil {
		return Event{}
	}
	return c.readStatus(content)
}
