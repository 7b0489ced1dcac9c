package wrap

import (
	"errors"
	"os"
	"os/exec"

	"golang.org/x/sys/windows"
)

// passedOn are caught so that the wrapper outlives them. The console gives them to the command itself.
var passedOn = []os.Signal{os.Interrupt}

// group is a command and all that it starts, held in a job object.
type group struct {
	process *os.Process
	job     windows.Handle
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &group{process: cmd.Process}
	// Where a job is refused, a stop still ends the command itself.
	if job, err := windows.CreateJobObject(nil, nil); err == nil {
		g.job = job
		_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	}
	return g, nil
}

func (g *group) wait() (exit, error) {
	state, err := g.process.Wait()
	return exit{code: state.ExitCode()}, err
}

func (g *group) signal(os.Signal) {}

// terminate ends every process at once: Windows has no way to ask.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	_ = errors.Join(windows.TerminateJobObject(g.job, 1), g.process.Kill()) // each fails once its target is gone
}

func (g *group) alive() bool { return false }
