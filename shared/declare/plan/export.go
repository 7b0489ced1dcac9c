package plan

import (
	"fmt"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/base/text"
)

// Variable matches ${NAME}, which stands for a secret. Its group is the name.
var Variable = text.LazyRegexp(`\$\{([A-Za-z_]\w*)\}`)

// Unfilled reports whether a value still has a variable. It then means the stored value.
func Unfilled(value string) bool { return Variable().MatchString(value) }

// NothingStored refuses an unfilled value that has no stored value to mean.
func NothingStored(field, value string) error {
	return fault.Invalid(field, "%s has no value, and Perch holds none that it could keep in its place", Variable().FindString(value))
}

// Export is what is gathered while a configuration is written.
type Export struct {
	// Notes say what the configuration leaves out.
	Notes   []string
	secrets []secret
}

type secret struct {
	words []string
	set   func(variable string)
}

// Note adds a sentence to the notes.
func (e *Export) Note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Secret asks for a variable that is named after words. NameSecrets gives it to set.
func (e *Export) Secret(set func(variable string), words ...string) {
	e.secrets = append(e.secrets, secret{words: words, set: set})
}

var notInName = text.LazyRegexp(`[^A-Z0-9]+`)

func variableName(words ...string) string {
	return strings.Trim(notInName().ReplaceAllString(strings.ToUpper(strings.Join(words, "_")), "_"), "_")
}

// NameSecrets gives each secret its own variable. Those whose words would give
// the same name each get a digest too, so that none takes over another's name.
func (e *Export) NameSecrets() {
	sharing := map[string]int{}
	for _, s := range e.secrets {
		sharing[variableName(s.words...)]++
	}
	given := map[string]int{}
	for _, s := range e.secrets {
		name := variableName(s.words...)
		if sharing[name] > 1 {
			name = variableName(name, text.SHA256(strings.Join(s.words, "\x00"))[:6])
		}
		given[name]++
		if given[name] > 1 {
			name = fmt.Sprint(name, "_", given[name])
		}
		s.set("${" + name + "}")
	}
}
