package connector

import (
	"errors"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object. Windows ends its processes when its handle is closed,
// as it is when the connector dies.
type group struct{ job windows.Handle }

func startGroup(cmd *exec.Cmd) (g group, err error) {
	if g.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return g, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return g, errors.Join(err, g.kill())
	}
	var joinErr error
	err = cmd.Process.WithHandle(func(process uintptr) { joinErr = windows.AssignProcessToJobObject(g.job, windows.Handle(process)) })
	if err = errors.Join(err, joinErr); err != nil {
		return g, errors.Join(err, cmd.Process.Kill(), cmd.Wait(), g.kill())
	}
	return g, nil
}

// terminate does nothing: Windows has no signal that asks a process to end.
func (group) terminate() error { return nil }

func (g group) kill() error { return windows.CloseHandle(g.job) }
