package codingtest

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// isolated is set in the process that Isolate starts.
const isolated = "PERCH_TEST_ISOLATED"

// Isolate runs test in a process of its own, which has a new network namespace
// and none of this one's environment but PATH and PERCH_TEST_*. It must be all
// that t does. Perch, the model and the client are then started inside test.
func Isolate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if os.Getenv(isolated) != "" {
		raiseLoopback(t)
		test(t)
		return
	}
	var pattern []string
	for name := range strings.SplitSeq(t.Name(), "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(name)+"$")
	}
	program, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), program, "-test.v", "-test.timeout=10m", "-test.run="+strings.Join(pattern, "/"))
	cmd.Env = []string{isolated + "=1", "PATH=" + os.Getenv("PATH")}
	for _, entry := range os.Environ() {
		if strings.HasPrefix(entry, "PERCH_TEST_") {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET, // the first lets any user have the second
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("in a network namespace: %v\n%s", err, output)
	}
}

// raiseLoopback brings up the namespace's one interface, and checks that no other is up.
func raiseLoopback(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	must(t, err)
	request.SetUint16(unix.IFF_UP)
	must(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))

	interfaces, err := net.Interfaces()
	must(t, err)
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Flags&net.FlagLoopback == 0 {
			t.Fatalf("the interface %s leads out of this machine", each.Name)
		}
	}
}
