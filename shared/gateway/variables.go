package gateway

import (
	"strings"

	"perch/shared/base/text"

	"perch/shared/base/fault"
	"perch/shared/gateway/upstream"
)

// variablePattern matches the ways in which clients and READMEs leave a value
// open. Each alternative's group is the name, and the first also has a default.
var variablePattern = text.LazyRegexp(strings.Join([]string{
	`\$\{(?:env:|input:)?([^{}]+?)(?::-([^{}]*))?\}`, // ${NAME}, ${NAME:-default}, ${env:NAME}
	`\$?\{\{\s*([\w.-]+)\s*\}\}`,                     // {{NAME}}, ${{ secrets.NAME }}
	`\{(?:env|file):([^{}]+)\}`,                      // {env:NAME}
	`<([A-Za-z][\w -]*)>`,                            // <your token>
	`\$(?:env:)?([A-Za-z_]\w*)`,                      // $NAME, $env:NAME
	`%([A-Za-z_]\w{2,})%`,                            // %NAME%
}, "|"))

// variable is a place in a text for a value that the user has to give.
type variable struct {
	name       string
	start, end int
	// fallback is its default, and nil if it has none.
	fallback *string
}

// variablesIn finds the variables in an address or a header's value. Without
// braces, a variable must begin a word, as a secret may well have a $ in it.
func variablesIn(text string) (found []variable) {
	for _, at := range variablePattern().FindAllStringSubmatchIndex(text, -1) {
		v := variable{start: at[0], end: at[1]}
		for group := 2; group < len(at) && v.name == ""; group += 2 {
			if at[group] >= 0 {
				v.name = text[at[group]:at[group+1]]
			}
		}
		if at[4] >= 0 {
			v.fallback = new(text[at[4]:at[5]])
		}
		if enclosed := strings.ContainsAny(text[v.start:v.end], "{<"); enclosed || v.standsApart(text) {
			found = append(found, v)
		}
	}
	return found
}

// standsApart tells $TOKEN from the inside of a secret, from percent-encoding,
// and from OData's $filter and $metadata.
func (v variable) standsApart(text string) bool {
	before, after := " ", " "
	if v.start > 0 {
		before = text[v.start-1 : v.start]
	}
	if v.end < len(text) {
		after = text[v.end : v.end+1]
	}
	endsWord := strings.Contains(" /&?#:@.,;", after)
	switch {
	case v.name != strings.ToUpper(v.name):
		return endsWord && strings.Contains(" =", before)
	case v.start > 0 && before == " ":
		return true
	}
	return endsWord && strings.Contains(" =/:@.-_", before)
}

// refuseVariable keeps a variable from being sent to a server as it is written.
func refuseVariable(field, what, text string) error {
	if found := variablesIn(text); len(found) > 0 {
		return fault.Invalid(field, "%s holds the variable ${%.100s}, which Perch cannot look up; give its value", what, found[0].name)
	}
	return nil
}

// filler puts the user's values in place of variables, and notes those that have none.
type filler struct {
	values  map[string]string
	missing map[string]bool
}

func (f filler) header(text string) string {
	return f.fill(text, func(_ variable, value string) string { return value })
}

// address escapes each value, but for one that the address begins with: that is itself an address.
func (f filler) address(text string) string {
	return f.fill(strings.TrimSpace(text), func(v variable, value string) string {
		if v.start == 0 {
			return value
		}
		return upstream.EscapeInURL(value)
	})
}

func (f filler) fill(text string, escape func(variable, string) string) string {
	var filled strings.Builder
	done := 0
	for _, v := range variablesIn(text) {
		value := strings.TrimSpace(f.values[v.name])
		if value == "" && v.fallback == nil {
			f.missing[v.name] = true
		}
		filled.WriteString(text[done:v.start])
		if value != "" {
			filled.WriteString(escape(v, value))
		} else if v.fallback != nil {
			filled.WriteString(*v.fallback)
		}
		done = v.end
	}
	return filled.String() + text[done:]
}
