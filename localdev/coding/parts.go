package coding

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/text"

	"perch/localdev/config/datafile"
	"perch/shared/fleet/vocab"
)

const (
	serverName  = "perch"
	mcpollyName = "mcpolly"
	// hookTimeout, in seconds, is a backstop: a hook ends itself within one. Codex allows no more for SessionEnd.
	hookTimeout = 3
	// HoldArg follows the client's name in the command of a hook that stays while its person is asked, for up to holdTimeout.
	HoldArg     = "hold"
	holdTimeout = 12 * 60 * 60
)

// AllowedTools may run without a prompt: they report on the caller's own work, ask a person, or
// search. Tools that stop agents, change documents, touch files or reach other servers still ask.
var AllowedTools = slices.Concat(vocab.ReportTools, vocab.AskTools, vocab.SearchTools)

// File is one of a client's files, and how Perch enters and leaves its text.
type File struct {
	Path, Purpose string
	// Private makes a new file readable by its owner only.
	Private         bool
	Install, Remove func(text string) (string, error)
	// These two are set on files that list MCP servers.
	HasMCPolly     func(text string) bool
	RestoreMCPolly func(text, original string) (string, error)
}

// part is one addition to a settings file, and its inverse.
type part struct{ install, remove func(*datafile.File) }

func settingsFile(syntax *datafile.Syntax, path, purpose string, parts ...part) File {
	return File{
		Path:    path,
		Purpose: purpose,
		Install: func(text string) (string, error) {
			f := datafile.Open(syntax, text)
			for _, p := range parts {
				p.install(f)
			}
			return f.Result()
		},
		Remove: func(text string) (string, error) {
			f := datafile.Open(syntax, text)
			for _, p := range slices.Backward(parts) {
				p.remove(f)
			}
			return f.Result()
		},
	}
}

func jsonFile(path, purpose string, parts ...part) File {
	return settingsFile(datafile.JSON, path, purpose, parts...)
}

type server struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	EnvVars []string          `json:"env_vars,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

func (o Options) jsonServerFile(path, group, kind string) File {
	return o.serverFile(datafile.JSON, path, group, server{Type: kind})
}

// setLeanFlag adds the flag to the connector's arguments, which are at path, or
// takes it out. It replaces the whole list, as one in TOML cannot be edited in part.
func (o Options) setLeanFlag(f *datafile.File, path ...string) {
	args, _ := f.Get(path...).([]any)
	isFlag := func(arg any) bool { return arg == leanFlag }
	switch lean := slices.ContainsFunc(args, isFlag); {
	case lean && o.AllTools:
		f.Set(slices.DeleteFunc(slices.Clone(args), isFlag), path...)
	case !lean && !o.AllTools:
		f.Set(append(slices.Clone(args), leanFlag), path...)
	}
}

// serverFile keeps Perch's entry in the object of servers named group. An
// entry that already runs the connector keeps its other arguments and settings.
func (o Options) serverFile(syntax *datafile.Syntax, path, group string, entry server, more ...part) File {
	entry.Command, entry.Args = o.Program, o.connectArgs()
	connect := func(f *datafile.File) {
		if f.Get(group, serverName, "args", "0") != "connect" {
			f.Set(entry, group, serverName)
			return
		}
		f.Set(o.Program, group, serverName, "command")
		o.setLeanFlag(f, group, serverName, "args")
		for _, name := range slices.Sorted(maps.Keys(entry.Env)) {
			if f.Get(group, serverName, "env", name) == nil {
				f.Set(entry.Env[name], group, serverName, "env", name)
			}
		}
	}
	return o.serverListFile(syntax, path, group, connect, more...)
}

// serverListFile is a file with an object of servers named group, in which connect makes Perch's entry.
func (o Options) serverListFile(syntax *datafile.Syntax, path, group string, connect func(*datafile.File), more ...part) File {
	connector := part{
		install: func(f *datafile.File) {
			connect(f)
			if o.ReplaceMCPolly {
				f.Remove(group, mcpollyName)
			}
		},
		remove: func(f *datafile.File) { f.Remove(group, serverName) },
	}
	file := settingsFile(syntax, path, "MCP server", append([]part{connector}, more...)...)
	file.HasMCPolly = func(text string) bool {
		return strings.Contains(text, mcpollyName) && datafile.Open(syntax, text).Get(group, mcpollyName) != nil
	}
	file.RestoreMCPolly = func(text, original string) (string, error) {
		f := datafile.Open(syntax, text)
		f.Copy(datafile.Open(syntax, original), group, mcpollyName)
		return f.Result()
	}
	return file
}

// allowList adds each of AllowedTools, after prefix, to the list at path.
func allowList(prefix string, path ...string) part {
	return part{
		install: func(f *datafile.File) {
			for _, tool := range AllowedTools {
				f.Add(prefix+tool, path...)
			}
		},
		remove: func(f *datafile.File) {
			for _, tool := range AllowedTools {
				f.RemoveItems(func(rule any) bool { return rule == prefix+tool }, path...)
			}
		},
	}
}

type handler struct {
	Type    string `json:"type,omitempty"`
	Command string `json:"command"`
	Timeout int    `json:"timeout"`
}

func (o Options) handler(kind string) handler {
	return handler{Type: kind, Command: o.command("hook", o.Client), Timeout: hookTimeout}
}

type handlerGroup struct {
	Hooks []handler `json:"hooks"`
}

// ownCommand matches a command line that is Perch's hook and nothing else, wherever the program is installed.
var ownCommand = text.LazyRegexp(`(?i)^(?:& )?(?:'.*perch[^/]*'|".*perch[^/]*"|\S*perch[^/\s]*) hook [a-z-]+(?: [^;&|]*)?(?:` + ignoreStatus + `)?$`)

func (o Options) isOwnHook(command any) bool {
	line, _ := command.(string)
	return ownCommand().MatchString(line) || strings.HasPrefix(strings.TrimPrefix(line, "& "), o.command("hook")+" ")
}

// hooks installs the entry that entryFor gives under each event, in place of Perch's older ones.
func (o Options) hooks(events []string, entryFor func(event string) any) part {
	return part{
		install: func(f *datafile.File) {
			for _, event := range events {
				f.Add(entryFor(event), "hooks", event)
				o.removeHooks(f, event, entryFor(event))
			}
		},
		remove: func(f *datafile.File) {
			for _, event := range events {
				o.removeHooks(f, event, nil)
			}
		},
	}
}

// removeHooks deletes Perch's hooks but for the entry keep, even from a group that they share with the user's own.
func (o Options) removeHooks(f *datafile.File, event string, keep any) {
	own := func(entry any) bool {
		fields, _ := entry.(map[string]any)
		return o.isOwnHook(fields["command"])
	}
	entries, _ := f.Get("hooks", event).([]any)
	for i, entry := range slices.Backward(entries) {
		index := strconv.Itoa(i)
		group, _ := f.Get("hooks", event, index, "hooks").([]any)
		switch shared := slices.ContainsFunc(group, func(h any) bool { return !own(h) }); {
		case datafile.Equal(entry, keep):
		case shared:
			f.RemoveItems(own, "hooks", event, index, "hooks")
		case own(entry) || len(group) > 0:
			f.Remove("hooks", event, index)
		}
	}
}
