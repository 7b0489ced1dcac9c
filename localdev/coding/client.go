// Package coding holds what is particular to each coding client: the files that
// connect it to Perch, the format of its hooks and of its transcript, and its
// quirks. Changing those files is left to package setup, and acting on an event
// to package hook.
package coding

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// clients lists every client, in the order that help names them.
var clients = []Client{claude, claudeDesktop, cursor, codex, gemini, opencode, copilot, vscode}

// Client is one coding client. All but name, program and files may be left out.
type Client struct {
	name    string // as `perch setup` and `perch hook` take it
	program string // as a run shows it

	// noProject is set if the client has no settings for one project.
	noProject bool
	// check refuses a setup whose files the client would never read.
	check func(Options) error
	// files lists what setup changes. note takes what the user should know or do besides.
	files func(o Options, note func(string)) []File

	// read translates a hook's input. It is nil for a client without hooks.
	read func(Input) Event
	// sent recognises the client's input when it runs another client's hooks.
	sent func(Input) bool
	// gates are the events at which a reply can hold the client back. There the hook first asks Perch about the run.
	gates []Kind
	// reply gives the hook's output, or nil for none. It must approve a call
	// only by Verdict.Answer, as that skips the person's own prompt.
	reply func(Event, Verdict) any
	// readLine translates a line of the file that Event.Transcript names, for
	// what no hook tells. Each line is read once, in order, soon after it is written.
	readLine func(line []byte, memo *Memo) []Event
	// readStatus translates Instance.StatusFile into an Idle, a Permission or an Answered, with its Session and time.
	readStatus func(content []byte) Event
	// interrupt is for a client whose turn goes on after a refusal, or that runs no hook after an approval.
	interrupt func(context.Context, Interruption) error
	// endsTurnAt tells, for a client with interrupt, the calls whose refusal does end its turn.
	endsTurnAt func(Call) bool
	// hidingTool is the tool that starts a subagent, in a client whose events do not say when that subagent acts.
	hidingTool string
	// holds is set if the client's replies end its turn, and a hook with HoldArg withdraws its questions.
	// Then interrupt is only for the question of a subagent in the background, beside which no hook may stay.
	holds bool
	// endsHold is set if the client ends the hook with HoldArg when its question is answered. For another, readStatus tells.
	endsHold bool

	// attach is for a client that takes the answer to a dialog from another program. See Client.Attach.
	attach func(context.Context, Event) (Attachment, error)

	// handshakes are the names that the client gives itself to an MCP server.
	handshakes []string
	// caller finds what the client tells an MCP server of a call's origin. The input's fields are the request's _meta.
	caller func(Input) Caller
}

// Caller is the origin of an MCP call. Each field is "" unless the client tells it.
type Caller struct {
	Session string
	// CallID is the Call.ID that the hooks get.
	CallID string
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

// Sender returns the client whose input the hook installed for one of HookNames
// has got. The input outranks that name: some clients run another's hooks too.
func Sender(name string, in Input) Client {
	sent := func(c Client) bool { return c.sent != nil && c.sent(in) }
	named, _ := find(name)
	other := slices.IndexFunc(clients, sent)
	if other >= 0 && !sent(named) {
		return clients[other]
	}
	return named
}

// Named returns the client of that Name, or one that does nothing.
func Named(name string) Client {
	c, _ := find(name)
	return c
}

// Name is the client as `perch setup` and `perch hook` take it.
func (c Client) Name() string { return c.name }

// Program is the client as a run shows it.
func (c Client) Program() string { return c.program }

// Read translates a hook's input.
func (c Client) Read(in Input) Event { return c.read(in) }

// Gates reports whether a reply to an event of this kind can hold the client back.
func (c Client) Gates(kind Kind) bool { return slices.Contains(c.gates, kind) }

// HidesSubagentOf reports whether, during a call of a tool, events that name no subagent may be a subagent's.
func (c Client) HidesSubagentOf(tool string) bool { return c.hidingTool != "" && tool == c.hidingTool }

// ReadLine translates one line of a transcript.
func (c Client) ReadLine(line []byte, memo *Memo) []Event {
	if c.readLine == nil {
		return nil
	}
	return c.readLine(line, memo)
}

// ProgramOf is the client, as a run shows it, that gave a name in an MCP handshake. An unknown one keeps that name.
func ProgramOf(handshake string) string {
	for _, c := range clients {
		if slices.Contains(c.handshakes, handshake) {
			return c.program
		}
	}
	return handshake
}

// IsHandshake reports whether a name given in an MCP handshake is one of the clients'.
func IsHandshake(name string) bool {
	return slices.ContainsFunc(clients, func(c Client) bool { return slices.Contains(c.handshakes, name) })
}

// CallerOf finds the origin of an MCP call, from its _meta and the server's environment.
func CallerOf(in Input) Caller {
	for _, c := range clients {
		if c.caller == nil {
			continue
		}
		caller := c.caller(in)
		if caller != (Caller{}) {
			return caller
		}
	}
	return Caller{}
}
