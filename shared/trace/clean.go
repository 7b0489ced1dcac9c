package trace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/fleet"
)

const (
	// maxContentBytes bounds a span's content as JSON, so that it fits a reply and a part of a backup.
	maxContentBytes = 2 << 20
	maxContentDepth = 200
)

// cleanSpan is a span that is ready to be stored: redacted, and with its content apart.
type cleanSpan struct {
	Span
	content json.RawMessage
}

type cleanSupplement struct {
	Supplement
	content json.RawMessage
}

func (s *Span) clean(keepContent bool) cleanSpan {
	c := cleanSpan{Span: *s}
	c.Name, c.Error, c.Attributes = redact.Text(s.Name), s.Error.clean(), cleanAttributes(s.Attributes)
	c.Agent, c.Tool, c.Model = shortName(redact.Text(s.Agent)), shortName(redact.Text(s.Tool)), shortName(redact.Text(s.Model))
	c.Meter, c.InputHash = shortName(s.Meter), shortName(s.InputHash)
	c.Source.Origin = cleanOrigin(s.Source.Origin)
	c.Content = nil
	if keepContent && s.Content != nil {
		var cuts []string
		c.content, cuts = s.Content.encode()
		c.Cuts = slices.Concat(s.Cuts, cuts)
	}
	return c
}

func (s *Supplement) clean(keepContent bool) cleanSupplement {
	c := cleanSupplement{Supplement: *s}
	c.Error, c.Source, c.Content = s.Error.clean(), Source{}, nil
	if keepContent && s.Content != nil {
		var cuts []string
		c.content, cuts = s.Content.encode()
		c.Cuts = slices.Concat(s.Cuts, cuts)
	}
	return c
}

// shortName cuts a text to what the fleet takes as a name.
func shortName(name string) string {
	if len(name) <= fleet.MaxName || text.FirstChars(name, fleet.MaxName) == name {
		return name
	}
	return text.Chars(name, fleet.MaxName-1)
}

func cleanOrigin(o fleet.Origin) fleet.Origin {
	clean := func(value string) string { return shortName(redact.Text(value)) }
	return fleet.Origin{Client: clean(o.Client), Host: clean(o.Host), Repository: clean(redact.Remote(o.Repository)), Branch: clean(o.Branch)}
}

func (e *Error) clean() *Error {
	if e == nil {
		return nil
	}
	return &Error{Type: redact.Text(e.Type), Message: redact.Text(e.Message), StackTrace: redact.Text(e.StackTrace)}
}

// cleanAttributes redacts each value by what it looks like, and by its key.
func cleanAttributes(attributes []Attribute) []Attribute {
	clean := slices.Clone(attributes)
	for i, a := range clean {
		clean[i] = Attribute{Key: redact.Text(a.Key), Value: redact.Value(a.Key, a.Value)}
	}
	return clean
}

// encode returns the content as redacted JSON. If that is too large or too deep, it
// leaves out large attributes, then the oldest messages, and then the other parts, and says so.
func (c Content) encode() (data json.RawMessage, cuts []string) {
	c.Attributes = cleanAttributes(c.Attributes)
	whole := len(c.Input)
	var attributeCuts []string
	for {
		data, err := text.JSON(c)
		if err == nil && !tooDeep(data) && len(data) <= maxContentBytes {
			return redact.JSON(data), slices.Concat(attributeCuts, cuts)
		}
		if sizeOf(c.Attributes) > maxContentBytes/4 {
			c.Attributes = nil
			attributeCuts = []string{fmt.Sprintf("Other attributes and events were left out, as the content is over %d MiB.", maxContentBytes>>20)}
			continue
		}
		cut := "The content was too large or too deeply nested to keep whole."
		switch {
		case len(c.Input) > 2:
			c.Input = c.Input[len(c.Input)/2:]
			cut = fmt.Sprintf("The first %d messages were left out, as the content is over %d MiB.", whole-len(c.Input), maxContentBytes>>20)
		case len(c.Input) > 0 || len(c.Attributes) > 0 || c.Arguments != nil:
			c.Input, c.Attributes, c.Arguments = nil, nil, nil
		default:
			return nil, []string{cut}
		}
		cuts = []string{cut}
	}
}

func tooDeep(data []byte) bool {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= maxContentDepth {
		return false
	}
	for _, depth := range text.JSONTokens(data) {
		if depth > maxContentDepth {
			return true
		}
	}
	return false
}

// size is about the bytes that the span takes in a blob, before it is compressed.
func (s *cleanSpan) size() int {
	const fixed = 400
	return fixed + len(s.Name) + len(s.content) + s.Error.size() + sizeOf(s.Attributes)
}

func sizeOf(attributes []Attribute) (size int) {
	for _, a := range attributes {
		size += len(a.Key) + len(a.Value)
	}
	return size
}

func (e *Error) size() int {
	if e == nil {
		return 0
	}
	return len(e.Type) + len(e.Message) + len(e.StackTrace)
}
