// Package setup adds Perch to the configuration of a coding client, and takes
// it out again. It works out every change before it makes any, and keeps all
// else in each file byte for byte. Perch's URL and key are left to
// localdev/config: no key ever enters a client's files.
package setup

import (
	"fmt"
	"regexp"

	"github.com/aymanbagabas/go-udiff"

	"perch/shared/base/redact"
)

// Options say what to set up, and on what machine.
type Options struct {
	// Client is claude, claude-desktop, cursor, codex or vscode.
	Client string
	// Project is the folder to set up, or "" for all of the user's projects.
	Project string
	// Program is how the client is to start perch.
	Program string
	// URL is where telemetry goes. Without it there is none.
	URL string
	// ReplaceMCPolly removes the MCP entry named mcpolly, until setup is undone.
	ReplaceMCPolly bool

	Home     string
	StateDir string
	// OS is a value of GOOS.
	OS     string
	Getenv func(string) string
}

// file is one of a client's files, and how Perch enters and leaves its text.
type file struct {
	path, purpose   string
	install, remove func(text string) (string, error)
	// These two are set on files that list MCP servers.
	hasMCPolly     func(text string) bool
	restoreMCPolly func(text, original string) (string, error)
}

// Plan is what a setup, or its undoing, would do.
type Plan struct {
	Changes []Change
	// MCPolly lists the files that hold an mcpolly entry.
	MCPolly []string
	// Notes are what the user should know or do besides.
	Notes []string
}

// Change replaces one file.
type Change struct {
	Path    string
	Purpose string

	before, after content
	receiptPath   string
	// receipt is nil when undoing.
	receipt *receipt
}

// Install plans to add Perch. A file that cannot be parsed fails the whole plan, with its line.
func Install(o Options) (Plan, error) {
	var plan Plan
	files, err := o.files(func(note string) { plan.Notes = append(plan.Notes, note) })
	if err != nil {
		return Plan{}, err
	}
	for _, f := range files {
		c, original, err := o.begin(f)
		if err == nil {
			c.after.Text, err = f.install(c.before.Text)
		}
		if err != nil {
			return Plan{}, untouched(f, err)
		}
		if f.hasMCPolly != nil && f.hasMCPolly(c.before.Text) {
			plan.MCPolly = append(plan.MCPolly, f.path)
		}
		if c.after.Text != c.before.Text {
			c.after.Exists = true
			c.receipt = &receipt{Original: original, Written: c.after.hash()}
			plan.Changes = append(plan.Changes, c)
		}
	}
	return plan, nil
}

// Undo plans to take Perch out. A file that nobody has changed since setup gets
// its old bytes back; any other keeps those changes.
func Undo(o Options) (Plan, error) {
	files, err := o.files(func(string) {})
	if err != nil {
		return Plan{}, err
	}
	var plan Plan
	for _, f := range files {
		c, original, err := o.begin(f)
		if err != nil {
			return Plan{}, untouched(f, err)
		}
		if c.after = original; c.after != c.before {
			plan.Changes = append(plan.Changes, c)
		}
	}
	return plan, nil
}

func untouched(f file, err error) error {
	return fmt.Errorf("%s: %w. Nothing was changed; correct the file and run this again", f.path, err)
}

var emptyFile = regexp.MustCompile(`^\s*(\{\s*\})?\s*$`)

// begin reads a file, and works out what it would hold had setup never run.
func (o Options) begin(f file) (c Change, original content, err error) {
	c = Change{Path: f.path, Purpose: f.purpose, receiptPath: receiptPath(o.StateDir, f.path)}
	if c.before, err = read(f.path); err != nil {
		return c, original, err
	}
	c.after, original = c.before, c.before
	last := loadReceipt(c.receiptPath)
	if !c.before.Exists {
		return c, original, nil
	}
	if last.Written == c.before.hash() {
		return c, last.Original, nil
	}
	if original.Text, err = f.remove(c.before.Text); err != nil || original == c.before {
		return c, original, err
	}
	if f.hasMCPolly != nil && f.hasMCPolly(last.Original.Text) && !f.hasMCPolly(original.Text) {
		original.Text, err = f.restoreMCPolly(original.Text, last.Original.Text)
	}
	if !last.Original.Exists && emptyFile.MatchString(original.Text) {
		original = content{}
	}
	return c, original, err
}

// Verb says what happens to the file: create, update or remove.
func (c Change) Verb() string {
	switch {
	case !c.before.Exists:
		return "create"
	case !c.after.Exists:
		return "remove"
	}
	return "update"
}

// Diff shows the change, without the secrets that stand near it.
func (c Change) Diff() string {
	return redact.Text(udiff.Unified(c.Path, c.Path, c.before.Text, c.after.Text))
}

// Apply makes the changes. After a failure, those already made can be undone or completed.
func (p Plan) Apply() error {
	for _, c := range p.Changes {
		// A running client may have saved the file meanwhile.
		if now, err := read(c.Path); err != nil || now != c.before {
			return fmt.Errorf("%s changed while setup ran; run this again", c.Path)
		}
		if err := c.apply(); err != nil {
			return fmt.Errorf("%s %s: %w", c.Verb(), c.Path, err)
		}
	}
	return nil
}
