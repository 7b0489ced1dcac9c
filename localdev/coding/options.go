package coding

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"perch/shared/base/text"
)

// Options say what to set up, and on what machine.
type Options struct {
	// Client is one of Names.
	Client string
	// Project is the folder to set up, or "" for all of the user's projects.
	Project string
	// Program is how the client is to start perch.
	Program string
	// URL is where telemetry goes. Without it there is none.
	URL string
	// ReplaceMCPolly removes the MCP entry named mcpolly, until setup is undone.
	ReplaceMCPolly bool
	// AllTools gives the client every tool of Perch, and not the lean list. A
	// client with no file tools of its own sets it for itself.
	AllTools bool

	Home     string
	StateDir string
	// OS is a value of GOOS.
	OS     string
	Getenv func(string) string
}

// Files lists what setup changes. note takes what the user should know or do
// besides, now or when a file is installed.
func (o Options) Files(note func(string)) ([]File, error) {
	c, err := find(o.Client)
	if err != nil {
		return nil, err
	}
	if c.noProject && o.Project != "" {
		return nil, fmt.Errorf("%s has no settings for a project; leave out --project", c.name)
	}
	return c.files(o, note), nil
}

// Check refuses a setup whose files the client would never read. Such files can still be undone.
func (o Options) Check() error {
	if check := Named(o.Client).check; check != nil {
		return check(o)
	}
	return nil
}

// leanFlag has the connector offer the lean list of tools.
const leanFlag = "--lean"

// connectArgs are the arguments with which the client starts the connector.
func (o Options) connectArgs() []string {
	if o.AllTools {
		return []string{"connect"}
	}
	return []string{"connect", leanFlag}
}

// appData is where desktop applications keep a user's settings.
func (o Options) appData() string {
	switch o.OS {
	case "darwin":
		return filepath.Join(o.Home, "Library", "Application Support")
	case "windows":
		return cmp.Or(o.Getenv("APPDATA"), filepath.Join(o.Home, "AppData", "Roaming"))
	}
	return cmp.Or(o.Getenv("XDG_CONFIG_HOME"), filepath.Join(o.Home, ".config"))
}

var plainWord = text.LazyRegexp(`^[\w@+=:,./-]+$`)

// command writes a run of the program as a line for the client's shell.
func (o Options) command(args ...string) string {
	words := append([]string{o.Program}, args...)
	if o.OS == "windows" {
		words[0] = strings.ReplaceAll(words[0], `\`, "/") // the one spelling that cmd, PowerShell and Git Bash all take
	}
	for i, word := range words {
		switch {
		case plainWord().MatchString(word):
		case o.OS == "windows":
			words[i] = `"` + word + `"`
		default:
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// ignoreStatus ends a command line that must never fail, in bash and in PowerShell.
const ignoreStatus = "; exit 0"

// scopedHook is the command line of a hook for a client that gives its calls no ids. A project's
// differs from the user's, so that where both run, one of them can be ignored.
func (o Options) scopedHook(name string) string {
	line := o.command("hook", name)
	if o.Project != "" {
		line += " --project"
	}
	if strings.HasPrefix(line, `"`) { // on Windows these clients use PowerShell, which takes a quoted path for mere text
		return "& " + line
	}
	return line
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// mentions reports whether there is a file at path that holds a JSON string.
func mentions(path, value string) bool {
	content, _ := os.ReadFile(path) // setup names the cause, if it has to change a file that it cannot read
	return bytes.Contains(content, text.MustJSON(value))
}
