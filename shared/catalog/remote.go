package catalog

import (
	"regexp"
	"slices"
	"strings"

	"perch/shared/gateway/upstream"
)

// Slot matches a {name} in a URL or a header's value.
var Slot = regexp.MustCompile(`\{([^{}\s]+)\}`)

const authorization = "Authorization"

// Accepts lists what an admin may bind. Many servers want an Authorization
// header that their entry does not mention, so that is always among them.
func (r Remote) Accepts() []Input {
	inputs := slices.Clone(r.Inputs)
	if r.URL != "" && !r.declares(authorization) {
		inputs = append(inputs, Input{Name: authorization, Secret: true, Description: "The whole header, such as “Bearer …”, if the server wants one."})
	}
	return inputs
}

func (r Remote) declares(header string) bool {
	for name := range r.Headers {
		if strings.EqualFold(name, header) {
			return true
		}
	}
	return false
}

// fill puts values, or defaults, in a template's slots, and reports whether it had them all.
func (r Remote) fill(template string, values map[string]string, escape func(string) string) (text string, whole bool) {
	whole = true
	return Slot.ReplaceAllStringFunc(template, func(slot string) string {
		name := slot[1 : len(slot)-1]
		if value := values[name]; value != "" {
			return escape(value)
		}
		if at := slices.IndexFunc(r.Inputs, func(in Input) bool { return in.Name == name }); at >= 0 && r.Inputs[at].Default != "" {
			return escape(r.Inputs[at].Default)
		}
		whole = false
		return slot
	}), whole
}

// endpoint is the way to the remote. It leaves out a header whose value is missing.
func (r Remote) endpoint(values map[string]string) upstream.Endpoint {
	to := upstream.Endpoint{Headers: map[string]string{}}
	to.URL, _ = r.fill(r.URL, values, upstream.EscapeInURL)
	for name, template := range r.Headers {
		if value, whole := r.fill(template, values, strings.TrimSpace); whole {
			to.Headers[name] = value
		}
	}
	if value := values[authorization]; value != "" && !r.declares(authorization) {
		to.Headers[authorization] = value
	}
	return to
}

var originPart = regexp.MustCompile(`^[^/?#]*(//[^/?#]*)?`)

// origin is the scheme, host and port that these values would lead to. A slot
// that they leave open stays in it.
func (r Remote) origin(values map[string]string) string {
	address, _ := r.fill(r.URL, values, upstream.EscapeInURL)
	return strings.ToLower(originPart.FindString(address))
}

// lacking names the inputs that have no value: those the remote cannot do
// without, and the secrets that it may want.
func (r Remote) lacking(values map[string]string) (required, optional []string) {
	for _, input := range r.Inputs {
		switch {
		case values[input.Name] != "" || input.Default != "":
		case input.Required || strings.Contains(r.URL, "{"+input.Name+"}"):
			required = append(required, input.Name)
		case input.Secret:
			optional = append(optional, input.Name)
		}
	}
	return required, optional
}
