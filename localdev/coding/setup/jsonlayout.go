package setup

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const space = " \t\r\n"

// entry is a member of an object or an element of a list. Space and comments
// before it belong to first, and those before its comma to last. On a final
// entry, a non-nil AfterExtra of last is what stands for a trailing comma.
type entry struct{ first, last *hujson.Value }

// entries returns what a container holds, and the space before its closing bracket.
func entries(v *hujson.Value) (all []entry, closing *hujson.Extra) {
	switch c := v.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			all = append(all, entry{&c.Members[i].Name, &c.Members[i].Value})
		}
		return all, &c.AfterExtra
	case *hujson.Array:
		for i := range c.Elements {
			all = append(all, entry{&c.Elements[i], &c.Elements[i]})
		}
		return all, &c.AfterExtra
	}
	return nil, nil
}

// isEmpty reports whether a container holds neither entries nor comments.
func isEmpty(v *hujson.Value) bool {
	all, closing := entries(v)
	return len(all) == 0 && len(comments(*closing)) == 0
}

func comments(extra hujson.Extra) hujson.Extra { return bytes.TrimRight(extra, space) }

// indentOf returns the space that starts the last line of extra, if it has a line end.
func indentOf(extra hujson.Extra) (string, bool) {
	i := bytes.LastIndexByte(extra, '\n')
	rest := string(extra[i+1:])
	return rest[:len(rest)-len(strings.TrimLeft(rest, space))], i >= 0
}

// push appends an entry at this depth, laid out like the one before it.
func (f *jsonFile) push(container *hujson.Value, depth int, name string, render func(inline bool) hujson.ValueTrimmed) {
	all, closing := entries(container)
	kept := comments(*closing)
	lead, inline := f.newline+strings.Repeat(f.indent, depth), false
	var value hujson.Value
	if len(all) > 0 {
		previous := all[len(all)-1]
		if indent, ok := indentOf(previous.first.BeforeExtra); ok {
			lead = f.newline + indent
		} else if len(kept) == 0 {
			lead, inline = " ", true
		}
		if previous.last.AfterExtra != nil {
			value.AfterExtra = hujson.Extra{}
		}
	}
	before := slices.Concat(kept, hujson.Extra(lead))
	if *closing = (*closing)[len(kept):]; !inline && !bytes.Contains(*closing, []byte("\n")) {
		*closing = hujson.Extra(f.newline + strings.Repeat(f.indent, depth-1))
	}
	value.Value = render(inline)
	switch c := container.Value.(type) {
	case *hujson.Object:
		value.BeforeExtra = hujson.Extra(" ")
		c.Members = append(c.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: before, Value: hujson.String(name)}, Value: value})
	case *hujson.Array:
		value.BeforeExtra = before
		c.Elements = append(c.Elements, value)
	}
}

// cut deletes entry i and keeps the comments around it.
func (f *jsonFile) cut(container *hujson.Value, i int) {
	all, next := entries(container)
	gone := all[i]
	if i < len(all)-1 {
		next = &all[i+1].first.BeforeExtra
	} else if i > 0 && gone.last.AfterExtra == nil {
		*next = slices.Concat(all[i-1].last.AfterExtra, *next)
		all[i-1].last.AfterExtra = nil
	} else if i > 0 && all[i-1].last.AfterExtra == nil {
		all[i-1].last.AfterExtra = hujson.Extra{}
	}
	for _, extra := range []hujson.Extra{gone.last.AfterExtra, gone.first.BeforeExtra} {
		if kept := comments(extra); len(kept) > 0 {
			if !bytes.HasPrefix(*next, []byte(f.newline)) {
				kept = slices.Concat(kept, hujson.Extra(f.newline)) // a line comment must not swallow what follows
			}
			*next = slices.Concat(kept, *next)
		}
	}
	if len(all) == 1 && len(comments(*next)) == 0 {
		*next = nil
	}
	switch c := container.Value.(type) {
	case *hujson.Object:
		c.Members = slices.Delete(c.Members, i, i+1)
	case *hujson.Array:
		c.Elements = slices.Delete(c.Elements, i, i+1)
	}
}
