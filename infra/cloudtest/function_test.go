//go:build integration

package cloudtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"perch/infra/awstest"
)

// function is one instance of a function, under the runtime interface emulator.
// It starts with its first invocation, and takes one at a time.
type function struct {
	awstest.Function
	t         testing.TB
	bootstrap string
	endpoint  string // of AWS, as this function sees it
	dir       string

	mu      sync.Mutex
	process *exec.Cmd
	url     string
}

// freeAddress returns a loopback address that nothing is using.
func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (f *function) environment() []string {
	env := []string{
		"AWS_REGION=" + awstest.Region, "AWS_ENDPOINT_URL=" + f.endpoint, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing",
		"AWS_LAMBDA_FUNCTION_NAME=" + f.FunctionName,
		fmt.Sprint("AWS_LAMBDA_FUNCTION_TIMEOUT=", f.Timeout),
		fmt.Sprint("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=", f.MemorySize),
		"TMPDIR=" + f.dir,
	}
	for name, value := range f.Environment.Variables {
		env = append(env, name+"="+value)
	}
	return env
}

// start runs the emulator. Another process can take a port first, so callers try again.
func (f *function) start() error {
	front, err := freeAddress()
	if err != nil {
		return err
	}
	back, err := freeAddress()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(f.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	f.process = exec.Command(os.Getenv("PERCH_TEST_LAMBDA_EMULATOR"),
		"--log-level", "error", "--runtime-interface-emulator-address", front, "--runtime-api-address", back, f.bootstrap)
	f.process.Env, f.process.Dir, f.process.Stdout, f.process.Stderr = f.environment(), f.dir, log, log
	if err := f.process.Start(); err != nil {
		f.process = nil
		return err
	}
	for range 2000 {
		var conn net.Conn
		if conn, err = net.Dial("tcp", front); err == nil {
			f.url = "http://" + front + "/2015-03-31/functions/function/invocations"
			return conn.Close()
		}
		time.Sleep(5 * time.Millisecond)
	}
	f.end()
	return err
}

// end stops the emulator, which stops the function.
func (f *function) end() {
	if f.process != nil {
		_ = f.process.Process.Signal(syscall.SIGTERM) // it may have ended already
		_ = f.process.Wait()
		f.process = nil
	}
}

func (f *function) log() []byte {
	text, _ := os.ReadFile(filepath.Join(f.dir, "log")) // there is none before the first invocation
	return text
}

// invoke sends an event, and returns the reply or the function's error.
func (f *function) invoke(event []byte) (reply []byte, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for try := 1; f.process == nil; try++ {
		if err := f.start(); err != nil && try == 3 {
			return nil, err
		}
	}
	answer, err := http.Post(f.url, "application/json", bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	if reply, err = io.ReadAll(answer.Body); err != nil {
		return nil, err
	}
	var failure struct{ ErrorType string }
	if err := json.Unmarshal(reply, &failure); err != nil || failure.ErrorType != "" || answer.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s failed: %s: %s", f.FunctionName, answer.Status, reply)
	}
	return reply, nil
}
