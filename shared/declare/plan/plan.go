// Package plan is what a domain needs to take part in a workspace's
// configuration: a list of checked changes, and variables in place of secrets.
// Package declare joins the domains' parts, and carries the changes out.
package plan

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
)

// Action is what a change does.
type Action string

// The actions.
const (
	Add    Action = "add"
	Edit   Action = "edit"
	Delete Action = "delete"
	// Keep is a deletion that is not made, because the plan does not prune.
	Keep Action = "keep"
)

// Change is one thing that differs from the configuration. It holds no secret.
type Change struct {
	Action Action `json:"action" enum:"add,edit,delete,keep" doc:"keep is for what only prune would delete."`
	Kind   string `json:"kind"`
	Name   string `json:"name,omitempty"`
	// Fields are named as in the configuration.
	Fields []access.Change `json:"fields,omitempty"`
}

// Step makes a change. It may fail only if something else has changed since it was planned.
type Step struct {
	Change
	Do func(context.Context) error
	// Joined says that the step before may have made this change too, so a plan is not left between them.
	Joined bool
}

// Plan is the steps that make a workspace as a configuration describes it, in order.
type Plan struct {
	Prune bool
	Steps []Step
	// Notes are for the person who applies the plan.
	Notes []string
	// FollowUps are run after the steps, even if not all of them were taken.
	FollowUps []func(context.Context) error
}

// Add plans something new. blank is its settings before any is given.
func (p *Plan) Add(kind, name string, blank, after access.Settings, do func(context.Context) error) {
	fields := differences(blank, after)
	for i := range fields {
		fields[i].From = ""
	}
	fields = slices.DeleteFunc(fields, func(c access.Change) bool { return c.Field == "name" })
	p.Steps = append(p.Steps, Step{Change: Change{Action: Add, Kind: kind, Name: name, Fields: fields}, Do: do})
}

// Edit plans an edit, and reports false if it would change nothing.
func (p *Plan) Edit(kind, name string, before, after access.Settings, do func(context.Context) error) bool {
	fields := differences(before, after)
	if len(fields) > 0 {
		p.Steps = append(p.Steps, Step{Change: Change{Action: Edit, Kind: kind, Name: name, Fields: fields}, Do: do})
	}
	return len(fields) > 0
}

// Delete plans a deletion, which is made only if the plan prunes.
func (p *Plan) Delete(kind, name string, do func(context.Context) error) {
	if !p.Prune {
		p.Keep(kind, name)
		return
	}
	p.Steps = append(p.Steps, Step{Change: Change{Action: Delete, Kind: kind, Name: name}, Do: do})
}

// Keep notes something that pruning would delete.
func (p *Plan) Keep(kind, name string) {
	p.Steps = append(p.Steps, Step{Change: Change{Action: Keep, Kind: kind, Name: name}})
}

// Note adds a sentence to the notes.
func (p *Plan) Note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func differences(before, after access.Settings) []access.Change {
	named := slices.Clone(before)
	for i := range named {
		named[i].Label = named[i].Name
	}
	return named.ChangesTo(after)
}

// Mistake is a fault at one place in a configuration.
type Mistake struct {
	// Path is as in rules[2].webhook_url. Its last part may be missing from the configuration.
	Path  string
	fault *fault.Error
}

func (m *Mistake) Error() string { return m.fault.Message }

// Unwrap gives the fault to show.
func (m *Mistake) Unwrap() error { return m.fault }

// At places a fault, and its field, under a path. Other errors are returned as they are.
func At(path string, err error) error {
	f, ok := fault.As(err)
	if !ok || f.Kind == fault.KindUnavailable {
		return err
	}
	if path != "" && f.Field != "" {
		path += "."
	}
	return &Mistake{Path: path + f.Field, fault: &fault.Error{Kind: fault.KindInvalid, Message: f.Message}}
}

// Item is the path of an entry in a list.
func Item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }
