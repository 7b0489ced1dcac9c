package coding

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Process is one that a hook runs under.
type Process struct {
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
}

func (t terminalProgram) headless(in Input) bool {
	if in.Ancestors == nil {
		return false
	}
	for _, process := range in.Ancestors() {
		if t.is(process) {
			return process.has(t.promptFlags) || !process.Terminal && !process.has(t.hostFlags)
		}
	}
	return false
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
