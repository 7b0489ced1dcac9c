package upstreamtest

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// Launch runs a server in a process of its own until the test ends, and returns
// its origin once it listens. command is given a free port of 127.0.0.1.
func Launch(t testing.TB, command func(port string) *exec.Cmd) string {
	t.Helper()
	// Another process may take the port between our choice and the server's start.
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := listener.Addr().(*net.TCPAddr)
		_ = listener.Close()
		cmd := command(strconv.Itoa(address.Port))
		cmd.Env, cmd.Stderr = append(cmd.Env, "PATH="+os.Getenv("PATH")), t.Output()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan struct{})
		go func() {
			_ = cmd.Wait()
			close(ended)
		}()
		t.Cleanup(func() {
			_ = cmd.Process.Kill()
			<-ended
		})
		if listens(address.String(), ended) {
			return "http://" + address.String()
		}
	}
	t.Fatal("the server did not start")
	return ""
}

func listens(address string, ended <-chan struct{}) bool {
	for limit := time.After(2 * time.Minute); ; {
		select {
		case <-ended:
			return false
		case <-limit:
			return false
		case <-time.After(50 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return true
		}
	}
}
