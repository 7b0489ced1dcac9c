package connector

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// exitTimeout is how long a server has to exit once its input has ended, and again once it is told to.
const exitTimeout = 500 * time.Millisecond

// child is a server's process, as a pipe. Closing it ends the process and all
// that it started, and so does the connector's death.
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
	// With a pipe of exec's own, Wait would drop the last output of a server that exits.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	group, err := startGroup(cmd)
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the reader finds that it has gone
		close(ended)
	}()
	return child{stdout, stdin, sync.OnceValue(func() error {
		for _, ask := range []func() error{stdin.Close, group.terminate} {
			_ = ask()
			select {
			case <-ended:
			case <-time.After(exitTimeout):
			}
		}
		return errors.Join(group.kill(), stdout.Close())
	})}, nil
}

func (c child) Close() error { return c.close() }
