// Package coding holds what is particular to each coding client: the files that
// connect it to Perch, and the format of its hooks. Changing those files is left
// to package setup, and acting on an event to package hook.
package coding

import (
	"fmt"
	"strings"
)

// clients lists every client, in the order that help names them.
var clients = []Client{claude, claudeDesktop, cursor, codex, vscode}

// Client is one coding client.
type Client struct {
	name string // as `perch setup` and `perch hook` take it
	// noProject is set if the client has no settings for one project.
	noProject bool

	// files lists what setup changes. note takes what the user should know or do besides.
	files func(o Options, note func(string)) []File

	// read translates a hook's input. It is nil for a client without hooks.
	read func(Fields) Event
	// answer gives the hook's output, or nil for none. denial is empty unless the call is refused.
	answer func(e Event, denial string) any
	// warn gives the output that shows the person a message, at a session's start or a prompt.
	warn func(e Event, message string) any
	// ownFields tell the client's input apart when it runs another client's hooks.
	ownFields []string
	// shellTools, in lower case, take a command line. fileArguments name a tool's file.
	shellTools, fileArguments []string
	// exitCode is the field of a tool's output that holds a command's status.
	exitCode string
}

// Names lists every client.
func Names() (names []string) {
	for _, c := range clients {
		names = append(names, c.name)
	}
	return names
}

// HookNames lists the clients that have hooks.
func HookNames() (names []string) {
	for _, c := range clients {
		if c.read != nil {
			names = append(names, c.name)
		}
	}
	return names
}

func find(name string) (Client, error) {
	for _, c := range clients {
		if c.name == name {
			return c, nil
		}
	}
	return Client{}, fmt.Errorf("unknown client %q; use one of %s", name, strings.Join(Names(), ", "))
}
