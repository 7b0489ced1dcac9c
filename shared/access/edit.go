package access

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// Setting is one value that an edit can change.
type Setting struct {
	// Name is the field's, in forms and in the API. Label is for people.
	Name, Label string
	// Value is as much as may be shown.
	Value any
	// Secret is the rest. It is only compared.
	Secret string
}

// Settings describes something that can be edited, such as a rule. From two of
// them follow an edit's audit entry, and whether it came from a stale form.
type Settings []Setting

// Version stands for the values of some Settings, one by one. It says nothing of their secrets.
type Version string

// Version is what a form that shows these settings sends back.
func (all Settings) Version() Version {
	marks := url.Values{}
	for _, s := range all {
		marks.Set(s.Name, s.mark())
	}
	return Version(marks.Encode())
}

func (s Setting) mark() string { return table.Hash(s.text())[:10] }

func (s Setting) text() string {
	switch value := s.Value.(type) {
	case bool:
		if value {
			return "on"
		}
		return "off"
	case []string:
		return strings.Join(value, ", ")
	}
	if s.Value == nil || reflect.ValueOf(s.Value).IsZero() {
		return ""
	}
	if at, ok := s.Value.(time.Time); ok {
		return at.UTC().Format(time.RFC3339)
	}
	return fmt.Sprint(s.Value)
}

// AuditEdit is Audit for an edit, with what it changes. before and after list
// the same settings, and before must be read in the step that writes the entry.
// It returns a *StaleError if the edit would overwrite what the principal has not seen.
func (p Principal) AuditEdit(at time.Time, action, subject string, before, after Settings) (table.Op, error) {
	if err := p.Saw.check(before, after); err != nil {
		return table.Op{}, err
	}
	return p.Audit(at, action, subject, before.ChangesTo(after)...), nil
}

// SecretReplaced is the To of a Change to a secret.
const SecretReplaced = "replaced"

// ChangesTo lists what differs in after, which has the same settings. It gives no secret away.
func (all Settings) ChangesTo(after Settings) []Change {
	var changes []Change
	for i, was := range all {
		now := after[i]
		if was.text() == now.text() && was.Secret == now.Secret {
			continue
		}
		change := Change{Field: was.Label}
		change.From, change.To = differingParts(redact.Text(was.text()), redact.Text(now.text()))
		if change.From == change.To { // all that changed is secret
			change.From, change.To = "", SecretReplaced
		}
		changes = append(changes, change)
	}
	return changes
}

// differingParts cuts from two long texts most of the start and the end that they share.
func differingParts(from, to string) (string, string) {
	const long, context = 200, 40
	a, b := []rune(from), []rune(to)
	if max(len(a), len(b)) <= long {
		return from, to
	}
	shorter, head, tail := min(len(a), len(b)), 0, 0
	for head < shorter && a[head] == b[head] {
		head++
	}
	for head+tail < shorter && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	cut := func(whole []rune) string {
		start, end := max(0, head-context), min(len(whole), len(whole)-tail+context)
		part := string(whole[start:end])
		if start > 0 {
			part = "…" + part
		}
		if end < len(whole) {
			part += "…"
		}
		return part
	}
	return cut(a), cut(b)
}

// StaleError refuses an edit that was made without seeing someone else's.
type StaleError struct {
	// Untouched has, by name, the new value of each setting that the other edit
	// changed and this one left as it saw it.
	Untouched map[string]string
	// Current is the version that the message describes.
	Current Version
	fault   error
}

func (e *StaleError) Error() string { return e.fault.Error() }

// Unwrap gives the fault to show.
func (e *StaleError) Unwrap() error { return e.fault }

// check passes an edit that alters none of the settings that changed since v.
func (v Version) check(before, after Settings) error {
	seen, _ := url.ParseQuery(string(v)) // what cannot be read has no marks to compare
	stale := &StaleError{Current: before.Version(), Untouched: map[string]string{}}
	var news []string
	for i, s := range before {
		if !seen.Has(s.Name) || slices.Contains([]string{seen.Get(s.Name), after[i].mark()}, s.mark()) {
			continue
		}
		if after[i].mark() == seen.Get(s.Name) {
			stale.Untouched[s.Name] = s.text()
		}
		value := text.Chars(redact.Text(s.text()), 300)
		if value == "" {
			value = "empty"
		}
		news = append(news, fmt.Sprintf("%s is now: %s.", s.Label, strings.TrimSuffix(value, ".")))
	}
	if len(news) == 0 {
		return nil
	}
	stale.fault = fault.Conflict("Nothing was saved, because someone else changed this after you opened the page. %s "+
		"What you typed is still in the form: check it, and save again.", strings.Join(news, " "))
	return stale
}
