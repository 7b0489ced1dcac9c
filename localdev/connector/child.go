package connector

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// child is a server's process, as a pipe. Closing it ends the process and all that it started.
type child struct {
	io.Reader
	io.Writer
	close func() error
}

func startChild(cmd *exec.Cmd) (io.ReadWriteCloser, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// With a pipe of exec's own, Wait would drop the last words of a server that exits.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	ownGroup(cmd)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return child{stdout, stdin, sync.OnceValue(func() error {
		_ = stdin.Close() // which asks it to exit
		select {
		case <-ended:
		case <-time.After(time.Second):
		}
		killGroup(cmd.Process)
		return stdout.Close()
	})}, nil
}

func (c child) Close() error { return c.close() }
