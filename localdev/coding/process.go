package coding

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Process is one that a hook runs under.
type Process struct {
	PID  int
	Args []string
	// Terminal says that its input and output are a terminal.
	Terminal bool

	parent int
}

// Ancestors returns this process's parent and grandparent, as far as the system
// tells them. One of them is a hook's client, as there may be a shell between.
func Ancestors() (ancestors []Process) {
	for pid := os.Getppid(); pid > 0 && len(ancestors) < 2; {
		process, found := findProcess(pid)
		if !found {
			break
		}
		ancestors, pid = append(ancestors, process), process.parent
	}
	return ancestors
}

// terminalProgram is a client whose events do not say whether it runs headless. Only its process does.
type terminalProgram struct {
	// name begins the name of its program or script.
	name string
	// promptFlags give it one prompt, after which it exits.
	promptFlags []string
	// hostFlags have it serve an editor, where there is a person and no terminal.
	hostFlags []string
	// resume is the command that brings a session back.
	resume string
}

// process finds the client among a hook's ancestors.
func (t terminalProgram) process(in Input) (process Process, found bool) {
	if in.Ancestors == nil {
		return Process{}, false
	}
	for _, process := range in.Ancestors() {
		if t.is(process) {
			return process, true
		}
	}
	return Process{}, false
}

func (t terminalProgram) headless(in Input) bool {
	process, found := t.process(in)
	return found && (process.has(t.promptFlags) || !process.Terminal && !process.has(t.hostFlags))
}

// instance leaves out a process that serves an editor, which is not Perch's to end.
func (t terminalProgram) instance(in Input) Instance {
	process, _ := t.process(in)
	if process.PID == 0 || process.has(t.hostFlags) {
		return Instance{}
	}
	return Instance{PID: process.PID, ExitsOnInterrupt: true}
}

// interrupt ends the client, which takes no request to end only its turn.
func (t terminalProgram) interrupt(ctx context.Context, i Interruption) error {
	return interruptProcess(ctx, i, t.is, t.resume)
}

// is looks at the program and, in case that is an interpreter, at its first argument that is no option.
func (t terminalProgram) is(process Process) bool {
	words := slices.DeleteFunc(slices.Clone(process.Args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	return slices.ContainsFunc(words[:min(len(words), 2)], func(word string) bool {
		return strings.HasPrefix(filepath.Base(word), t.name)
	})
}

func (p Process) has(flags []string) bool {
	return slices.ContainsFunc(p.Args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(flags, name)
	})
}
