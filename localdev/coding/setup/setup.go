// Package setup adds Perch to the configuration of a coding client, and takes
// it out again. It works out every change before it makes any, and keeps all
// else in each file byte for byte. Perch's URL and key are left to
// localdev/config: no key ever enters a client's files.
package setup

import (
	"fmt"
	"regexp"

	"github.com/aymanbagabas/go-udiff"

	"perch/localdev/coding"
	"perch/shared/base/redact"
)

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
	coding.File

	before, after content
	receiptPath   string
	// receipt is nil when undoing.
	receipt *receipt
}

// Install plans to add Perch. A file that cannot be parsed fails the whole plan, with its line.
func Install(o coding.Options) (Plan, error) {
	if err := o.Check(); err != nil {
		return Plan{}, err
	}
	var plan Plan
	files, err := o.Files(func(note string) { plan.Notes = append(plan.Notes, note) })
	if err != nil {
		return Plan{}, err
	}
	for _, f := range files {
		c, original, err := readChange(o, f)
		if err == nil {
			c.after.Text, err = f.Install(c.before.Text)
		}
		if err != nil {
			return Plan{}, nothingChanged(f, err)
		}
		if f.HasMCPolly != nil && f.HasMCPolly(c.before.Text) {
			plan.MCPolly = append(plan.MCPolly, f.Path)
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
func Undo(o coding.Options) (Plan, error) {
	files, err := o.Files(func(string) {})
	if err != nil {
		return Plan{}, err
	}
	var plan Plan
	users := otherUsers(o)
	for _, f := range files {
		c, original, err := readChange(o, f)
		if err != nil {
			return Plan{}, nothingChanged(f, err)
		}
		c.after = original
		switch {
		case c.after == c.before:
		case users[f.Path] != "":
			plan.Notes = append(plan.Notes, fmt.Sprintf("Perch stays in %s until you undo `perch setup %s` too.", f.Path, users[f.Path]))
		default:
			plan.Changes = append(plan.Changes, c)
		}
	}
	return plan, nil
}

func nothingChanged(f coding.File, err error) error {
	return fmt.Errorf("%s: %w. Nothing was changed; correct the file and run this again", f.Path, err)
}

var emptyFile = regexp.MustCompile(`^\s*(\{\s*\})?\s*$`)

// readChange reads a file, and works out what it would hold had setup never run.
func readChange(o coding.Options, f coding.File) (c Change, original content, err error) {
	c = Change{File: f, receiptPath: receiptPath(o.StateDir, f.Path)}
	if c.before, err = read(f.Path); err != nil {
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
	if original.Text, err = f.Remove(c.before.Text); err != nil || original == c.before {
		return c, original, err
	}
	if f.HasMCPolly != nil && f.HasMCPolly(last.Original.Text) && !f.HasMCPolly(original.Text) {
		original.Text, err = f.RestoreMCPolly(original.Text, last.Original.Text)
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
